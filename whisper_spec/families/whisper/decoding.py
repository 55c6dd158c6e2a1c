"""Decoding one window: a first attempt, others while the judge has doubts, and the repairs of the best."""

import math
from collections.abc import Generator
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from whisper_spec.backends.runner import Runner
from whisper_spec.families.family import Decoding, overflow_result, scores_of, token_limit_warning
from whisper_spec.families.whisper import repairs
from whisper_spec.families.whisper.alignment import align_words, spread_words
from whisper_spec.families.whisper.attempt import Attempt
from whisper_spec.families.whisper.judge import Judge, leave_out_hallucinations
from whisper_spec.families.whisper.prompt import prefix_tokens, primer_from, window_prompt
from whisper_spec.families.whisper.row import WhisperRow
from whisper_spec.families.whisper.segments import (
    by_sentence,
    n_unpunctuated,
    span,
    timed_segments,
    trim_to_speech,
    widen_to_words,
)
from whisper_spec.families.whisper.traits import Traits
from whisper_spec.speculation.beam import merit
from whisper_spec.speculation.row import Row
from whisper_spec.transcript.stats import timed
from whisper_spec.window import Purpose, Result, Window

_SECOND_ATTEMPT_BEAMS = 3  # five were no better
_SPARE_TOKENS = 12  # that a second attempt may have beyond the first's
_PROMPT_MARGIN = 1.5  # of worth, so that a glossary's spellings are not given up for nothing
_MISLED_SECONDS = 0.5  # of speech without text, after a prompt
_LATE_SECONDS = 0.5  # timestamps are often rounded up by as much
_LOST_SECONDS = 1.0  # of speech without text

Attempting = Generator[Row, None, Attempt]


class _Way(NamedTuple):
    """What sets one attempt apart from another."""

    context: list[int]
    timestamps: bool
    temperature: float
    n_beams: int = 0  # see `Row`


class WindowDecoding:
    def __init__(self, window: Window, traits: Traits, runner: Runner, index: int) -> None:
        self._window = window
        self._traits = traits
        self._vocabulary = traits.vocabulary
        self._max_length = traits.shape.max_target_positions
        self._runner = runner
        self._index = index
        self._no_speech_prob = window.detection.no_speech_prob
        self._judge = Judge(window.audio)

    def run(self) -> Decoding:
        """See `Family.decode`."""
        window, options = self._window, self._window.options
        way = _Way(window.request.context, options.timestamps, options.temperatures[0])
        best = yield from self._attempt(way)
        if best.row.overflowed:
            return overflow_result(window.audio)
        if window.is_single_pass:
            return self._result_of(best)
        if best.is_silence:
            return self._result_of(replace(best, segments=[], left_out=[]))
        if best.row.hit_limit and not best.row.is_capped and repairs.may_split(window):
            return repairs.in_parts(window, by_utterance=False)

        if self._may_be_misled(best):
            best = yield from self._without_prompt(best, way)
        if self._deserves_second_attempt(best):
            best = yield from self._better_of(best, self._second_way(way, best))
        if self._repeats(best) and repairs.may_split(window):
            return repairs.in_parts(window, by_utterance=True)
        for temperature in options.temperatures[1:] if not window.depth else ():
            if not (best.is_improbable or self._repeats(best)):
                break
            window.stats.fallbacks += 1
            best = yield from self._better_of(best, way._replace(temperature=temperature))
        return self._result_of(best)

    def _may_be_misled(self, attempt: Attempt) -> bool:
        """Whisper takes a prompt for what was just said: it skips speech that repeats it, or finishes its sentence."""
        if not self._window.request.context:
            return False
        return bool(attempt.left_out) or self._judge.unheard_seconds(attempt.words, end=attempt.end) >= _MISLED_SECONDS

    def _without_prompt(self, prompted: Attempt, way: _Way) -> Attempting:
        """The prompt's spellings are given up only where text was left out, or skipped speech comes back."""
        better = yield from self._better_of(prompted, way._replace(context=[]), _PROMPT_MARGIN)
        before, after = (self._judge.unheard_seconds(each.words, end=prompted.end) for each in (prompted, better))
        is_mended = before - after >= min(_MISLED_SECONDS, before / 2)
        return better if prompted.left_out or is_mended else prompted

    def _deserves_second_attempt(self, first: Attempt) -> bool:
        options, judge = self._window.options, self._judge
        if not options.fallback or first.row.temperature or first.row.is_capped or options.task == "translate":
            return False
        is_faulty = first.row.looped or sum(map(len, first.left_out)) > 1  # one stray word says little of the rest
        return is_faulty or judge.is_unsure(first.words) or self._lacks_punctuation(first)

    def _second_way(self, way: _Way, first: Attempt) -> _Way:
        """Without timestamps, Whisper skips and invents less. The beams share the row's cache."""
        context = way.context
        if self._lacks_punctuation(first):
            context = primer_from(first.words, self._window, self._traits)
        n_fitting = self._room_after(context) // (len(first.row.generated) + _SPARE_TOKENS)
        n_beams = 0 if self._window.options.n_beams > 1 else max(min(_SECOND_ATTEMPT_BEAMS, n_fitting), 1)
        return _Way(context, False, 0.0, n_beams)

    def _lacks_punctuation(self, attempt: Attempt) -> bool:
        return self._traits.punctuates(self._window.language) and n_unpunctuated(attempt.words) > 0

    def _repeats(self, attempt: Attempt) -> bool:
        """A loop that began only after all the speech had its text has done no harm."""
        if attempt.row.looped:
            return self._judge.unheard_seconds(attempt.words) >= _LOST_SECONDS
        return self._window.options.fallback and attempt.is_repetitive

    def _better_of(self, best: Attempt, way: _Way, margin: float = 0.0) -> Attempting:
        other = yield from self._attempt(way)
        if other.row.overflowed or other.row.hit_limit:
            return best
        for attempt in (best, other):
            self._examine(attempt)
        if best.segments and other.left_out and not other.segments:
            return best  # the other's text was all left out, which is no evidence that nothing was said
        # Speech at the end that the best has skipped gets a child anyway, and so is no reason to give its text up.
        skipped = repairs.skipped_parts(best, self._window.audio, self._judge)
        has_tail = any(part.end_seconds > best.end + _LOST_SECONDS for part in skipped)
        end = best.end if has_tail else math.inf
        gain = self._judge.worth(other.words, end) - self._judge.worth(best.words, end)
        return other if gain > margin else best

    def _attempt(self, way: _Way) -> Attempting:
        window, audio = self._window, self._window.audio
        row = yield from self._best_sample(way)
        scores = scores_of(window, row, self._vocabulary.decode(row.generated), self._no_speech_prob or 0.0)
        segments, has_times = timed_segments(row, self._vocabulary, audio, scores)
        if has_times and not window.is_single_pass:
            trim_to_speech(segments, audio)
        spread_words(segments, row.logprobs, audio, self._vocabulary)
        attempt = Attempt(row, scores, window.options, segments, has_times)
        if not (window.is_single_pass or row.overflowed or self._passes_at_a_glance(attempt)):
            self._examine(attempt)
        return attempt

    def _passes_at_a_glance(self, attempt: Attempt) -> bool:
        """Speech outside its segments may be in their text all the same, unless the model itself asks for it."""
        window, judge = self._window, self._judge
        n_asked_for = 1 if attempt.is_unfinished else 0
        has_skipped = len(repairs.skipped_parts(attempt, window.audio, judge)) > n_asked_for
        if window.request.context or has_skipped or self._runs_past_the_sound(attempt):
            return False
        return not self._crosses_seam(attempt) and all(map(judge.passes_at_a_glance, attempt.segments))

    def _crosses_seam(self, attempt: Attempt) -> bool:
        """A segment across a pause that was left out is later split there, which takes its words' times."""
        return any(self._window.audio.seams_in_speech(segment.start, segment.end) for segment in attempt.segments)

    def _runs_past_the_sound(self, attempt: Attempt) -> bool:
        """As the model may with the padding's table, which it takes for more of the recording."""
        if not attempt.has_times or not attempt.segments:
            return False
        closing = attempt.segments[-1].closing
        return not closing or self._vocabulary.seconds(closing[0]) > self._window.audio.heard_seconds + _LATE_SECONDS

    def _examine(self, attempt: Attempt) -> None:
        """Finds where its words are heard, and leaves out those that were not said."""
        options = self._window.options
        if attempt.is_examined:
            return
        attempt.is_examined = True
        if options.task == "transcribe":  # a translation's words are in another order than the speech
            self._align(attempt)
        if attempt.segments and options.timestamps and not attempt.row.timestamps:
            attempt.segments = by_sentence(attempt.segments[0])
        attempt.left_out = self._judge.sift(attempt)
        widen_to_words(attempt.segments)

    def _align(self, attempt: Attempt) -> None:
        if attempt.segments and not attempt.is_aligned:
            with timed(self._window.stats, "alignment_seconds"):
                align_words(attempt.words, self._window, self._traits, self._runner.decoder, self._index)
        attempt.is_aligned = True

    def _result_of(self, attempt: Attempt) -> Result:
        window, audio, row = self._window, self._window.audio, attempt.row
        result = Result(attempt.segments, kept=row if attempt.segments else None)
        result.judged_words = {segment: list(map(copy, segment.words)) for segment in attempt.segments}
        result.left_out = [audio.between(*span(words)) for words in attempt.left_out]
        if row.hit_limit:
            result.warnings.append(token_limit_warning(audio))
        elif row.timestamps and attempt.segments and not attempt.has_times:
            result.warnings.append("The model gave no usable timestamps, so some segments have their window's bounds.")
        if not window.is_single_pass and not row.is_capped:
            repairs.add_repairs(result, attempt, window, self._judge)
        if window.options.word_timestamps or self._crosses_seam(attempt):
            self._align(attempt)
        if (threshold := window.options.hallucination_silence_threshold) is not None:
            leave_out_hallucinations(result, audio, threshold)
        return result

    def _best_sample(self, way: _Way) -> Generator[Row, None, WhisperRow]:
        """One row, or above temperature 0 the best of `best_of`."""
        options = self._window.options
        samples = []
        for number in range((options.best_of or 1) if way.temperature else 1):
            row = self._new_row(way)
            row.noise_key += (number,) if number else ()
            if self._no_speech_prob is None:
                row.probed_token = self._vocabulary.no_speech
            yield row
            if self._no_speech_prob is None:
                self._no_speech_prob = 0.0 if math.isnan(row.probed_probability) else row.probed_probability
            samples.append(row)
        return max(samples, key=lambda row: (not row.looped, merit(row, options.length_penalty)))

    def _room_after(self, context: list[int]) -> int:
        """In a row of the cache, after a prompt without timestamps. The last slot is never used."""
        return self._max_length - 1 - len(window_prompt(self._window, context, False, self._traits))

    def _new_row(self, way: _Way) -> WhisperRow:
        window, audio = self._window, self._window.audio
        prompt = window_prompt(window, way.context, way.timestamps, self._traits)
        prefix = prefix_tokens(window.options, self._vocabulary, way.timestamps)
        wanted_length = len(prompt) + len(prefix) + (window.options.max_new_tokens or self._max_length)
        max_length = len(prompt) + self._room_after(way.context) // way.n_beams if way.n_beams else self._max_length
        row = WhisperRow(
            self._index,
            prompt,
            min(wanted_length, max_length),
            frozenset([self._vocabulary.end_of_text]),
            temperature=way.temperature,
            noise_key=(window.options.seed, audio.first_sample, audio.channel or 0),
            n_beams=way.n_beams,
            timestamps=way.timestamps,
            stop_loops=window.purpose is not Purpose.SINGLE_PASS,
            is_capped=wanted_length < self._max_length,
        )
        row.force(prefix)
        return row
