"""Whether text was said. Every attempt's text is put to the judge, and so is every repair of it.

The evidence is in the words' timings: how probable each is, and which sound lies under it. Where the timings come from
cross-attention, text through which that does not move forward has no sound under it."""

import math
from statistics import median

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whisper_spec.audio.excerpt import FRAME_SECONDS, Excerpt, frame_levels, to_frames
from whisper_spec.families.whisper.attempt import Attempt
from whisper_spec.families.whisper.segments import (
    REACH_SECONDS,
    Words,
    least_seconds,
    n_unpunctuated,
    probability,
    sentences,
    slow_seconds,
    span,
    timings,
)
from whisper_spec.times import moment
from whisper_spec.transcript.decoded import DecodedSegment
from whisper_spec.window import Result

# These are mean probabilities of words.
_SURE = 0.88
_LIKELY = 0.65
_GUESS = 0.5

_DECIBELS_DOWN = (22, 28, 40, 50)  # under the talkers
_NEEDED_PROBABILITIES = (0.1, 0.6, 0.75, 0.9)  # for text at those levels
_SPEECH_WEIGHTS = (1.0, 0.6, 0.4, 0.2)  # for speech at those levels, which may be only noise on the line
_LEVEL_FRAMES = 9  # a frame counts as loud as the loudest of so many around it

_GUESS_WORDS = 4  # a right word alone is often improbable, since it could be spelt in several ways
_UNSURE_WORDS = 1.25  # expected to be wrong, beyond those in sure text; one rare name is not worth another attempt
_TIMING_STEP_SECONDS = 0.02
_SPARSE_SECONDS, _SPARSE_SHARE = 1.0, 0.3  # of a segment's speech, without words

# In log-probability.
_COST_OF_A_SECOND = 5.0  # of speech that has no words
_COST_OF_A_WORD = 0.1  # that has no punctuation near it

# openai-whisper's figures for `leave_out_hallucinations`.
_UNLIKELY_PROBABILITY = 0.15
_SHORT_SECONDS, _SHORTNESS_WEIGHT = 0.133, 15
_LONG_SECONDS = 2.0
_WORDS_JUDGED = 8
_MAX_ODDNESS = 3
_EDGE_SECONDS = 2.0  # this near to the window's edge, a segment counts as having silence on that side


class Judge:
    """For one window."""

    def __init__(self, audio: Excerpt) -> None:
        self._audio = audio
        self._speech = np.ones(audio.n_frames, np.bool_) if audio.speech is None else audio.speech
        self._speech_end = max((end for _, end in audio.speech_spans), default=math.inf) - _TIMING_STEP_SECONDS
        levels = np.pad(frame_levels(audio.samples), _LEVEL_FRAMES // 2)
        peaks = sliding_window_view(levels, _LEVEL_FRAMES).max(axis=1)
        self._decibels_down = 20 * np.log10((audio.talker_level / peaks.clip(1e-9)).clip(1))
        self._weights = audio.sounding * np.interp(self._decibels_down, _DECIBELS_DOWN, _SPEECH_WEIGHTS)

    def passes_at_a_glance(self, segment: DecodedSegment) -> bool:
        """By its words' rough times. Most text does, and then needs no pass for its cross-attention."""
        words = segment.words
        is_said = (probability(sentence) >= self._needed_probability(sentence) for sentence in sentences(words))
        if probability(words) < _LIKELY or not all(is_said):
            return False
        spoken_seconds = self.speech_seconds(segment.start, segment.end)
        spare_seconds = spoken_seconds - slow_seconds(words)
        return self._audio.speech is None or spare_seconds <= max(_SPARSE_SECONDS, _SPARSE_SHARE / 2 * spoken_seconds)

    def sift(self, attempt: Attempt) -> list[Words]:
        """Takes the text that was not said out of its segments, and returns that."""
        left_out: list[Words] = []
        words = attempt.words
        before: Words = []
        for segment in attempt.segments:
            # Cross-attention sometimes misplaces a word. Its sound is then left over in its segment.
            spare_seconds = self.unheard_seconds(words, segment.start, segment.end)
            n_in_time = len(segment.words) - self._n_run_on(segment.words, spare_seconds)
            said = []
            for sentence in sentences(segment.words[:n_in_time]):
                needed = self._needed_probability(sentence, before, spare_seconds)
                if probability(sentence) >= max(needed, _GUESS if self._is_suspect(sentence, attempt) else 0.0):
                    said += sentence
                else:
                    left_out.append(sentence)
                before = sentence
            if run_on := segment.words[n_in_time:]:
                left_out.append(run_on)
            if said and len(said) < len(segment.words):
                segment.start, segment.end = span(said)
            segment.words = said
        attempt.segments = [segment for segment in attempt.segments if segment.words]
        return left_out

    def is_unsure(self, words: Words) -> bool:
        """Any doubt of a number counts, since a reader cannot tell from the context that one is wrong."""
        n_numbers = sum(word.is_number for word in words)
        expected = n_numbers + _SURE * (len(words) - n_numbers)
        return expected - probability(words) * len(words) > _UNSURE_WORDS

    def is_sparse(self, segment: DecodedSegment) -> bool:
        """Whether it has too little text for its speech, as when Whisper writes several takes of a sentence once."""
        least = max(_SPARSE_SECONDS, _SPARSE_SHARE * self.speech_seconds(segment.start, segment.end))
        unheard_seconds = self.unheard_seconds(segment.words, segment.start, segment.end)
        return self._audio.speech is not None and unheard_seconds >= least

    def worth(self, words: Words, end: float = math.inf) -> float:
        """Of two hearings of the same sound, the one that is worth more is the better. Probability alone would favour
        the one that leaves out whatever is hard to hear. Only what comes before `end` counts."""
        words = [word for word in words if span([word])[0] < end]
        logprob = sum(math.log(max(timing.probability, 1e-6)) for timing in timings(words))
        return (
            logprob - _COST_OF_A_SECOND * self.unheard_seconds(words, end=end) - _COST_OF_A_WORD * n_unpunctuated(words)
        )

    def speech_seconds(self, start: float, end: float) -> float:
        """Faint speech counts for less."""
        return self.unheard_seconds([], start, end)

    def unheard_seconds(self, words: Words, start: float = 0.0, end: float = math.inf) -> float:
        """Those of `speech_seconds` that none of the words accounts for."""
        weights = self._weights.copy()
        for word in words:
            first, last = span([word])
            last = max(last, first + slow_seconds([word]))
            weights[self._frames(first - REACH_SECONDS, last + REACH_SECONDS)] = 0
        return FRAME_SECONDS * float(weights[self._frames(start, min(end, self._audio.end_seconds))].sum())

    def _is_suspect(self, sentence: Words, attempt: Attempt) -> bool:
        """A window with only a word or two gets a high no-speech probability too, so of short text the VAD decides."""
        if len(sentence) >= _GUESS_WORDS:
            return attempt.suspects_silence or attempt.is_improbable
        return attempt.suspects_silence and not self._audio.is_certain

    def _needed_probability(self, sentence: Words, before: Words = (), spare_seconds: float = 0.0) -> float:
        """The less that the sound speaks for a sentence, the surer the model has to be of it."""
        by_word = [self._decibels_down[self._frames(*span([word]))].min() for word in sentence]
        needed = float(np.interp(median(by_word), _DECIBELS_DOWN, _NEEDED_PROBABILITIES))
        start, end = span(sentence)
        n_speech_frames = int(self._speech[self._frames(start - REACH_SECONDS, end + REACH_SECONDS)].sum())
        sound_seconds = min(FRAME_SECONDS * n_speech_frames, end - start + REACH_SECONDS)
        if sound_seconds + spare_seconds >= least_seconds(sentence):
            return needed
        is_echo = [word.spelling for word in sentence] == [word.spelling for word in before]
        return math.inf if is_echo else max(needed, _SURE)

    def _n_run_on(self, words: Words, spare_seconds: float) -> int:
        """How many of them begin after the window's speech has ended."""
        late = [word for word in words if span([word])[0] >= self._speech_end]
        return len(late) if least_seconds(late) > spare_seconds else 0

    def _frames(self, start: float, end: float) -> slice:
        """At least one."""
        first = min(max(to_frames(start - self._audio.start_seconds), 0), len(self._speech) - 1)
        return slice(first, max(to_frames(end - self._audio.start_seconds), first + 1))


def leave_out_hallucinations(result: Result, audio: Excerpt, threshold: float) -> None:
    """openai-whisper's rule for text made up in a pause, which `--hallucination-silence-threshold` turns on."""
    kept: list[DecodedSegment] = []
    for segment, following in zip(result.segments, [*result.segments[1:], None], strict=False):
        start, end = _full_span(segment)
        pause_before = start - (_full_span(kept[-1])[1] if kept else audio.start_seconds)
        pause_after = (_full_span(following)[0] if following else audio.end_seconds) - end
        is_silent_before = pause_before > threshold or start - audio.start_seconds < _EDGE_SECONDS
        is_silent_after = pause_after > threshold or audio.end_seconds - end < _EDGE_SECONDS
        if _is_odd(segment) and is_silent_before and (is_silent_after or _is_odd(following)):
            when = moment(audio.recording_seconds(start))
            result.warnings.append(f'At {when}, "{segment.text.strip()}" was left out as a likely hallucination.')
        else:
            kept.append(segment)
    result.segments = kept


def _full_span(segment: DecodedSegment) -> tuple[float, float]:
    spans = timings(segment.words)
    return spans[0].start, spans[-1].end


def _is_odd(segment: DecodedSegment | None) -> bool:
    """Whether its first words are unlikely, very short or very long."""
    judged = timings([word for word in segment.words if word.spelling])[:_WORDS_JUDGED] if segment else []
    oddness = 0.0
    for start, end, word_probability in judged:
        oddness += word_probability < _UNLIKELY_PROBABILITY
        oddness += _SHORTNESS_WEIGHT * max(_SHORT_SECONDS - (end - start), 0)
        oddness += max(end - start - _LONG_SECONDS, 0)
    return bool(judged) and oddness >= min(_MAX_ODDNESS, len(judged) - 0.01)
