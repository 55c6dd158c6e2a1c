"""Even blocks of samples, and several channels as one."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np

from whisper_spec.audio.features import Samples
from whisper_spec.audio.speech import FRAME, Flags, SpeechDetector

BLOCK = 125 * FRAME  # 4 s
_LOOKAHEAD = 32 * FRAME  # a word that starts at a block's very end is recognised only after it
_FADE = 160  # samples between one block's weights and the next's, against a click
_SILENT_POWER = 1e-8  # of the loudest channel's
_ALIKE = 0.98  # a correlation at which two channels are one signal
_OPPOSED = -0.3
_MIN_SPEECH_FRAMES = 5
_SAME_SPEECH_SHARE = 0.8
_NOISIER = 4.0  # 12 dB
_SPEECH_THRESHOLD = 0.5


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
    before: Samples | None = None
    weights_before = np.zeros(0, np.float32)
    for block, after in _with_next(even_blocks(blocks, BLOCK)):
        if len(block) == 1:
            yield block[0]
            continue
        weights = _speech_weights(_with_context(before, block, after))
        mixed = np.einsum("c,cn->n", weights, block)
        if len(weights_before) == len(weights):
            start = block[:, :_FADE]
            fading = np.linspace(1, 0, start.shape[1], dtype=np.float32)
            mixed[:_FADE] += fading * np.einsum("c,cn->n", weights_before - weights, start)
        before, weights_before = block, weights
        yield mixed


def _with_next(blocks: Iterator[Samples]) -> Iterator[tuple[Samples, Samples | None]]:
    for block, after in pairwise(chain(blocks, [None])):
        if block is not None:
            yield block, after


def _with_context(before: Samples | None, block: Samples, after: Samples | None) -> Samples:
    """Returns (channels, frames, FRAME)."""
    parts = [block]
    if before is not None and len(before) == len(block):
        parts.insert(0, before[:, -_LOOKAHEAD:])
    if after is not None and len(after) == len(block):
        parts.append(after[:, :_LOOKAHEAD])
    joined = np.concatenate(parts, axis=1)
    padded = np.pad(joined, ((0, 0), (0, -joined.shape[1] % FRAME)), mode="edge")
    return padded.reshape(len(block), -1, FRAME)


def _speech_weights(frames: Samples) -> Samples:
    """frames: (channels, frames, FRAME). Returns (channels,)."""
    slopes = np.diff(frames, axis=2)  # in which an offset or a hum counts for nothing
    products = np.einsum("ifn,jfn->fij", slopes, slopes).astype(np.float64)
    covariance = products.mean(axis=0)
    power = covariance.diagonal()
    chosen = np.flatnonzero(power > _SILENT_POWER * power.max()).tolist() or [0]

    if len(chosen) > 1 and np.abs(_correlations(covariance, chosen)).min() < _ALIKE:
        speech = {channel: SpeechDetector(_SPEECH_THRESHOLD)(frames[channel]) for channel in chosen}
        if speaking := _speaking_channels(speech, np.sqrt(products.diagonal(axis1=1, axis2=2))):
            chosen = speaking
            covariance = _speech_covariance(products, np.any([speech[channel] for channel in chosen], axis=0))

    signs = np.where(_correlations(covariance, chosen) < _OPPOSED, -1, 1)
    weights = np.zeros(len(frames), np.float32)
    weights[chosen] = signs / len(chosen)
    return weights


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


def _speaking_channels(speech: dict[int, Flags], levels: np.ndarray) -> list[int]:
    """Those with speech, less any that only repeats a far cleaner one. levels: (frames, channels)."""
    speaking = [channel for channel, flags in speech.items() if flags.sum() >= _MIN_SPEECH_FRAMES]
    floors, peaks = np.percentile(levels, [10, 95], axis=0)
    noise_shares = (floors / peaks.clip(1e-30)).clip(0.02)  # noise 34 dB down does no harm

    def is_noisy_copy(channel: int, of: int) -> bool:
        repeats = speech[of][speech[channel]].mean() >= _SAME_SPEECH_SHARE
        return repeats and noise_shares[channel] > _NOISIER * noise_shares[of]

    return [channel for channel in speaking if not any(is_noisy_copy(channel, other) for other in speaking)]
