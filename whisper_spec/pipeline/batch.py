"""The windows being decoded together. A finished row gives its place to the next window."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import torch
from torch import Tensor

from whisper_spec.audio.features import log_mel, power_spectrum
from whisper_spec.audio.window import Window
from whisper_spec.models.hardware import wait_for
from whisper_spec.models.lineup import Lineup
from whisper_spec.models.runner import WhisperRunner
from whisper_spec.pipeline.drafting import Drafting
from whisper_spec.pipeline.job import Job, Traced
from whisper_spec.pipeline.language import CONFIDENT, likeliest_language, split_by_language
from whisper_spec.pipeline.safeguards import Attempt, Safeguards
from whisper_spec.pipeline.task import Task
from whisper_spec.pipeline.word_times import add_word_times
from whisper_spec.speculation.loop import run_round
from whisper_spec.whisper.prompt import max_context_tokens
from whisper_spec.whisper.row import WhisperRow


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
        self._lineup = lineup
        self._vocabulary = lineup.vocabulary
        self._max_length = lineup.checkpoint.shape.max_target_positions
        self._target = WhisperRunner(lineup.target.decoder, lineup.vocabulary, size)
        self._drafting = Drafting(lineup, size, draft_window)
        self._seats: dict[WhisperRow, _Seat] = {}

    def __len__(self) -> int:
        return len(self._seats)

    def clear(self) -> None:
        self._seats.clear()

    def admit(self, job: Job, task: Task) -> None:
        """Encodes a window and seats it. One that changes language is only split: it is then `decoded`."""
        if not job.is_verbatim and not task.window.samples.any():  # Whisper hears words in digital silence
            task.decoded = True
            return
        index = min(set(range(self.size)) - {seat.index for seat in self._seats.values()})
        candidates = self._candidates(job)
        if len(candidates) == 1:
            task.language = candidates[0]
        elif job.options.multilingual and task.language is None:
            stretches = split_by_language(task.window, lambda part: self._detect_alone(index, job, part))
            if len(stretches) > 1:
                for window, language in stretches:
                    task.add_child(window, language)
                task.decoded = True
                return
            task.language = stretches[0][1]

        mel, encoded = self._listen(index, job, task.window)
        job.stats.windows += 1
        prompt, no_speech_prob = self._prompt(index, job, task)
        self._drafting.listen(index, job, task, mel, encoded)
        safeguards = Safeguards(job.options, self._vocabulary, job.is_verbatim)
        self._attempt(_Seat(index, job, task, safeguards, prompt, no_speech_prob), job.options.temperature)

    def step(self) -> list[tuple[Job, Task]]:
        """One round for every seated window. Returns those that it finished."""
        rows = sorted(self._seats, key=lambda row: row.index)
        run_round(self._target, self._drafting, rows)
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
                    add_word_times(seat.task, seat.job.options.task, self._target, seat.index, self._lineup)
            finished.append((seat.job, seat.task))
        return finished

    def _candidates(self, job: Job) -> tuple[str, ...]:
        """The languages that a window may be in; none means any."""
        if not self._vocabulary.multilingual:
            return ("en",)
        tuned = None if job.options.language or job.options.multilingual else self._lineup.checkpoint.tuned_language
        return (tuned,) if tuned else job.options.languages

    def _listen(self, index: int, job: Job, window: Window) -> tuple[Callable[[int], Tensor], Tensor]:
        """Returns the window's features for any number of mel bins, and the target's encoder output."""
        encoder = self._lineup.target.encoder
        with job.timed("read_seconds"):
            power = power_spectrum(window.audible())
            mel = cache(lambda bins: torch.from_numpy(log_mel(power, bins)))
            features = mel(encoder.shape.num_mel_bins)
        with job.timed("encoder_seconds"):
            encoded = encoder(features)
            self._target.listen(index, encoded)
            wait_for(encoded.device)
        job.stats.encoder_passes += 1
        return mel, encoded

    def _probe(self, index: int, job: Job, prefix: list[int]) -> Tensor:
        job.stats.target_passes += 1
        with job.timed("verify_seconds"):
            return self._target.probe(index, prefix)

    def _detect_alone(self, index: int, job: Job, window: Window) -> tuple[str, float]:
        self._listen(index, job, window)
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
                job.languages[channel] = task.language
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
            temperature=temperature,
            noise_key=(options.seed, window.first_sample, window.channel or 0),
            stop_loops=seat.safeguards.stops_loops,
        )
        self._target.start(row)
        self._drafting.start(row)
        self._seats[row] = seat
