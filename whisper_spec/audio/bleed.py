"""With a microphone each, every voice also reaches the others' channels. A channel is muted while it has only that."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whisper_spec.audio.features import Samples
from whisper_spec.audio.speech import FRAME, Flags

_CONTEXT_FRAMES = 32  # of each neighbouring block
_SPAN_FRAMES = 7  # on either side of a frame, so that about half a second is judged at once
_ECHO_FRAMES = 6
_ECHO_DECAY = 0.5  # of the power, in a frame: a room whose echo takes 0.6 s to die
_BANDS = slice(4, 128)  # 125 Hz to 4 kHz
_CLEARLY_WEAKER = 0.25  # of the other channel's power: 6 dB down
_COLOURING = 2.0  # a room may pass a frequency this much more strongly than the rest
_NOISE_MARGIN = 20.0  # times a frequency's lowest fifth, which noise alone seldom passes
_MAX_OWN_SHARE = 0.3  # of a channel's sound, that a copy of the other does not account for
_GUARD_FRAMES = 3  # kept on either side of a channel's own sound


def without_bleed(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """blocks: (channels, samples), each but the last a whole number of frames."""
    n_context = _CONTEXT_FRAMES * FRAME
    before = nothing = np.zeros((0, 0), np.float32)
    for block, after in pairwise(chain(blocks, [nothing])):
        n_channels = len(block)
        if n_channels > 1:
            lead = before[:, -n_context:] if len(before) == n_channels else block[:, :0]
            tail = after[:, :n_context] if len(after) == n_channels else block[:, :0]
            gains = _gains(np.concatenate([lead, block, tail], axis=1))
            yield block * gains[:, lead.shape[1] :][:, : block.shape[1]]
        else:
            yield block
        before = block


def _gains(sound: Samples) -> Samples:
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
        padded = np.pad(is_weaker & is_copy, _GUARD_FRAMES, "edge")
        is_bleed = sliding_window_view(padded, 2 * _GUARD_FRAMES + 1).min(axis=1)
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
    padding = [(0, 0)] * (values.ndim - 1) + [(_SPAN_FRAMES, _SPAN_FRAMES)]
    return sliding_window_view(np.pad(values, padding), 2 * _SPAN_FRAMES + 1, axis=-1).sum(axis=-1)
