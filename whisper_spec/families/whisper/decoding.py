"""Decoding one window: its attempts at rising temperatures, its safeguards, and its segments."""

import math
from collections.abc import Generator

from whisper_spec.backends.runner import Runner
from whisper_spec.families.family import Decoding, scores_of
from whisper_spec.families.whisper.alignment import add_word_times
from whisper_spec.families.whisper.attempt import Attempt
from whisper_spec.families.whisper.prompt import as_segments, max_context_tokens, prefix_tokens
from whisper_spec.families.whisper.row import WhisperRow
from whisper_spec.families.whisper.safeguards import SAFEGUARDS
from whisper_spec.families.whisper.safeguards.safeguard import Rejection
from whisper_spec.families.whisper.segments import as_one_segment, split_segments
from whisper_spec.families.whisper.traits import Traits
from whisper_spec.speculation.beam import merit
from whisper_spec.speculation.row import Row
from whisper_spec.transcript.stats import timed
from whisper_spec.window import Purpose, Result, Window


class WindowDecoding:
    def __init__(self, window: Window, traits: Traits, runner: Runner, index: int) -> None:
        self._window = window
        self._traits = traits
        self._vocabulary = traits.vocabulary
        self._max_length = traits.shape.max_target_positions
        self._runner = runner
        self._index = index
        self._no_speech_prob = window.detection.no_speech_prob
        self._safeguards = [
            safeguard(window, traits.vocabulary)
            for safeguard in SAFEGUARDS
            if safeguard.guards_single_pass or not window.is_single_pass
        ]

    def run(self) -> Decoding:
        """See `Family.decode`."""
        window = self._window
        first_temperature, *fallback_temperatures = window.options.temperatures
        first = yield from self._best_sample(self._prompt(window.request.context), first_temperature)
        for safeguard in self._safeguards:
            first = yield from safeguard.confirm(first, self._new_row_without_context)

        attempts = [self._judged(first)]
        rejection = self._rejection(attempts[-1])
        for temperature in fallback_temperatures:
            if rejection or not attempts[-1].needs_fallback:
                break
            window.stats.fallbacks += 1
            row = yield from self._best_sample(first.tokens[: first.prompt_length], temperature)
            attempts.append(self._judged(row))
            rejection = self._rejection(attempts[-1])

        best = max(attempts, key=lambda attempt: attempt.rank)
        if rejection and (rejection.overrules_earlier_attempts or best is attempts[-1]):
            return rejection.result
        result = self._result_of(best)
        self._time_words(result)
        for safeguard in self._safeguards:
            safeguard.review(result)
        return result

    def _judged(self, row: WhisperRow) -> Attempt:
        text = self._vocabulary.decode(row.generated)
        scores = scores_of(self._window, row, text, self._no_speech_prob or 0.0)
        return Attempt(row, scores, self._window.options)

    def _rejection(self, attempt: Attempt) -> Rejection | None:
        for safeguard in self._safeguards:
            if rejection := safeguard.reject(attempt):
                return rejection
        return None

    def _result_of(self, attempt: Attempt) -> Result:
        row, audio = attempt.row, self._window.audio
        segments = split_segments(row.transcript_tokens(), self._vocabulary, audio, attempt.scores)
        if segments and not row.timestamps:
            segments = [as_one_segment(segments, audio)]
        result = Result(segments, kept=row, has_times=bool(segments) and row.timestamps)
        if row.hit_limit:
            place = f"{audio.recording_start_seconds:.0f} s"
            result.warnings.append(f"The window at {place} reached the token limit, and its text may be cut off.")
        for safeguard in self._safeguards:
            if result.has_times:
                safeguard.repair(result, attempt)
        return result

    def _time_words(self, result: Result) -> None:
        """A segment across a pause that was left out is later split there, which takes its words' times too."""
        window = self._window
        crosses_seam = any(window.audio.seams_in_speech(segment.start, segment.end) for segment in result.segments)
        if crosses_seam or (window.options.word_timestamps and result.segments):
            with timed(window.stats, "alignment_seconds"):
                add_word_times(result, window, self._traits, self._runner.decoder, self._index)

    def _best_sample(self, prompt: list[int], temperature: float) -> Generator[Row, None, WhisperRow]:
        """One row, or above temperature 0 the best of `best_of`."""
        options = self._window.options
        samples = []
        for number in range((options.best_of or 1) if temperature else 1):
            row = self._new_row(prompt[:], temperature)
            row.noise_key += (number,) if number else ()
            if self._no_speech_prob is None:
                row.probed_token = self._vocabulary.no_speech
            yield row
            if self._no_speech_prob is None:
                self._no_speech_prob = 0.0 if math.isnan(row.probed_probability) else row.probed_probability
            samples.append(row)
        return max(samples, key=lambda row: (not row.looped, merit(row, options.length_penalty)))

    def _prompt(self, context: list[int]) -> list[int]:
        window, options = self._window, self._window.options
        room = max_context_tokens(self._max_length) - len(context)
        previous = window.previous_tokens[max(len(window.previous_tokens) - room, 0) :]
        if options.timestamps and not window.is_single_pass:
            context = as_segments(context, self._vocabulary)
        return self._vocabulary.prompt(str(window.language), options.task, options.timestamps, context + previous)

    def _new_row_without_context(self, temperature: float) -> WhisperRow:
        return self._new_row(self._prompt([]), temperature)

    def _new_row(self, prompt: list[int], temperature: float) -> WhisperRow:
        window, audio = self._window, self._window.audio
        prefix = prefix_tokens(window.options, self._vocabulary)
        wanted_length = len(prompt) + len(prefix) + (window.options.max_new_tokens or self._max_length)
        row = WhisperRow(
            self._index,
            prompt,
            min(wanted_length, self._max_length),
            frozenset([self._vocabulary.end_of_text]),
            temperature=temperature,
            noise_key=(window.options.seed, audio.first_sample, audio.channel or 0),
            timestamps=window.options.timestamps,
            stop_loops=window.purpose is not Purpose.SINGLE_PASS,
            is_capped=wanted_length < self._max_length,
        )
        for safeguard in self._safeguards:
            safeguard.prepare(row)
        row.force(prefix)
        return row
