"""Word times, from where the decoder's alignment heads look as it reads the text."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whisper_spec.backends.interface import CachedDecoder
from whisper_spec.families.whisper.traits import Traits
from whisper_spec.families.whisper.vocabulary import SECONDS_PER_TIMESTAMP, Vocabulary
from whisper_spec.languages import is_spoken
from whisper_spec.transcript.decoded import DecodedSegment, Timing
from whisper_spec.window import Result, Window

Matrix = NDArray[np.float32]

_MEDIAN_WIDTH = 7
_PAUSE_SECONDS = 0.45
_MARGIN_SECONDS = 0.1  # a word may reach this far into a pause


class _TimedToken(NamedTuple):
    token: int
    logprob: float
    start: float
    end: float


def add_word_times(result: Result, window: Window, traits: Traits, decoder: CachedDecoder, index: int) -> None:
    """Row `index` still holds the window. The target reads only the text, so no draft or prompt affects the times."""
    assert result.kept
    vocabulary, audio = traits.vocabulary, window.audio
    heads = alignment_heads(traits.generation, traits.shape.decoder_layers, traits.shape.decoder_attention_heads)
    prompt = vocabulary.prompt(str(window.language), window.options.task, timestamps=False)
    attention = decoder.cross_attention(index, prompt + spoken_tokens(result.segments, vocabulary), heads)

    # A position predicts the token after it, so the prompt's last stands for the first of the text.
    n_frames = math.ceil(audio.heard_seconds / SECONDS_PER_TIMESTAMP)
    offsets = token_starts(head[len(prompt) - 1 :, :n_frames] for head in attention)
    starts = [max(audio.heard_start_seconds + seconds, audio.start_seconds) for seconds in offsets]
    time_words(result.segments, result.kept.logprobs, starts, audio.stretches(_PAUSE_SECONDS), vocabulary)


def alignment_heads(generation: Mapping[str, Any], n_layers: int, n_heads: int) -> list[tuple[int, int]]:
    """(layer, head) pairs: the checkpoint's, or else all of the decoder's upper half, as openai-whisper takes."""
    named = [(layer, head) for layer, head in generation.get("alignment_heads") or ()]
    if named and all(layer < n_layers and head < n_heads for layer, head in named):  # a cut model may name its parent's
        return named
    return [(layer, head) for layer in range(n_layers // 2, n_layers) for head in range(n_heads)]


def median_filter(matrix: Matrix) -> Matrix:
    """Along frames. Bubbling up the largest few is many times as fast as a sort."""
    half = _MEDIAN_WIDTH // 2
    n_frames = matrix.shape[1]
    padded = np.pad(matrix, ((0, 0), (half, half)), mode="reflect")
    shifted = [padded[:, i : i + n_frames] for i in range(_MEDIAN_WIDTH)]
    for last in range(_MEDIAN_WIDTH - 1, half - 1, -1):
        for i in range(last):
            left, right = shifted[i], shifted[i + 1]
            shifted[i] = np.minimum(left, right)
            shifted[i + 1] = np.maximum(left, right)
    return shifted[half]


def first_frames(cost: Matrix) -> list[int]:
    """Dynamic time warping: the frame at which the cheapest path enters each row. cost: (tokens, frames).
    A row's recurrence is a running minimum once its prefix sums are taken out, so it needs no compiled loop."""
    sums = cost.cumsum(axis=1, dtype=np.float64)
    totals = [sums[0]]  # for each row, the cost of the cheapest path to each frame
    entry_costs = []  # for each later row, the cost of entering it at each frame, less its prefix sum there
    for row, row_sums in zip(cost[1:], sums[1:], strict=True):
        above = totals[-1]
        diagonal = np.concatenate([[np.inf], above[:-1]])
        entry_cost = np.minimum(above, diagonal) - (row_sums - row)
        entry_costs.append(entry_cost)
        totals.append(row_sums + np.minimum.accumulate(entry_cost))

    frames = []
    last_frame = cost.shape[1] - 1
    for entry_cost, above in zip(reversed(entry_costs), reversed(totals[:-1]), strict=True):
        frame = int(entry_cost[: last_frame + 1].argmin())
        frames.append(frame)
        came_diagonally = frame > 0 and above[frame - 1] < above[frame]
        last_frame = frame - 1 if came_diagonally else frame
    return [0, *reversed(frames)]


def _standardised(head: Matrix) -> Matrix:
    return (head - head.mean(0)) / (head.std(0) + 1e-12)


def token_starts(attention: Iterable[Matrix]) -> list[float]:
    """In seconds. attention: for each head, (tokens, frames), the probabilities with which it predicted each token."""
    total = sum(median_filter(_standardised(head)) for head in attention)
    frames = first_frames(-np.asarray(total))
    return [frame * SECONDS_PER_TIMESTAMP for frame in frames]


def spoken_tokens(segments: Sequence[DecodedSegment], vocabulary: Vocabulary) -> list[int]:
    words = [word for segment in segments for word in segment.words]
    return [token for word in words for token in word.tokens if token < vocabulary.end_of_text]


def time_words(
    segments: Sequence[DecodedSegment],
    logprobs: Sequence[float],
    starts: Sequence[float],
    stretches: Sequence[tuple[float, float]],
    vocabulary: Vocabulary,
) -> None:
    """Gives each word its timing. `logprobs`: of the segments' tokens. `starts`: of their `spoken_tokens` and of
    the end of text. `stretches`: where there is speech, with no pause inside."""
    spans = pairwise(starts)
    scores = iter(logprobs)
    for segment in segments:
        for _ in segment.opening:
            next(scores)
        for word in segment.words:
            timed = []
            for token, logprob in zip(word.tokens, scores, strict=False):
                if token < vocabulary.end_of_text:
                    start, end = next(spans)
                    timed.append(_TimedToken(token, logprob, start, end))
            if timed:
                word.timing = _word_timing(timed, stretches, vocabulary)
        for _ in segment.closing:
            next(scores)


def _word_timing(tokens: list[_TimedToken], stretches: Sequence[tuple[float, float]], vocabulary: Vocabulary) -> Timing:
    # Punctuation takes up the pause after a word, and says nothing of how sure the word is.
    voiced = [timed for timed in tokens if _is_voiced(vocabulary.decode([timed.token]))]
    voiced = voiced or tokens
    start, end = _within_one_stretch(voiced[0].start, voiced[-1].end, stretches)
    probabilities = np.exp([timed.logprob for timed in voiced])
    return Timing(start, end, float(probabilities.mean()))


def _is_voiced(text: str) -> bool:
    return any(is_spoken(character) or character == "\ufffd" for character in text)


def _within_one_stretch(start: float, end: float, stretches: Sequence[tuple[float, float]]) -> tuple[float, float]:
    if not stretches:
        return start, end

    def overlap(stretch: tuple[float, float]) -> float:
        return min(stretch[1], end) - max(stretch[0], start)

    speech_start, speech_end = max(stretches, key=overlap)
    low = speech_start - _MARGIN_SECONDS
    high = speech_end + _MARGIN_SECONDS
    return min(max(start, low), high), min(max(end, low), high)
