"""The network's operations on the C kernels. Only preparing weights needs torch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from whisper_spec.backends.interface import Array
from whisper_spec.backends.kernels.binding import Floats, Kernels, Linear, PackedMemory
from whisper_spec.backends.kernels.sketch import SketchedOutput, prepare_sketch
from whisper_spec.backends.network.operations import Heads, Keeper, LinearWeights, Padding
from whisper_spec.cache.rows import RowCache, Slots
from whisper_spec.cache.timeline import Placement

if TYPE_CHECKING:
    from torch import Tensor


class _Plan(NamedTuple):
    placement: Placement
    spans: NDArray[np.int64]


class KernelOperations:
    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels
        self.linear = kernels.linear
        self.feed_forward = kernels.feed_forward
        self.pick = kernels.pick

    def array(self, data: Array) -> np.ndarray:
        return np.asarray(data)

    def activations(self, data: Array) -> Floats:
        return np.asarray(data, np.float32)

    def numpy(self, array: Floats) -> Floats:
        return array

    def concatenate(self, arrays: Sequence[Floats]) -> Floats:
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    def prepare_linear(self, weights: LinearWeights) -> dict[str, np.ndarray]:
        from whisper_spec.backends.kernels.packing import pack_linear

        packed = pack_linear(weights.weight, weights.bias)
        prepared = {"weights": packed.weights.numpy(), "columns": packed.columns.numpy()}
        prepared["outputs"] = np.array([len(weights.weight)])
        if weights.norm is not None:
            prepared["norm"] = weights.norm.float().numpy()
        return prepared

    def prepare_table(self, table: Tensor) -> np.ndarray:
        return table.half().numpy().copy()  # Whisper was trained in float16, so nothing is lost

    def load_linear(self, prepared: Mapping[str, np.ndarray]) -> Linear:
        return Linear((prepared["weights"], prepared["columns"]), int(prepared["outputs"][0]), prepared.get("norm"))

    def rough_output(self, layer: Linear, keep: Keeper) -> Callable[[Floats], Floats]:
        return SketchedOutput(self._kernels, layer, keep(f"sketch {layer.outputs}", partial(prepare_sketch, layer)))

    def layer_norm(self, x: Floats, norm: Floats) -> Floats:
        normed = x - x.mean(axis=1, keepdims=True)
        variances = np.einsum("fw,fw->f", normed, normed) / x.shape[1]
        normed /= np.sqrt(variances + 1e-5)[:, None]
        normed *= norm[0]
        normed += norm[1]
        return normed

    def neighbourhoods(self, x: Floats, stride: int) -> Floats:
        frames, width = x.shape
        padded = np.pad(x, ((1, 1), (0, 0)))
        return as_strided(padded, (frames // stride, 3 * width), (stride * width * x.itemsize, x.itemsize))

    def new_memory(self, n_rows: int, heads: int, head_dim: int, max_keys: int, n_counted: int) -> PackedMemory:
        return PackedMemory(n_rows, heads, head_dim, max_keys - n_counted, n_counted)

    def first_rows(self, n_rows: int) -> int:
        return n_rows  # pages that are never written cost nothing

    def make_room(self, cache: RowCache, row: int) -> None:
        """Every row is there already."""

    def write_memory(self, keys_values: Floats, memory: PackedMemory, row: int, padding: Padding | None) -> None:
        if padding:
            memory.log_counts[row] = padding.log_counts
        self._kernels.pack(keys_values, memory, row, padding.keys_values if padding else None)

    def clear_row(self, layers: Sequence[Slots], row: int) -> None:
        """The kernels never read a masked slot."""

    def attend_frames(self, qkv: Floats, heads: Heads, frames: int, padding: Padding | None) -> Floats:
        starts = range(0, len(qkv), frames)
        n_counted = padding.log_counts.shape[1] if padding else 0
        n_keys = frames + n_counted if padding and padding.keys_values is not None else frames
        memory = self.new_memory(len(starts), heads.count, heads.head_dim, n_keys, n_counted)
        memory.key_starts = heads.key_starts
        memory.is_encoders = True
        for row, start in enumerate(starts):
            self.write_memory(qkv[start : start + frames, heads.key_width :], memory, row, padding)
        spans = np.array([(row, n_keys, start, frames) for row, start in enumerate(starts)], np.int64)
        return self._kernels.attend(qkv[:, : heads.key_width], memory, spans)

    def plan(self, placement: Placement, n_keys: Mapping[int, int]) -> _Plan:
        spans, first = [], 0
        for row, count in placement.counts.items():
            spans.append((row, n_keys[row], first, count))
            first += count
        return _Plan(placement, np.array(spans, np.int64))

    def attend_self(self, qkv: Floats, layer: Slots, plan: _Plan) -> Floats:
        at = plan.placement
        return self._kernels.self_attend(qkv, layer.keys, layer.values, at.rows, at.slots, at.visible)

    def attend_memory(self, queries: Floats, memory: PackedMemory, plan: _Plan) -> Floats:
        return self._kernels.attend(queries, memory, plan.spans)

    def scores(self, queries: Floats, memory: PackedMemory, row: int, head: int, n_keys: int) -> Floats:
        """Integers in float64 multiply exactly, so no bit depends on how the library splits the product."""
        panels, key_step = memory.key_panels(row, head, n_keys)
        steps = np.abs(queries).max(axis=1, keepdims=True).clip(1e-30) / 32767
        # One large product would wake BLAS's own threads, which then spin on the cores that the kernels need.
        by_panel = np.round(queries / steps).astype(np.float64) @ panels.astype(np.float64)
        products = by_panel.swapaxes(0, 1).reshape(len(queries), -1)[:, :n_keys]
        scores = products.astype(np.float32) * (steps * key_step / memory.head_dim**0.5)
        scores[:, : memory.log_counts.shape[2]] += memory.log_counts[row, head]
        return scores
