"""Word times, from where the decoder's alignment heads look as it reads the text."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice, pairwise
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.backends.interface import CachedDecoder
from whisper_spec.families.whisper.segments import Words
from whisper_spec.families.whisper.traits import Traits
from whisper_spec.families.whisper.vocabulary import SECONDS_PER_TIMESTAMP, Vocabulary
from whisper_spec.languages import is_spoken
from whisper_spec.transcript.boundaries import offsets
from whisper_spec.transcript.decoded import DecodedSegment, Timing
from whisper_spec.window import Window

Matrix = NDArray[np.float32]

_MEDIAN_WIDTH = 7
_LONG_TOKEN_FRAMES = 30  # 0.6 s
_ONSET_FRAMES = 12  # of a token, before the frame at which it looks most
_PAUSE_SECONDS = 0.45
_MARGIN_SECONDS = 0.1  # a word may reach this far into a pause


def spread_words(
    segments: Sequence[DecodedSegment], logprobs: Sequence[float], audio: Excerpt, vocabulary: Vocabulary
) -> None:
    """Gives each word its probability, and a rough time at no cost: its share of its segment's speech.
    `logprobs`: of the segments' tokens."""
    scores = iter(np.exp(logprobs).tolist())
    speech_spans = audio.speech_spans
    for segment in segments:
        spans = [span for span in np.clip(speech_spans, segment.start, segment.end).tolist() if span[0] < span[1]]
        edges = np.ravel(spans or [(segment.start, segment.end)])
        spoken_by_edge = np.cumsum(np.diff(edges, prepend=edges[0]) * (np.arange(len(edges)) % 2))
        written = np.array(offsets(word.text for word in segment.words))
        times = np.interp(written / max(written[-1], 1) * spoken_by_edge[-1], spoken_by_edge, edges).tolist()

        list(islice(scores, len(segment.opening)))
        for word, (start, end) in zip(segment.words, pairwise(times), strict=True):
            own = list(islice(scores, len(word.tokens)))
            word.timing = Timing(start, end, fmean(own[place] for place in _voiced(word.tokens, vocabulary)))
        list(islice(scores, len(segment.closing)))


def align_words(words: Words, window: Window, traits: Traits, decoder: CachedDecoder, index: int) -> None:
    """Row `index` still holds the window. The target reads only the text, so no draft or prompt affects the times."""
    vocabulary, audio = traits.vocabulary, window.audio
    tokens_by_word = [vocabulary.text_tokens(word.tokens) for word in words]
    heads = alignment_heads(traits.generation, traits.shape.decoder_layers, traits.shape.decoder_attention_heads)
    prompt = vocabulary.prompt(str(window.language), window.options.task, timestamps=False)
    attention = decoder.cross_attention(index, [*prompt, *chain(*tokens_by_word)], heads)

    # A position predicts the token after it, so the prompt's last stands for the first of the text.
    n_frames = math.ceil(audio.heard_seconds / SECONDS_PER_TIMESTAMP)
    spans = token_spans(head[len(prompt) - 1 :, :n_frames] for head in attention)
    remaining = iter(np.maximum(audio.heard_start_seconds + spans, audio.start_seconds).tolist())
    stretches = audio.stretches(_PAUSE_SECONDS)
    for word, tokens in zip(words, tokens_by_word, strict=True):
        assert word.timing
        own = list(islice(remaining, len(tokens)))
        voiced = _voiced(tokens, vocabulary)
        first, last = own[voiced[0]], own[voiced[-1]]
        start, end = _within_one_stretch(first[0], last[1], stretches)
        if word.is_number:  # which may be dictated with pauses
            start, _ = _within_one_stretch(first[0], first[1], stretches)
            _, end = _within_one_stretch(last[0], last[1], stretches)
        word.timing = Timing(start, end, word.timing.probability)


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


def token_spans(attention: Iterable[Matrix]) -> NDArray[np.float64]:
    """The start and end of each token but the last, in seconds: (tokens - 1, 2).
    attention: for each head, (tokens, frames), the probabilities with which it predicted each token."""
    total: Any = 0
    fit: Any = 0
    for head in attention:
        total = total + head
        fit = fit + median_filter(_standardised(head))
    spans = []
    for looks, (start, end) in zip(total, pairwise(first_frames(-fit)), strict=False):
        # The path has to cross pauses and skipped speech too, and may give them to the token that follows.
        if end - start > _LONG_TOKEN_FRAMES:
            start += max(int(looks[start:end].argmax()) - _ONSET_FRAMES, 0)
        spans.append((start, end))
    return np.reshape(spans, (-1, 2)) * SECONDS_PER_TIMESTAMP


def _voiced(tokens: list[int], vocabulary: Vocabulary) -> list[int]:
    """Their places in a word. Punctuation takes up the pause after it, and says nothing of how sure the word is."""
    places = [place for place, token in enumerate(tokens) if _is_voiced(vocabulary.decode([token]))]
    return places or list(range(len(tokens)))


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
