"""A draft's output layer, for a quarter of the reading: every logit from 2-bit weights, and the best again in full.

On whisper-tiny, the full layer's choice is the sketch's first for 86% of tokens, and among its first 32 for 99.8%.
"""

import math

import numpy as np

from whisper_spec.backends.kernels.binding import PANEL, Floats, Kernels, Linear, tiled, untiled
from whisper_spec.checkpoints.packed_store import Prepared

_MAX_CANDIDATES = 32  # for each position
_MARGIN = 4.0  # below the best logit; several times the sketch's error
_N_SPECIAL = 1632  # Whisper's timestamps and controls come last, and are too alike for a sketch
_PANELS_AT_ONCE = 64


def prepare_sketch(layer: Linear) -> Prepared:
    """What all tokens have in common, and the layer norm's gain and shift, are taken out before rounding."""
    packed, (scales, _, biases), norm = layer.arrays
    assert norm is not None
    gain, shift = norm
    parts = [slice(first, first + _PANELS_AT_ONCE) for first in range(0, len(packed), _PANELS_AT_ONCE)]

    def weights_of(panels: slice) -> Floats:
        return untiled(packed[panels]) * scales.reshape(-1, PANEL)[panels].reshape(-1, 1)

    common = np.sum([weights_of(panels).sum(axis=0) for panels in parts], axis=0) / layer.outputs
    all_bits, all_columns = [], []
    for panels in parts:
        own = weights_of(panels) - common
        scaled = own * gain
        steps = scaled.std(axis=1).clip(1e-30)
        levels = np.floor(scaled / steps[:, None]).clip(-2, 1).astype(np.int8) + 2
        all_bits.append(_four_to_a_byte(tiled(levels)))
        # A normed row sums to zero, so it makes no difference that the levels are not centred.
        all_columns.append(np.stack([steps, levels.sum(axis=1), own @ shift]))
    columns = np.concatenate(all_columns, axis=1).astype(np.float32)
    columns[2] += biases
    return {"sketch": {"bits": np.concatenate(all_bits), "columns": columns, "common": common.astype(np.float32)}}


class SketchedOutput:
    def __init__(self, kernels: Kernels, layer: Linear, prepared: Prepared) -> None:
        arrays, norm = prepared["sketch"], layer.arrays[2]
        assert norm is not None
        plain_norm = np.stack([np.ones_like(norm[0]), np.zeros_like(norm[1])])
        self._kernels = kernels
        self._layer = layer
        self._sketch = Linear((arrays["bits"], arrays["columns"]), layer.outputs, plain_norm)
        common_gain = arrays["common"] * norm[0]
        self._common_gain = common_gain - common_gain.mean()  # which spares centring the states
        self._common_shift = float(arrays["common"] @ norm[1])
        self._n_text = max(layer.outputs - _N_SPECIAL, 1)
        self._is_special_panel = np.arange(len(arrays["bits"])) >= self._n_text // PANEL

    def __call__(self, states: Floats) -> Floats:
        """states: (positions, width). Returns (positions, vocab)."""
        logits = self._kernels.linear(states, self._sketch)
        is_wanted = self._is_special_panel.copy()
        for state, own in zip(states, logits, strict=True):
            own += self._common_logit(state)
            is_wanted[_candidates(own[: self._n_text]) // PANEL] = True
        self._kernels.linear_panels(states, self._layer, np.flatnonzero(is_wanted), logits)
        return logits

    def _common_logit(self, state: Floats) -> float:
        mean = float(state.sum()) / len(state)
        variance = float(state @ state) / len(state) - mean**2
        return float(state @ self._common_gain) / math.sqrt(max(variance, 0) + 1e-5) + self._common_shift


def _candidates(logits: Floats) -> np.ndarray:
    tokens = np.flatnonzero(logits > logits.max() - _MARGIN)
    if len(tokens) <= _MAX_CANDIDATES:
        return tokens
    return tokens[np.argpartition(logits[tokens], -_MAX_CANDIDATES)[-_MAX_CANDIDATES:]]


def _four_to_a_byte(levels: np.ndarray) -> np.ndarray:
    """Each quarter of a panel takes two bits of every byte."""
    quarters = levels.view(np.uint8).reshape(len(levels), 4, -1)
    return (quarters[:, 0] | quarters[:, 1] << 2 | quarters[:, 2] << 4 | quarters[:, 3] << 6).view(np.int8)
