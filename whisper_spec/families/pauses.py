"""Segments for a model with no timestamps: its text is cut where the sound pauses.

The model hears the whole window, since it makes more errors in parts of a sentence. So which word follows a pause is
an estimate, from the share of the speech and of the text before it, and from the punctuation."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise, product
from typing import NamedTuple

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.transcript.boundaries import ends_clause, ends_sentence, has_unspaced_script, offsets

_MAX_SEGMENT_SECONDS = 10.0  # a longer one is cut at any pause
_MIN_PAUSE_SECONDS, _LONG_PAUSE_SECONDS = 0.15, 0.7
_MARGIN_SECONDS = _MIN_PAUSE_SECONDS / 2  # around the speech, so that no two parts overlap
_LETTERS_A_DIGIT = 4  # that it takes to say, beyond itself
_MIN_SIDE_SECONDS = 1.5  # of speech, on either side of a short pause
# What speaks for a cut, in the seconds by which the text may then miss the pause.
_SENTENCE_SECONDS, _CLAUSE_SECONDS = 1.5, 0.8

Stretch = tuple[float, float]


class Part(NamedTuple):
    tokens: slice
    start: float
    end: float


def parts_between_pauses(pieces: Sequence[str], audio: Excerpt) -> Iterator[Part]:
    """`pieces` has the text of each token. Every token is in one part."""
    stretches = audio.stretches(_MIN_PAUSE_SECONDS) or [(audio.start_seconds, audio.end_seconds)]
    for tokens, start, end in _parts(pieces, slice(0, len(pieces)), stretches):
        yield Part(
            tokens, max(start - _MARGIN_SECONDS, audio.start_seconds), min(end + _MARGIN_SECONDS, audio.end_seconds)
        )


def _parts(pieces: Sequence[str], tokens: slice, stretches: list[Stretch]) -> Iterator[Part]:
    if cut := _best_cut(pieces[tokens], stretches):
        n_stretches, n_tokens = cut
        middle = tokens.start + n_tokens
        yield from _parts(pieces, slice(tokens.start, middle), stretches[:n_stretches])
        yield from _parts(pieces, slice(middle, tokens.stop), stretches[n_stretches:])
    else:
        yield Part(tokens, stretches[0][0], stretches[-1][1])


def _best_cut(pieces: Sequence[str], stretches: list[Stretch]) -> tuple[int, int] | None:
    """How many stretches of speech, and how many tokens, come before it."""
    spoken = [0.0, *accumulate(end - start for start, end in stretches)]
    is_long = stretches[-1][1] - stretches[0][0] > _MAX_SEGMENT_SECONDS
    pauses = {}
    for place, ((_, start), (end, _)) in enumerate(pairwise(stretches), 1):
        has_sides = min(spoken[place], spoken[-1] - spoken[place]) >= _MIN_SIDE_SECONDS
        if end - start >= _LONG_PAUSE_SECONDS or (is_long and has_sides):
            pauses[place] = end - start
    if not pauses:
        return None

    word_starts = _word_starts(pieces)
    said = [0, *accumulate(len(piece) + _LETTERS_A_DIGIT * sum(map(str.isdigit, piece)) for piece in pieces)]

    def merit(cut: tuple[int, int]) -> float:
        n_stretches, n_tokens = cut
        miss_seconds = abs(spoken[-1] * said[n_tokens] / said[-1] - spoken[n_stretches])
        return pauses[n_stretches] + word_starts[n_tokens] - miss_seconds

    return max(product(pauses, word_starts), key=merit, default=None)


def _word_starts(pieces: Sequence[str]) -> dict[int, float]:
    """The tokens that begin a word, each with how much the punctuation before it speaks for a cut."""
    text, written = "".join(pieces), offsets(pieces)
    starts = {}
    for place in range(1, len(pieces)):
        before, after = text[: written[place]], text[written[place] :]
        if before.strip() and after.strip() and (after[0].isspace() or _starts_unspaced_word(after)):
            last_word = before.split()[-1]
            starts[place] = _SENTENCE_SECONDS if ends_sentence(last_word) else _CLAUSE_SECONDS * ends_clause(last_word)
    return starts


def _starts_unspaced_word(text: str) -> bool:
    return text[0].isalnum() and has_unspaced_script(text[0])
