"""Measures of a run of words that have their timings."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from whisper_spec.transcript.boundaries import ends_clause, ends_sentence
from whisper_spec.transcript.decoded import DecodedSegment, DecodedWord, Timing

Words = Sequence[DecodedWord]

REACH_SECONDS = 0.2  # a word's sound may lie this far outside its timing
_MAX_LETTERS_A_SECOND = 32
_SLOW_LETTERS_A_SECOND = 11
_LETTERS_A_WIDE_CHARACTER = 2, 3  # at least and at most; it is a whole syllable
_LETTERS_A_DIGIT = 4
_MAX_CLAUSE_WORDS = 35


def words_of(segments: Iterable[DecodedSegment]) -> list[DecodedWord]:
    return [word for segment in segments for word in segment.words]


def timings(words: Words) -> list[Timing]:
    return [word.timing for word in words if word.timing]


def probability(words: Words) -> float:
    return fmean([timing.probability for timing in timings(words)] or [1.0])


def span(words: Words) -> tuple[float, float]:
    """Where they are heard. The last word's timing may run on through whatever was skipped after it."""
    spans = timings(words)
    first, last = spans[0], spans[-1]
    if words[-1].is_number:
        return first.start, last.end
    return first.start, min(last.end, last.start + slow_seconds(words[-1:]) + REACH_SECONDS)


def least_seconds(words: Words) -> float:
    """The shortest time in which they could be said."""
    return _n_letters(words, min(_LETTERS_A_WIDE_CHARACTER)) / _MAX_LETTERS_A_SECOND


def slow_seconds(words: Words) -> float:
    """The time that they take in slow speech."""
    n_digits = sum(character.isdigit() for word in words for character in word.text)
    n_letters = _n_letters(words, max(_LETTERS_A_WIDE_CHARACTER)) + (_LETTERS_A_DIGIT - 1) * n_digits
    return n_letters / _SLOW_LETTERS_A_SECOND


def sentences(words: Words) -> Iterator[list[DecodedWord]]:
    start = 0
    for end, word in enumerate(words, 1):
        if ends_sentence(word.text) or end == len(words):
            yield list(words[start:end])
            start = end


def n_unpunctuated(words: Words) -> int:
    """How many are in runs without a mark that are too long for a clause."""
    lengths = [0]
    for word in words:
        lengths[-1] += 1
        if ends_sentence(word.text) or ends_clause(word.text):
            lengths.append(0)
    return sum(length for length in lengths if length > _MAX_CLAUSE_WORDS)


def _n_letters(words: Words, a_wide_character: int) -> int:
    widths = [unicodedata.east_asian_width(character) for word in words for character in word.spelling]
    return len(widths) + (a_wide_character - 1) * widths.count("W")
