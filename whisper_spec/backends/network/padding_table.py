"""The padding after a window's sound, as a table in place of encoder work.

Whisper must attend to the padding, but the padding's states hardly depend on the speech. They are measured once, on
calibration sound. Many are alike, so each head's are merged into a few, each of which counts as many times as it
has members beyond the sound's end.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from whisper_spec.backends.network.operations import Operations, Padding

N_MERGED = 64  # with base, 128 were no nearer to the full encoder's probabilities, and 16 three times as far
FIRST_FRAME = 32  # no earlier frame is ever padding, since half a second follows the sound
_ROUNDS = 6
_LEVELS = 2**15
_NEVER = -1e4  # the log of a count of none, kept finite for float16


class PaddingTable:
    """For each attention layer of an encoder, or each cross-attention layer of a decoder."""

    n_counted = N_MERGED

    def __init__(self, stored: Mapping[str, np.ndarray], operations: Operations) -> None:
        self._operations = operations
        self._keys_values = [operations.activations(layer) for layer in stored["keys_values"]]
        n_layers, n_heads, _ = stored["groups"].shape
        self._shape = (n_layers, n_heads, N_MERGED)
        # Numbered across layers and heads, and by frame, so that one count serves them all.
        offsets = np.arange(n_layers * n_heads).reshape(n_layers, n_heads, 1) * N_MERGED
        self._groups = (stored["groups"] + offsets).transpose(2, 0, 1).astype(np.int32, order="C")

    def after(self, n_keys: int, stride: int = 1) -> list[Padding]:
        """For a window whose first frames are encoded, `stride` of them to a key, by layer."""
        groups = self._groups[n_keys * stride :].ravel()
        counts = np.bincount(groups, minlength=math.prod(self._shape)).reshape(self._shape)
        logs = np.where(counts, np.log(counts.clip(1) / stride), _NEVER)
        log_counts = self._operations.activations(logs.astype(np.float32))
        return [Padding(*layer) for layer in zip(self._keys_values, log_counts, strict=True)]


def merge(layers: Iterable[np.ndarray], n_heads: int) -> dict[str, np.ndarray]:
    """What a `PaddingTable` is loaded from. layers: for each, the keys and values by frame: (frames, 2 * width)."""
    all_merged, all_groups = [], []
    for layer in layers:
        by_head = layer.reshape(len(layer), 2, n_heads, -1)
        groups = np.stack([_group(by_head[:, 0, head]) for head in range(n_heads)])
        means = [_group_means(by_head[FIRST_FRAME:, :, head], groups[head, FIRST_FRAME:]) for head in range(n_heads)]
        all_merged.append(np.stack(means, axis=2).reshape(N_MERGED, -1))
        all_groups.append(groups)
    return {"keys_values": np.stack(all_merged).astype(np.float32), "groups": np.stack(all_groups).astype(np.uint8)}


def _group(keys: np.ndarray) -> np.ndarray:
    """k-means. keys: (frames, head_dim). Returns each frame's group. Whole numbers in float64 multiply exactly,
    so the groups do not depend on how the library splits a product."""
    points = np.round(keys.astype(np.float64) * _LEVELS / max(float(np.abs(keys).max()), 1e-30))
    centres = points[np.linspace(FIRST_FRAME, len(points) - 1, N_MERGED).astype(int)]
    for _ in range(_ROUNDS):
        groups = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        centres = np.round(_group_means(points[FIRST_FRAME:], groups[FIRST_FRAME:]))
    return groups


def _group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """values: (frames, ...). Returns (groups, ...), with zeros for a group that has no member."""
    order = np.argsort(groups, kind="stable")
    present, starts, counts = np.unique(groups[order], return_index=True, return_counts=True)
    means = np.zeros((N_MERGED, *values.shape[1:]))
    means[present] = (np.add.reduceat(values[order], starts, dtype=np.float64).T / counts).T
    return means
