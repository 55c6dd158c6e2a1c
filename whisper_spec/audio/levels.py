"""Bringing samples into the range from -1 to 1."""

from collections.abc import Iterable

import numpy as np

MAX_OVERSHOOT = 16.0  # mixing and lossy coding take floats past full scale, but not this far
_INTEGER_SCALES = (2.0**15, 2.0**23, 2.0**31)
_MAX_STRAY_SHARE = 0.01


def integer_full_scale(peak: float) -> float:
    """Wide types often hold 16-bit samples unscaled, so the values decide."""
    for scale in _INTEGER_SCALES:
        if peak <= scale:
            return scale
    return peak


def float_full_scale(peak: float) -> float:
    return 1.0 if peak <= MAX_OVERSHOOT else integer_full_scale(peak)


def measure_full_scale(blocks: Iterable[np.ndarray]) -> float:
    """The full scale of a float recording. A few wild values are damage: scaling by them would silence the rest."""
    scales = (1.0, *_INTEGER_SCALES)
    n_reaching = dict.fromkeys(scales, 0)
    n_sounding = 0
    peak = 0.0
    for block in blocks:
        sizes = np.abs(block)
        block_peak = float(sizes.max(initial=0))
        if not np.isfinite(block_peak):
            sizes = sizes[np.isfinite(sizes)]
            block_peak = float(sizes.max(initial=0))
        peak = max(peak, block_peak)
        n_sounding += int(np.count_nonzero(sizes > 0))
        for scale in scales:
            if block_peak >= scale:
                n_reaching[scale] += int(np.count_nonzero(sizes >= scale))

    for scale in scales:
        is_rarely_reached = n_reaching[scale] < _MAX_STRAY_SHARE * n_sounding
        if peak > MAX_OVERSHOOT * scale and is_rarely_reached:
            return scale
    return float_full_scale(peak)
