"""The windows being decoded together. A finished row gives its place to the next window."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from time import perf_counter

from torch import Tensor

from whisper_spec.audio.window import Window
from whisper_spec.models.device_features import Features, features_of
from whisper_spec.models.hardware import wait_for
from whisper_spec.models.lineup import Lineup
from whisper_spec.pipeline.drafting import Drafting
from whisper_spec.pipeline.job import Job, Traced
from whisper_spec.pipeline.language import CONFIDENT, likeliest_language, split_by_language
from whisper_spec.pipeline.safeguards import Attempt, Safeguards
from whisper_spec.pipeline.static_drafting import StaticDrafting
from whisper_spec.pipeline.task import Task
from whisper_spec.pipeline.timing import last_sure_speech
from whisper_spec.pipeline.word_times import add_word_times
from whisper_spec.whisper.prompt import max_context_tokens
from whisper_spec.whisper.row import WhisperRow

_ENCODED_TOGETHER = 8  # one window's 1,500 rows fill a CPU, but not a GPU


@dataclass(eq=False)
class _Seat:
    index: int
    job: Job
    task: Task
    safeguards: Safeguards
    prompt: list[int]
    no_speech_prob: float
    attempts: list[Attempt] = field(default_factory=list)


class Batch:
    def __init__(self, lineup: Lineup, size: int, draft_window: int | None) -> None:
        self.size = size
        self.encodes_together = 1 if lineup.backend.device.type == "cpu" else _ENCODED_TOGETHER
        self._lineup = lineup
        self._draft_window = draft_window
        self._vocabulary = lineup.vocabulary
        self._max_length = lineup.checkpoint.shape.max_target_positions
        self._seats: dict[WhisperRow, _Seat] = {}

    @cached_property
    def _drafting(self) -> Drafting:
        kind = StaticDrafting if self._lineup.static_steps else Drafting
        return kind(self._lineup, self.size, self._draft_window)

    def evict(self, job: Job) -> None:
        self._seats = {row: seat for row, seat in self._seats.items() if seat.job is not job}

    def shrink(self) -> None:
        """Gives up every window and buffer, and goes on at half the size."""
        self._seats.clear()
        vars(self).pop("_drafting", None)
        self.size //= 2
        self.encodes_together = max(self.encodes_together // 2, 1)

    def admit(self, waiting: Sequence[tuple[Job, Task]]) -> None:
        """Encodes windows and seats them. One that is silent or changes language is `decoded` without a seat."""
        if not (wanted := [(job, task) for job, task in waiting if self._needs_seat(job, task)]):
            return
        heard = self._encode([(job, task.window) for job, task in wanted])
        for (job, task), (mel, encoded) in zip(wanted, heard, strict=True):
            index = self._listen(job, encoded)
            job.stats.windows += 1
            prompt, no_speech_prob = self._prompt(index, job, task)
            self._drafting.listen(index, job, task, mel, encoded)
            safeguards = Safeguards(job.options, self._vocabulary, job.is_verbatim)
            self._attempt(_Seat(index, job, task, safeguards, prompt, no_speech_prob), job.options.temperature)

    def _needs_seat(self, job: Job, task: Task) -> bool:
        candidates = self._candidates(job)
        if not job.is_verbatim and not task.window.samples.any():  # Whisper hears words in digital silence
            task.decoded = True
        elif len(candidates) == 1:
            task.language = candidates[0]
        elif job.options.multilingual and task.language is None:
            stretches = split_by_language(task.window, lambda part: self._detect_alone(job, part))
            if len(stretches) > 1:
                for window, language in stretches:
                    task.add_child(window, language)
                task.decoded = True
            else:
                task.language = stretches[0][1]
        return not task.decoded

    def step(self) -> list[tuple[Job, Task]]:
        """One round for every seated window. Returns those that it finished."""
        rows = sorted(self._seats, key=lambda row: row.index)
        self._drafting.run_round(rows)
        finished = []
        for row in (row for row in rows if row.finished):
            seat = self._seats.pop(row)
            seat.job.count(row)
            if seat.job.request.trace:
                seat.job.trace.append(Traced(seat.task.window, row))
            seat.attempts.append(Attempt.of(row, seat.task, seat.no_speech_prob, self._vocabulary))
            if (temperature := seat.safeguards.next_temperature(seat.task, seat.attempts)) is not None:
                seat.job.stats.fallbacks += 1
                self._attempt(seat, temperature)
                continue
            if warning := seat.safeguards.settle(seat.task, seat.attempts):
                seat.job.warn(warning)
            if seat.job.options.word_timestamps and seat.task.passages:
                with seat.job.timed("alignment_seconds"):
                    add_word_times(seat.task, seat.job.options.task, self._drafting.target, seat.index, self._lineup)
            finished.append((seat.job, seat.task))
        return finished

    def _candidates(self, job: Job) -> tuple[str, ...]:
        """The languages that a window may be in; none means any."""
        if not self._vocabulary.multilingual:
            return ("en",)
        tuned = None if job.options.language or job.options.multilingual else self._lineup.checkpoint.tuned_language
        return (tuned,) if tuned else job.options.languages

    def _encode(self, windows: Sequence[tuple[Job, Window]]) -> list[tuple[Features, Tensor]]:
        """Each window's features, and the target's encoder output."""
        encoder, device, mels, inputs = self._lineup.target.encoder, self._lineup.backend.device, [], []
        for job, window in windows:
            with job.timed("read_seconds"):
                mels.append(features_of(window.audible(), device))
                inputs.append(mels[-1](encoder.shape.num_mel_bins))
        started = perf_counter()
        encoded = encoder.together(inputs)
        wait_for(device)
        share = (perf_counter() - started) / len(windows)
        for job, _ in windows:
            job.spend("encoder_seconds", share)
            job.stats.encoder_passes += 1
        return list(zip(mels, encoded, strict=True))

    def _listen(self, job: Job, encoded: Tensor) -> int:
        """Writes a window into the first free row, and returns that."""
        index = min(set(range(self.size)) - {seat.index for seat in self._seats.values()})
        with job.timed("encoder_seconds"):
            self._drafting.target.listen(index, encoded)
            wait_for(encoded.device)
        return index

    def _probe(self, index: int, job: Job, prefix: list[int]) -> Tensor:
        job.stats.target_passes += 1
        with job.timed("verify_seconds"):
            return self._drafting.target.probe(index, prefix)

    def _detect_alone(self, job: Job, window: Window) -> tuple[str, float]:
        index = self._listen(job, self._encode([(job, window)])[0][1])
        probabilities = self._probe(index, job, [self._vocabulary.start_of_transcript])
        return likeliest_language(probabilities, self._vocabulary, self._candidates(job))

    def _prompt(self, index: int, job: Job, task: Task) -> tuple[list[int], float]:
        """Settles the task's language. Returns its prompt and its no-speech probability."""
        vocabulary, channel = self._vocabulary, task.window.channel
        probabilities = self._probe(index, job, [vocabulary.start_of_transcript])
        no_speech_prob = float(probabilities[vocabulary.no_speech])
        task.language = task.language or job.languages.get(channel)
        if task.language is None:
            task.language, share = likeliest_language(probabilities, vocabulary, self._candidates(job))
            # A jingle or a lone word must not fix the language of all that follows.
            if share >= CONFIDENT and no_speech_prob < CONFIDENT and task.window.speech_seconds() >= 1.5:
                job.languages[channel] = task.fixed_language = task.language
        context = job.context_for(task, max_context_tokens(self._max_length))
        return vocabulary.prompt(task.language, job.options.task, job.options.timestamps, context), no_speech_prob

    def _attempt(self, seat: _Seat, temperature: float) -> None:
        options, window = seat.job.options, seat.task.window
        row = WhisperRow(
            seat.index,
            list(seat.prompt),
            self._max_length,
            frozenset([self._vocabulary.end_of_text]),
            timestamps=options.timestamps,
            speech_until=self._vocabulary.first_timestamp + last_sure_speech(window),
            temperature=temperature,
            noise_key=(options.seed, window.first_sample, window.channel or 0),
            stop_loops=seat.safeguards.stops_loops,
        )
        self._drafting.start(row)
        self._seats[row] = seat
