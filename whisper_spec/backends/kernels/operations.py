"""The network's operations on the C kernels."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from whisper_spec.backends.kernels.binding import Floats, Kernels, Linear, PackedMemory
from whisper_spec.backends.kernels.packing import PackedLinear, pack_linear
from whisper_spec.backends.network.operations import LinearWeights
from whisper_spec.cache.rows import Slots
from whisper_spec.cache.timeline import Placement


class _Plan(NamedTuple):
    placement: Placement
    spans: NDArray[np.int64]


class KernelOperations:
    precision = "int8"
    device = torch.device("cpu")
    dtype = torch.float32

    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels
        self.linear = kernels.linear
        self.pick = kernels.pick

    def array(self, data: Tensor | np.ndarray) -> np.ndarray:
        return np.asarray(data)

    def tensor(self, array: Floats) -> Tensor:
        return torch.from_numpy(array)

    def prepare_linear(self, weights: LinearWeights) -> dict[str, Tensor]:
        prepared = pack_linear(weights.weight, weights.bias)._asdict() | {"outputs": torch.tensor(len(weights.weight))}
        return prepared if weights.norm is None else prepared | {"norm": weights.norm.float()}

    def prepare_table(self, table: Tensor) -> Tensor:
        return table.to(torch.float16, copy=True)  # as Whisper was trained

    def load_linear(self, prepared: Mapping[str, Tensor]) -> Linear:
        packed = PackedLinear(prepared["weights"], prepared["columns"])
        return Linear(packed, int(prepared["outputs"]), prepared.get("norm"))

    def new_memory(self, n_rows: int, heads: int, head_dim: int, max_frames: int) -> PackedMemory:
        return PackedMemory(n_rows, heads, head_dim, max_frames)

    def write_memory(self, keys_values: Floats, memory: PackedMemory, row: int) -> None:
        self._kernels.pack(keys_values, memory, row)

    def clear_row(self, layers: Sequence[Slots], row: int) -> None:
        """The kernels never read a masked slot."""

    def attend_frames(self, qkv: Floats, heads: int, frames: int) -> Floats:
        starts, width = range(0, len(qkv), frames), qkv.shape[1] // 3
        memory = PackedMemory(len(starts), heads, width // heads, frames)
        for row, start in enumerate(starts):
            self._kernels.pack(qkv[start : start + frames, width:], memory, row)
        spans = np.array([(row, frames, start, frames) for row, start in enumerate(starts)], np.int64)
        return self._kernels.attend(qkv[:, :width], memory, spans)

    def plan(self, placement: Placement, frames: Mapping[int, int]) -> _Plan:
        spans, first = [], 0
        for row, count in placement.counts.items():
            spans.append((row, frames[row], first, count))
            first += count
        return _Plan(placement, np.array(spans, np.int64))

    def attend_self(self, qkv: Floats, layer: Slots, plan: _Plan) -> Floats:
        at = plan.placement
        return self._kernels.self_attend(qkv, *layer.arrays, at.rows, at.slots, at.visible)

    def attend_memory(self, queries: Floats, memory: PackedMemory, plan: _Plan) -> Floats:
        return self._kernels.attend(queries, memory, plan.spans)

    def scores(self, queries: Tensor, memory: PackedMemory, row: int, head: int, frames: int) -> Tensor:
        """Integers in float64 multiply exactly, so no bit depends on how the library splits the product."""
        keys, key_step = memory.keys(row, head, frames, queries.shape[1])
        step = queries.abs().amax(1, keepdim=True).clamp(min=1e-30) / 32767
        return ((queries / step).round().double() @ keys.double().T).float() * (
            step * key_step / queries.shape[1] ** 0.5
        )
