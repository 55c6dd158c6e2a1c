"""Segments for a model with no timestamps: its text is cut where the sound pauses.

The model hears the whole window, since it makes more errors in parts of a sentence. So which word follows a pause is
an estimate, from the share of the speech and of the text before it, and from the punctuation."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise, product
from typing import NamedTuple

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.transcript.boundaries import ends_clause, ends_sentence, line_boundaries, offsets, word_boundaries

_MAX_SEGMENT_SECONDS = 10.0  # a longer one is cut at any pause
_MIN_PAUSE_SECONDS, _LONG_PAUSE_SECONDS = 0.15, 0.7
_MARGIN_SECONDS = _MIN_PAUSE_SECONDS / 2  # around the speech, so that no two parts overlap
_LETTERS_A_DIGIT = 4  # that it takes to say, beyond itself
_MIN_SIDE_SECONDS = 1.5  # of speech, on either side of a short pause
_MIN_WORD_SECONDS = 0.2  # a briefer sound is a click or a breath, and must not take a word from its neighbour
# What speaks for a cut, in the seconds by which the text may then miss the pause.
_SENTENCE_SECONDS, _CLAUSE_SECONDS = 1.5, 0.8

Stretch = tuple[float, float]


class Part(NamedTuple):
    words: slice
    start: float
    end: float


def parts_between_pauses(words: Sequence[str], audio: Excerpt) -> Iterator[Part]:
    """Every word is in one part."""
    stretches = audio.stretches(_MIN_PAUSE_SECONDS) or [(audio.start_seconds, audio.end_seconds)]
    for own, start, end in _parts(words, slice(0, len(words)), stretches):
        yield Part(
            own, max(start - _MARGIN_SECONDS, audio.start_seconds), min(end + _MARGIN_SECONDS, audio.end_seconds)
        )


def _parts(words: Sequence[str], own: slice, stretches: list[Stretch]) -> Iterator[Part]:
    if cut := _best_cut(words[own], stretches):
        n_stretches, n_words = cut
        middle = own.start + n_words
        yield from _parts(words, slice(own.start, middle), stretches[:n_stretches])
        yield from _parts(words, slice(middle, own.stop), stretches[n_stretches:])
    else:
        yield Part(own, stretches[0][0], stretches[-1][1])


def _best_cut(words: Sequence[str], stretches: list[Stretch]) -> tuple[int, int] | None:
    """How many stretches of speech, and how many words, come before it."""
    spoken = [0.0, *accumulate(end - start for start, end in stretches)]
    is_long = stretches[-1][1] - stretches[0][0] > _MAX_SEGMENT_SECONDS
    pauses = {}
    for place, ((_, start), (end, _)) in enumerate(pairwise(stretches), 1):
        side_seconds = min(spoken[place], spoken[-1] - spoken[place])
        is_long_pause = end - start >= _LONG_PAUSE_SECONDS
        if (is_long_pause and side_seconds >= _MIN_WORD_SECONDS) or (is_long and side_seconds >= _MIN_SIDE_SECONDS):
            pauses[place] = end - start
    if not pauses:
        return None

    word_starts = _word_starts(words)
    said = [0, *accumulate(len(word) + _LETTERS_A_DIGIT * sum(map(str.isdigit, word)) for word in words)]

    def merit(cut: tuple[int, int]) -> float:
        n_stretches, n_words = cut
        miss_seconds = abs(spoken[-1] * said[n_words] / said[-1] - spoken[n_stretches])
        return pauses[n_stretches] + word_starts[n_words] - miss_seconds

    return max(product(pauses, word_starts), key=merit, default=None)


def _word_starts(words: Sequence[str]) -> dict[int, float]:
    """The places that may begin a segment, each with how much the punctuation before it speaks for a cut.
    In a script without spaces, most of `words` are parts of one."""
    text = "".join(words)
    starts_word, starts_line = word_boundaries(text), line_boundaries(text)
    starts = {}
    for place, ((before, word), offset) in enumerate(zip(pairwise(words), offsets(words)[1:], strict=False), 1):
        if word.strip() and offset in starts_word and offset + word.startswith(" ") in starts_line:
            starts[place] = _SENTENCE_SECONDS if ends_sentence(before) else _CLAUSE_SECONDS * ends_clause(before)
    return starts
