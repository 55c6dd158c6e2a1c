"""Even blocks of samples, and several channels as one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, pairwise, permutations
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whisper_spec.audio.features import Samples
from whisper_spec.audio.speech import FRAME, Flags, SpeechDetector

BLOCK = 125 * FRAME  # 4 s
_CONTEXT_FRAMES = 32  # a word that starts at a block's very end is recognised only after it
_EDGE_FRAMES = 8
_HARMLESS_NOISE = 0.02  # of the speech: 34 dB down
_SILENT_POWER = 1e-8  # of the loudest channel's
_ALIKE = 0.98  # a correlation at which two channels are one signal
_OPPOSED = -0.3
_MIN_SPEECH_FRAMES = 5
_SAME_SPEECH_SHARE = 0.8
_NOISIER = 4.0  # 12 dB
_SPEECH_THRESHOLD = 0.5
_LIVE_DECAY = 0.97  # a frame, so about the last second counts


def even_blocks(blocks: Iterable[Samples], size: int) -> Iterator[Samples]:
    """Blocks of `size` samples, so that nothing later depends on how a container packs its audio.
    One is shorter at the end, and where the channel count changes. blocks: (channels, samples)."""
    held: list[Samples] = []
    count = 0
    for block in blocks:
        if count and len(block) != len(held[0]):
            yield np.concatenate(held, axis=1)
            count = 0
        held = [*held, block] if count else [block]
        count += block.shape[1]
        if count >= size:
            joined, whole = np.concatenate(held, axis=1), count - count % size
            yield from np.split(joined[:, :whole], whole // size, axis=1)
            held, count = [joined[:, whole:]], count - whole
    if count:
        yield np.concatenate(held, axis=1)


def read_mono(blocks: Iterable[Samples]) -> Samples:
    """A whole recording, mixed down: (samples,)."""
    return np.concatenate([np.zeros(0, np.float32), *downmix(blocks)])


def downmix(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """The mean of the channels that carry the speech, block by block. blocks: (channels, samples).
    Yields (samples,)."""
    before: _Analysis | None = None
    last_weights = np.zeros(0, np.float32)
    for now, after in pairwise(chain(_analysed(even_blocks(blocks, BLOCK)), [None])):
        assert now is not None
        if len(now.block) == 1:
            yield now.block[0]
            continue
        weights = _weights_in_context(before, now, after)
        if len(last_weights) != len(weights):
            last_weights = weights[:, 0]
        yield _mix(now.block, weights, last_weights)
        before, last_weights = now, weights[:, -1]


def downmix_live(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """The mean of the sounding channels, with those in opposed phase turned over. `downmix` chooses better, but reads
    seconds ahead. blocks: (channels, samples). Yields (samples,)."""
    weights = np.zeros(0, np.float32)
    for frame in even_blocks(blocks, FRAME):
        if len(frame) == 1:
            yield frame[0]
            continue
        if len(frame) != len(weights):
            covariance = np.zeros((len(frame), len(frame)))
            weights = np.full(len(frame), 1 / len(frame), np.float32)
        slopes = np.diff(frame, axis=1)
        covariance = _LIVE_DECAY * covariance + np.einsum("in,jn->ij", slopes, slopes)
        last_weights = weights
        if slopes.any():
            weights = _live_weights(covariance, last_weights)
        yield _mix(frame, weights[:, None], last_weights)


def _live_weights(covariance: np.ndarray, last_weights: Samples) -> Samples:
    """A channel keeps its sign until it is plainly opposed to the loudest. Returns (channels,)."""
    power = covariance.diagonal()
    chosen = sorted(_sounding_channels(covariance), key=lambda channel: -power[channel])
    signs = np.where(last_weights[chosen] < 0, -1, 1)
    is_opposed = signs[0] * signs * _correlations(covariance, chosen) < _OPPOSED
    weights = np.zeros_like(last_weights)
    weights[chosen] = np.where(is_opposed, -signs, signs) / len(chosen)
    return weights


class _Analysis(NamedTuple):
    block: Samples  # (channels, samples)
    products: np.ndarray  # (frames, channels, channels), of slopes, in which an offset or a hum counts for nothing
    speech: Flags  # (frames, channels); all False where the channels are one signal, and need no choosing


def _analysed(blocks: Iterable[Samples]) -> Iterator[_Analysis]:
    # Each channel keeps one detector for the whole stream, because a new detector takes music for speech at first.
    detectors: dict[int, SpeechDetector] = defaultdict(partial(SpeechDetector, _SPEECH_THRESHOLD))
    for block in blocks:
        if len(block) == 1:
            yield _Analysis(block, np.zeros((0, 1, 1)), np.zeros((0, 1), np.bool_))
            continue
        frames = np.pad(block, ((0, 0), (0, -block.shape[1] % FRAME)), mode="edge").reshape(len(block), -1, FRAME)
        slopes = np.diff(frames, axis=2)
        products = np.einsum("ifn,jfn->fij", slopes, slopes).astype(np.float64)
        covariance = products.mean(axis=0)
        sounding = _sounding_channels(covariance)
        speech = np.zeros(products.shape[:2], np.bool_)
        is_one_signal = len(sounding) == len(block) and np.abs(_correlations(covariance, sounding)).min() >= _ALIKE
        for channel in [] if is_one_signal else sounding:
            speech[:, channel] = detectors[channel](frames[channel]).speech
        yield _Analysis(block, products, speech)


def _weights_in_context(before: _Analysis | None, now: _Analysis, after: _Analysis | None) -> Samples:
    """Returns (channels, frames)."""
    parts = [(now, slice(None))]
    n_before = 0
    if before and len(before.block) == len(now.block):
        parts.insert(0, (before, slice(-_CONTEXT_FRAMES, None)))
        n_before = len(before.speech[-_CONTEXT_FRAMES:])
    if after and len(after.block) == len(now.block):
        parts.append((after, slice(_CONTEXT_FRAMES)))
    products = np.concatenate([part.products[frames] for part, frames in parts])
    speech = np.concatenate([part.speech[frames] for part, frames in parts])
    return _weights(products, speech)[:, n_before : n_before + len(now.speech)]


def _weights(products: np.ndarray, speech: Flags) -> Samples:
    """Returns (channels, frames)."""
    levels = np.sqrt(products.diagonal(axis1=1, axis2=2))
    covariance = products.mean(axis=0)
    chosen = _sounding_channels(covariance)
    if speaking := _speaking_channels(speech, levels):
        chosen = speaking
        covariance = _speech_covariance(products, speech[:, chosen].max(axis=1))

    signs = np.where(_correlations(covariance, chosen) < _OPPOSED, -1, 1)
    weights = np.zeros(speech.shape[::-1], np.float32)
    weights[chosen] = signs[:, None] / len(chosen)
    for listener, speaker in permutations(speaking, 2):
        noise = np.percentile(levels[:, listener], 10)
        if noise > _HARMLESS_NOISE * np.median(levels[speech[:, speaker], speaker]):
            weights[listener, _widened(speech[:, speaker]) & ~_widened(speech[:, listener])] = 0
    return weights


def _widened(speech: Flags) -> Flags:
    """Extends speech by a few frames on each side, for the soft edges that the VAD misses."""
    return sliding_window_view(np.pad(speech, _EDGE_FRAMES), 2 * _EDGE_FRAMES + 1).max(axis=1)


def _mix(block: Samples, weights: Samples, last_weights: Samples) -> Samples:
    """weights: (channels, frames). Over each frame they move from the last frame's, against a click."""
    earlier = np.concatenate([last_weights[:, None], weights[:, :-1]], axis=1)
    if (earlier == weights[:, :1]).all() and (weights == earlier).all():
        return np.einsum("c,cn->n", weights[:, 0], block)
    fade = np.linspace(0, 1, FRAME, dtype=np.float32)
    by_sample = earlier[..., None] + (weights - earlier)[..., None] * fade
    return np.einsum("cn,cn->n", by_sample.reshape(len(block), -1)[:, : block.shape[1]], block)


def _sounding_channels(covariance: np.ndarray) -> list[int]:
    power = covariance.diagonal()
    return np.flatnonzero(power > _SILENT_POWER * power.max()).tolist() or [0]


def _correlations(covariance: np.ndarray, channels: list[int]) -> np.ndarray:
    """Of each of the channels with the first, which is the one never turned over, so that blocks agree."""
    power = covariance.diagonal()[channels].clip(1e-30)
    return covariance[channels[0], channels] / np.sqrt(power * power[0])


def _speech_covariance(products: np.ndarray, speech: Flags) -> np.ndarray:
    """What the speech adds: a noise that the channels share must not decide the voice's phase.
    products: (frames, channels, channels)."""
    during = products[speech].mean(axis=0)
    if (~speech).sum() < _MIN_SPEECH_FRAMES:
        return during
    added = during - np.median(products[~speech], axis=0)
    return added if np.trace(added) > 0.1 * np.trace(during) else during


def _speaking_channels(speech: Flags, levels: np.ndarray) -> list[int]:
    """Those with speech, less any that only repeats a far cleaner one. Both are (frames, channels)."""
    speaking = np.flatnonzero(speech.sum(axis=0) >= _MIN_SPEECH_FRAMES).tolist()
    floors, peaks = np.percentile(levels, [10, 95], axis=0)
    noise_shares = (floors / peaks.clip(1e-30)).clip(_HARMLESS_NOISE)

    def is_noisy_copy(channel: int, of: int) -> bool:
        repeats = speech[speech[:, channel], of].mean() >= _SAME_SPEECH_SHARE
        return repeats and noise_shares[channel] > _NOISIER * noise_shares[of]

    return [channel for channel in speaking if not any(is_noisy_copy(channel, other) for other in speaking)]
