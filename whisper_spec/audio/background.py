"""Music and other steady sound behind a voice: where there is some, and the signal without it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from whisper_spec.audio.features import Samples

HOP = 512
_TAPER = np.sqrt(np.hanning(2 * HOP + 1)[:-1]).astype(np.float32)  # its square sums to one at this hop
_SUSTAIN_REACH = 8  # hops either side. A note holds its pitch for that half second, and a voice does not.
_GAP_REACH = 24  # hops either side. Speech alone falls quiet at some point of that second and a half.
_GAP_DEPTH = 0.12  # of the loudest level nearby: 18 dB down


def _neighbours(values: Samples, reach: int) -> Samples:
    """values: (hops, ...). Returns (hops, ..., 2 * reach + 1)."""
    padding = [(reach, reach)] + [(0, 0)] * (values.ndim - 1)
    return sliding_window_view(np.pad(values, padding, mode="symmetric"), 2 * reach + 1, axis=0)


def has_background(frames: Samples) -> NDArray[np.bool_]:
    """Which frames lie in sound that never falls quiet. frames: (n, HOP)."""
    levels = _neighbours(frames.std(axis=1), _GAP_REACH)
    return levels.min(axis=1) > _GAP_DEPTH * levels.max(axis=1)


def without_sustained_sound(frames: Samples) -> Samples:
    """Takes from each frequency its median over time, which is what notes and hum put there. frames: (n, HOP)."""
    padded = np.pad(frames.ravel(), HOP, mode="symmetric")
    spectra = np.fft.rfft(sliding_window_view(padded, 2 * HOP)[::HOP] * _TAPER)
    magnitudes = np.abs(spectra)
    sustained = np.sort(_neighbours(magnitudes, _SUSTAIN_REACH), axis=2)[..., _SUSTAIN_REACH]
    kept_share = (magnitudes - sustained).clip(0) / (magnitudes + 1e-12)
    halves = np.fft.irfft(spectra * kept_share) * _TAPER
    return (halves[:-1, HOP:] + halves[1:, :HOP]).astype(np.float32)
