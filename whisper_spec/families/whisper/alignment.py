"""Word times, from where the decoder's alignment heads look as it reads the text."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whisper_spec.families.whisper.vocabulary import SECONDS_PER_TIMESTAMP, Vocabulary
from whisper_spec.transcript.passages import Passage, Timing

Matrix = NDArray[np.float32]

_MEDIAN_WIDTH = 7
_MARGIN_SECONDS = 0.1  # a word may reach this far into a pause


def alignment_heads(generation: Mapping[str, Any], n_layers: int, n_heads: int) -> list[tuple[int, int]]:
    """(layer, head) pairs: the checkpoint's, or else all of the decoder's upper half, as openai-whisper takes."""
    named = [(layer, head) for layer, head in generation.get("alignment_heads") or ()]
    if named and all(layer < n_layers and head < n_heads for layer, head in named):  # a cut model may name its parent's
        return named
    return [(layer, head) for layer in range(n_layers // 2, n_layers) for head in range(n_heads)]


def median_filter(matrix: Matrix) -> Matrix:
    """Along frames. Bubbling up the largest few is many times as fast as a sort."""
    half, frames = _MEDIAN_WIDTH // 2, matrix.shape[1]
    padded = np.pad(matrix, ((0, 0), (half, half)), mode="reflect")
    shifted = [padded[:, i : i + frames] for i in range(_MEDIAN_WIDTH)]
    for last in range(_MEDIAN_WIDTH - 1, half - 1, -1):
        for i in range(last):
            shifted[i], shifted[i + 1] = np.minimum(shifted[i], shifted[i + 1]), np.maximum(shifted[i], shifted[i + 1])
    return shifted[half]


def first_frames(cost: Matrix) -> list[int]:
    """Dynamic time warping: the frame at which the cheapest path enters each row. cost: (tokens, frames).
    A row's recurrence is a running minimum once its prefix sums are taken out, so it needs no compiled loop."""
    sums = cost.cumsum(axis=1, dtype=np.float64)
    totals, entries = [sums[0]], []
    for row, row_sums in zip(cost[1:], sums[1:], strict=True):
        above = np.minimum(totals[-1], np.concatenate([[np.inf], totals[-1][:-1]]))
        entries.append(above - (row_sums - row))
        totals.append(row_sums + np.minimum.accumulate(entries[-1]))
    frames, last = [], cost.shape[1] - 1
    for entry, above in zip(reversed(entries), reversed(totals[:-1]), strict=True):
        frames.append(frame := int(entry[: last + 1].argmin()))
        last = frame - 1 if frame and above[frame - 1] < above[frame] else frame
    return [0, *reversed(frames)]


def token_starts(attention: Iterable[Matrix]) -> list[float]:
    """In seconds. attention: for each head, (tokens, frames), the probabilities with which it predicted each token."""
    total = sum(median_filter((head - head.mean(0)) / (head.std(0) + 1e-12)) for head in attention)
    return [frame * SECONDS_PER_TIMESTAMP for frame in first_frames(-np.asarray(total))]


def spoken_tokens(passages: Sequence[Passage], vocabulary: Vocabulary) -> list[int]:
    return [t for passage in passages for piece in passage.pieces for t in piece.tokens if t < vocabulary.end_of_text]


def time_words(
    passages: Sequence[Passage],
    logprobs: Sequence[float],
    starts: Sequence[float],
    stretches: Sequence[tuple[float, float]],
    vocabulary: Vocabulary,
) -> None:
    """Gives each piece its timing. `logprobs`: of the passages' tokens. `starts`: of their `spoken_tokens` and of
    the end of text. `stretches`: where there is speech, with no pause inside."""
    bounds, scores = pairwise(starts), iter(logprobs)
    for passage in passages:
        for _ in passage.opening:
            next(scores)
        for piece in passage.pieces:
            tokens = [(t, score) for t, score in zip(piece.tokens, scores, strict=False) if t < vocabulary.end_of_text]
            timed = [(token, score, *next(bounds)) for token, score in tokens]
            # Punctuation takes up the pause after a word, and says nothing of how sure the word is.
            voiced = [entry for entry in timed if _is_voiced(vocabulary.decode(entry[:1]))] or timed
            if voiced:
                start, end = _within_one_stretch(voiced[0][2], voiced[-1][3], stretches)
                piece.timing = Timing(start, end, float(np.exp([entry[1] for entry in voiced]).mean()))
        for _ in passage.closing:
            next(scores)


def _is_voiced(text: str) -> bool:
    return any(character.isalnum() or character == "\ufffd" for character in text)


def _within_one_stretch(start: float, end: float, stretches: Sequence[tuple[float, float]]) -> tuple[float, float]:
    if not stretches:
        return start, end
    first, last = max(stretches, key=lambda stretch: min(stretch[1], end) - max(stretch[0], start))
    low, high = first - _MARGIN_SECONDS, last + _MARGIN_SECONDS
    return min(max(start, low), high), min(max(end, low), high)
