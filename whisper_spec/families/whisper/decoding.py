"""The attempts at one window, from its prompt to its passages."""

import math
from collections.abc import Generator

from whisper_spec.backends.runner import Runner
from whisper_spec.families.family import Attempts
from whisper_spec.families.whisper.prompt import as_segments, max_context_tokens, prefix_tokens
from whisper_spec.families.whisper.prompt_check import opening_to_confirm, was_misled
from whisper_spec.families.whisper.row import WhisperRow
from whisper_spec.families.whisper.safeguards import Safeguards
from whisper_spec.families.whisper.timing import last_sure_speech
from whisper_spec.families.whisper.traits import Traits
from whisper_spec.families.whisper.word_times import add_word_times
from whisper_spec.speculation.beam import merit
from whisper_spec.speculation.row import Choice, Row
from whisper_spec.transcript.stats import timed
from whisper_spec.window import Window


class WindowDecoding:
    def __init__(self, window: Window, traits: Traits, runner: Runner, index: int) -> None:
        self._window = window
        self._traits = traits
        self._vocabulary = traits.vocabulary
        self._max_length = traits.shape.max_target_positions
        self._runner = runner
        self._index = index

    def attempts(self) -> Attempts:
        """See `Family.attempts`."""
        window = self._window
        safeguards = Safeguards(window, self._vocabulary)

        first = yield from self._best_attempt(self._prompt(window.request.context), window.options.temperatures[0])
        if window.request.context and not window.is_verbatim:
            first = yield from self._check_prompt(first)

        ladder = [first]
        while (temperature := safeguards.next_temperature(ladder)) is not None:
            window.stats.fallbacks += 1
            ladder.append((yield from self._best_attempt(first.tokens[: first.prompt_length], temperature)))

        safeguards.settle(ladder)
        crosses_seam = any(window.audio.seams_in_speech(passage.start, passage.end) for passage in window.passages)
        if crosses_seam or (window.options.word_timestamps and window.passages):
            with timed(window.stats, "alignment_seconds"):
                add_word_times(window, self._traits, self._runner.decoder, self._index)

    def _best_attempt(self, prompt: list[int], temperature: float) -> Generator[Row, None, WhisperRow]:
        """One attempt, or above temperature 0 the best of `best_of`."""
        window, options = self._window, self._window.options
        samples = []
        for number in range((options.best_of or 1) if temperature else 1):
            row = self._new_row(prompt[:], temperature)
            row.noise_key += (number,) if number else ()
            is_probe = window.is_probe_due and not window.attempts
            row.probed_token = self._vocabulary.no_speech if is_probe else None
            yield row
            if is_probe and not math.isnan(row.probed_probability):
                window.no_speech_prob = row.probed_probability
            samples.append(row)
        return max(samples, key=lambda row: (not row.looped, merit(row, options.length_penalty)))

    def _check_prompt(self, prompted: WhisperRow) -> Generator[Row, None, WhisperRow]:
        """Makes an attempt without the prompt, and returns the one of the two to keep."""
        context = self._window.request.context
        prompted_text = self._vocabulary.text_tokens(prompted.generated)
        unprompted = self._new_row(self._prompt([]), prompted.temperature)
        unprompted.opening_to_confirm = opening_to_confirm(prompted_text, context)
        yield unprompted

        unprompted_text = self._vocabulary.text_tokens(unprompted.generated)
        if unprompted.has_end_token and was_misled(prompted_text, unprompted_text, context, self._vocabulary):
            return unprompted
        return prompted

    def _prompt(self, context: list[int]) -> list[int]:
        window, options = self._window, self._window.options
        room = max_context_tokens(self._max_length) - len(context)
        previous = window.previous_tokens[max(len(window.previous_tokens) - room, 0) :]
        if options.timestamps and not window.is_verbatim:
            context = as_segments(context, self._vocabulary)
        return self._vocabulary.prompt(str(window.language), options.task, options.timestamps, context + previous)

    def _new_row(self, prompt: list[int], temperature: float) -> WhisperRow:
        window, audio = self._window, self._window.audio
        prefix = prefix_tokens(window.options, self._vocabulary)
        n_new_tokens = window.options.max_new_tokens or self._max_length
        row = WhisperRow(
            self._index,
            prompt,
            min(len(prompt) + len(prefix) + n_new_tokens, self._max_length),
            frozenset([self._vocabulary.end_of_text]),
            temperature=temperature,
            noise_key=(window.options.seed, audio.first_sample, audio.channel or 0),
            timestamps=window.options.timestamps,
            speech_until=self._vocabulary.first_timestamp + last_sure_speech(audio),
            stop_loops=window.is_partial or not window.is_verbatim,
            is_capped=len(prompt) + len(prefix) + n_new_tokens < self._max_length,
        )
        for token in prefix:
            row.commit(Choice(token, 0.0), from_draft=False)
        row.finished = False
        return row
