"""Several channels as one, or each without the others' bleed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, pairwise, permutations, tee
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whisper_spec.audio.features import Samples
from whisper_spec.audio.speech import FRAME, Flags, SpeechDetector, neighbours

BLOCK = 125 * FRAME  # 4 s
NO_CHANNEL = -1
_CONTEXT_FRAMES = 32  # of each neighbouring block: a word at a block's very end is recognised only after it
_EDGE_FRAMES = 8
_HARMLESS_NOISE = 0.02  # of the speech: 34 dB down
_SILENT_POWER = 1e-8  # of the loudest channel's
_ALIKE = 0.98  # a correlation at which two channels are one signal
_OPPOSED = -0.3
_MIN_SPEECH_FRAMES = 5
_SAME_SPEECH_SHARE = 0.8
_NOISIER = 4.0  # 12 dB
_SPEECH_THRESHOLD = 0.5
_ONE_CHANNELS_SHARE = 0.75  # of the downmix, which leaves room for bleed that is 10 dB down
_LIVE_DECAY = 0.97  # a frame, so about the last second counts

# For telling bleed from a channel's own sound.
_SPAN_FRAMES = 7  # on either side of a frame, so that about half a second is judged at once
_ECHO_FRAMES = 6
_ECHO_DECAY = 0.5  # of the power, in a frame: a room whose echo takes 0.6 s to die
_BANDS = slice(4, 128)  # 125 Hz to 4 kHz
_CLEARLY_WEAKER = 0.25  # of the other channel's power: 6 dB down
_COLOURING = 2.0  # a room may pass a frequency this much more strongly than the rest
_NOISE_MARGIN = 20.0  # times a frequency's lowest fifth, which noise alone seldom passes
_MAX_OWN_SHARE = 0.3  # of a channel's sound, that a copy of the other does not account for
_GUARD_FRAMES = 3  # kept on either side of a channel's own sound

# For telling whether all channels carry one sound.
_MAX_OWN_POWER = 0.01  # of an average block's, that any one block may have apart from the common sound
_MIN_COPY_GAIN = 0.2  # 14 dB down; a weaker channel is that of someone who says nothing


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


def located_downmix(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """Yields (2, samples): the downmix, and the channel that nearly all of each sample is from, or NO_CHANNEL."""
    for_mixing, originals = tee(even_blocks(blocks, BLOCK))
    for mixed, block in zip(downmix(for_mixing), originals, strict=True):
        channels = np.full(len(mixed), NO_CHANNEL, np.float32)
        if len(block) > 1:
            # A channel's part is its product with the downmix, so music or hiss that was left out has none.
            products = np.diff(block, prepend=block[:, :1]) * np.diff(mixed, prepend=mixed[:1])
            by_frame = np.add.reduceat(products, np.arange(0, len(mixed), FRAME), axis=1)
            parts = np.abs(neighbours(by_frame, _GUARD_FRAMES, "constant", axis=-1).sum(axis=-1))
            is_clear = parts.max(axis=0) > _ONE_CHANNELS_SHARE * parts.sum(axis=0)
            channels[:] = np.where(is_clear, parts.argmax(axis=0), NO_CHANNEL).repeat(FRAME)[: len(mixed)]
        yield np.stack([mixed, channels])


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
    return neighbours(speech, _EDGE_FRAMES, "constant").max(axis=1)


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


def without_bleed(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """With a microphone each, every voice also reaches the others' channels. A channel is muted while it has only
    that. blocks: (channels, samples), each but the last a whole number of frames."""
    n_context = _CONTEXT_FRAMES * FRAME
    before = nothing = np.zeros((0, 0), np.float32)
    for block, after in pairwise(chain(blocks, [nothing])):
        n_channels = len(block)
        if n_channels > 1:
            lead = before[:, -n_context:] if len(before) == n_channels else block[:, :0]
            tail = after[:, :n_context] if len(after) == n_channels else block[:, :0]
            gains = _bleed_gains(np.concatenate([lead, block, tail], axis=1))
            yield block * gains[:, lead.shape[1] :][:, : block.shape[1]]
        else:
            yield block
        before = block


def _bleed_gains(sound: Samples) -> Samples:
    """Returns (channels, samples). A gain takes a frame to change, against a click."""
    powers = _powers(sound)
    levels = _over_span(powers.sum(axis=2))
    echoing = _with_echo(powers)
    middles = np.arange(powers.shape[1]) * FRAME
    gains = np.ones_like(sound)
    for channel, power in enumerate(powers):
        others = np.arange(len(sound)) != channel
        # Against the loudest and not the sum, or every microphone of an array would be weaker than the rest.
        is_weaker = levels[channel] < _CLEARLY_WEAKER * levels[others].max(axis=0)
        is_copy = _is_copy(power, levels[channel], echoing[others].sum(axis=0), levels[others].sum(axis=0))
        is_bleed = neighbours(is_weaker & is_copy, _GUARD_FRAMES, "edge").min(axis=1)
        if is_bleed.any():
            gains[channel] = np.interp(np.arange(sound.shape[1]), middles, ~is_bleed)
    return gains


def _is_copy(power: np.ndarray, level: np.ndarray, others_power: np.ndarray, others_level: np.ndarray) -> Flags:
    """A quiet talker is weaker too, but has sound at times and frequencies at which the others have none.
    Powers are (frames, bands), and levels (frames,)."""
    share = level / others_level.clip(1e-20)
    heard = np.maximum(power - _NOISE_MARGIN * np.percentile(power, 20, axis=0), 0)
    own = np.maximum(heard - _COLOURING * share[:, None] * others_power, 0)
    return _over_span(own.sum(axis=1)) < _MAX_OWN_SHARE * _over_span(heard.sum(axis=1))


def _powers(sound: Samples) -> np.ndarray:
    """Returns (channels, frames, bands)."""
    padded = np.pad(sound, ((0, 0), (FRAME // 2, FRAME)))
    frames = sliding_window_view(padded, FRAME, axis=1)[:, ::FRAME]
    return np.abs(np.fft.rfft(frames * np.hanning(FRAME))[..., _BANDS]) ** 2


def _with_echo(powers: np.ndarray) -> np.ndarray:
    """The most that each frame could still leave in another microphone, a frame early to a few frames late."""
    padded = np.pad(powers, ((0, 0), (_ECHO_FRAMES, 1), (0, 0)))
    weights = np.append(_ECHO_DECAY ** np.arange(_ECHO_FRAMES, -1, -1), _ECHO_DECAY)
    return (sliding_window_view(padded, len(weights), axis=1) * weights).max(axis=3)


def _over_span(values: np.ndarray) -> np.ndarray:
    """Sums along the last axis, which is the frames'."""
    return neighbours(values, _SPAN_FRAMES, "constant", axis=-1).sum(axis=-1)


class ChannelWatch:
    """Whether the channels tell speakers apart, or all carry one sound. It compares how their levels rise and fall,
    which a copy keeps whatever its gain, phase or slight delay."""

    def __init__(self) -> None:
        self._only_channel: int | None = 0
        self._unjudged: list[np.ndarray] = []  # for each block, the products of its frames' levels
        self._total = np.zeros((1, 1))  # of all those judged: (channels, channels)
        self._n_judged = 0

    def watched(self, blocks: Iterable[Samples]) -> Iterator[Samples]:
        """blocks: (channels, samples)."""
        for block in blocks:
            if len(block) > 1 and self._only_channel is not None:
                frames = block[:, : block.shape[1] // FRAME * FRAME].reshape(len(block), -1, FRAME)
                levels = frames.std(axis=2, dtype=np.float64)
                self._unjudged.append(levels @ levels.T)
            yield block

    def only_channel(self) -> int | None:
        """The loudest channel, while there is no other or all are copies of it. None for good once they have differed.
        Ask only after some speech, beside which the channels' own hiss counts for nothing."""
        if self._unjudged:
            self._only_channel = self._judge()
        return self._only_channel

    def _judge(self) -> int | None:
        size = max(map(len, [self._total, *self._unjudged]))
        earlier, *new = (np.pad(each, (0, size - len(each))) for each in [self._total, *self._unjudged])
        products = np.stack(new)
        self._total = earlier + products.sum(axis=0)
        self._n_judged += len(products)
        self._unjudged = []

        _, directions = np.linalg.eigh(self._total)
        gains = np.abs(directions[:, -1])
        own_powers = products.trace(axis1=1, axis2=2) - gains @ products @ gains
        has_copy = np.sort(gains)[-2] > _MIN_COPY_GAIN * gains.max()
        if has_copy and own_powers.max() < _MAX_OWN_POWER * self._total.trace() / self._n_judged:
            return int(gains.argmax())
        return None
