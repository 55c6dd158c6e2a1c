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
from whisper_spec.pipeline.language import CONFIDENT, language_shares, split_by_language
from whisper_spec.pipeline.language_vote import other_language_warning
from whisper_spec.pipeline.safeguards import Attempt, Safeguards
from whisper_spec.pipeline.static_drafting import StaticDrafting
from whisper_spec.pipeline.task import Encoding, Task
from whisper_spec.pipeline.timing import last_sure_speech
from whisper_spec.pipeline.word_times import add_word_times
from whisper_spec.whisper.prompt import as_segments, max_context_tokens
from whisper_spec.whisper.prompt_check import opening_to_confirm, was_misled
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
    needs_prompt_check: bool = False


class Batch:
    def __init__(self, lineup: Lineup, size: int, draft_window: int | None) -> None:
        self.size = size
        self.encodes_together = 1 if lineup.backend.device.type == "cpu" else _ENCODED_TOGETHER
        self._lineup = lineup
        self._draft_window = draft_window
        self._vocabulary = lineup.vocabulary
        self._max_length = lineup.checkpoint.shape.max_target_positions
        self._seats: dict[WhisperRow, _Seat] = {}
        self._written: dict[int, Task | None] = {}  # free rows that hold a window, which may yet be seated

    @cached_property
    def _drafting(self) -> Drafting:
        kind = StaticDrafting if self._lineup.static_steps else Drafting
        return kind(self._lineup, self.size, self._draft_window)

    def evict(self, job: Job) -> None:
        self._seats = {row: seat for row, seat in self._seats.items() if seat.job is not job}

    def clear(self) -> None:
        """Gives up every window and buffer."""
        self._seats.clear()
        self._written.clear()
        vars(self).pop("_drafting", None)

    def shrink(self) -> None:
        """Clears it, and goes on at half the size."""
        self.clear()
        self.size //= 2
        self.encodes_together = max(self.encodes_together // 2, 1)

    def admit(self, waiting: Sequence[tuple[Job, Task]]) -> None:
        """Encodes windows and seats them. One that is silent or changes language is `decoded` without a seat."""
        wanted = [(job, task) for job, task in waiting if self._needs_seat(job, task)]
        new = [(job, task) for job, task in wanted if task.encoding is None]
        for job, task in wanted:
            if task.encoding:
                self._seat(job, task)
        heard = self._encode([(job, task.window) for job, task in new]) if new else []
        for (job, task), (mel, encoded) in zip(new, heard, strict=True):
            task.encoding = self._examine(job, task, mel, encoded)
            if task.language is None:
                job.vote.cast(task, task.encoding.language_shares, task.encoding.no_speech_prob)
            else:
                self._seat(job, task)

    def _examine(self, job: Job, task: Task | None, mel: Features, encoded: Tensor) -> Encoding:
        index = self._listen(job, encoded, task)
        probabilities = self._probe(index, job, [self._vocabulary.start_of_transcript])
        shares = language_shares(probabilities, self._vocabulary, self._candidates(job))
        return Encoding(mel, encoded, float(probabilities[self._vocabulary.no_speech].nan_to_num()), shares)

    def _seat(self, job: Job, task: Task) -> None:
        assert task.encoding
        (mel, encoded, no_speech_prob, shares), task.encoding = task.encoding, None
        index = self._listen(job, encoded, task)
        self._written.pop(index)
        job.stats.windows += 1
        has_one_language = task.depth == 0 and no_speech_prob < CONFIDENT and not job.options.multilingual
        if has_one_language and (warning := other_language_warning(task, shares, job.notices)):
            job.warn(warning)
        self._drafting.listen(index, job, task, mel, encoded)
        safeguards = Safeguards(job.options, self._vocabulary, job.is_verbatim)
        seat = _Seat(index, job, task, safeguards, self._prompt(job, task, job.request.context), no_speech_prob)
        seat.needs_prompt_check = bool(job.request.context) and not job.is_verbatim
        self._attempt(seat, job.options.temperature)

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
            if seat.needs_prompt_check and not self._check_prompt(seat):
                continue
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

    def _check_prompt(self, seat: _Seat) -> bool:
        """Follows a window's first attempt with one that has no prompt, and keeps one of the two.
        Returns whether that is done."""
        text_tokens, context = self._vocabulary.text_tokens, seat.job.request.context
        prompted = seat.attempts[0].row
        if len(seat.attempts) == 1:
            seat.prompt = self._prompt(seat.job, seat.task, [])
            opening = opening_to_confirm(text_tokens(prompted.generated), context)
            self._attempt(seat, prompted.temperature).opening_to_confirm = opening
            return False
        seat.needs_prompt_check = False
        check = seat.attempts.pop()
        texts = text_tokens(prompted.generated), text_tokens(check.row.generated)
        if seat.safeguards.is_usable(check) and was_misled(*texts, context, self._vocabulary):
            seat.attempts = [check]
        else:
            seat.prompt = prompted.tokens[: prompted.prompt_length]
        return True

    def _candidates(self, job: Job) -> tuple[str, ...]:
        """The languages that a window may be in; none means any."""
        if self._lineup.checkpoint.english_only:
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

    def _listen(self, job: Job, encoded: Tensor, task: Task | None) -> int:
        """Writes a window into a free row, unless it is still there, and returns that."""
        for index, written in self._written.items():
            if written is task and task is not None:
                return index
        free = set(range(self.size)) - {seat.index for seat in self._seats.values()}
        index = min(free, key=lambda index: (self._written.get(index) is not None, index))
        self._written[index] = task
        with job.timed("encoder_seconds"):
            self._drafting.target.listen(index, encoded)
            wait_for(encoded.device)
        return index

    def _probe(self, index: int, job: Job, prefix: list[int]) -> Tensor:
        job.stats.target_passes += 1
        with job.timed("verify_seconds"):
            return self._drafting.target.probe(index, prefix)

    def _detect_alone(self, job: Job, window: Window) -> tuple[str, float]:
        shares = self._examine(job, None, *self._encode([(job, window)])[0]).language_shares
        return max(shares.items(), key=lambda entry: entry[1])

    def _prompt(self, job: Job, task: Task, context: list[int]) -> list[int]:
        options = job.options
        previous = job.previous_tokens(task, max_context_tokens(self._max_length) - len(context))
        if options.timestamps and not job.is_verbatim:
            context = as_segments(context, self._vocabulary)
        return self._vocabulary.prompt(str(task.language), options.task, options.timestamps, context + previous)

    def _attempt(self, seat: _Seat, temperature: float) -> WhisperRow:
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
        return row
