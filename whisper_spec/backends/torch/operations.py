"""The network's operations in torch, on any device."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from whisper_spec.backends.kernels import twins
from whisper_spec.backends.network.operations import Heads, Keeper, LinearWeights, Padding
from whisper_spec.cache.rows import RowCache, Slots, zeroed_buffer
from whisper_spec.cache.timeline import Placement


class _Memory(NamedTuple):
    keys_values: Tensor  # (rows, 2, heads, keys, head_dim)
    biases: Tensor | None  # (rows, heads, 1, keys): the log of how many frames each key stands for


class _Plan(NamedTuple):
    """Attention runs on a grid of (rows, steps) over a range of the cache's rows, so that no key is copied."""

    row_range: slice
    rows: Tensor  # (tokens,)
    slots: Tensor  # (tokens,)
    visible_slots: Tensor  # (rows, 1, steps, width)
    token_at: Tensor | None = None  # (rows, steps), where the tokens do not fill the grid; a spare cell repeats one
    cell_of: Tensor | None = None  # (tokens,), into the flattened grid
    n_frames: int | None = None
    visible_frames: Tensor | None = None  # (rows, 1, 1, frames), where rows differ

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor | None) -> Tensor:
        """queries: (tokens, width)."""
        if self.token_at is None:
            return twins.attend(queries.unflatten(0, (len(keys), -1)), keys, values, visible).flatten(0, 1)
        return twins.attend(queries[self.token_at], keys, values, visible).flatten(0, 1)[self.cell_of]


def full_plan(first_row: int, slots: Tensor, visible: Tensor, dtype: torch.dtype) -> _Plan:
    """For tokens that fill the grid and see all frames. slots: (rows, steps), visible: (rows, steps, width)."""
    row_range = slice(first_row, first_row + len(slots))
    rows = torch.arange(row_range.start, row_range.stop, device=slots.device)[:, None].expand_as(slots)
    additive = torch.where(visible, 0.0, -torch.inf).to(dtype)  # or every layer would convert it
    return _Plan(row_range, rows.flatten(), slots.flatten(), additive[:, None])


def _with_rows(buffer: Tensor, n_rows: int) -> Tensor:
    larger = zeroed_buffer((n_rows, *buffer.shape[1:]), buffer.dtype, buffer.device)
    larger[: len(buffer)] = buffer
    return larger


class TorchOperations:
    def __init__(self, precision: str, device: torch.device) -> None:
        self.precision = precision
        self.device = device
        self.dtype: torch.dtype = getattr(torch, precision)
        self.pick = twins.pick

    def array(self, data: Tensor | np.ndarray) -> Tensor:
        return torch.as_tensor(data, device=self.device)

    def activations(self, data: Tensor | np.ndarray) -> Tensor:
        return torch.as_tensor(data, dtype=self.dtype, device=self.device)

    def numpy(self, array: Tensor) -> np.ndarray:
        return array.float().cpu().numpy()

    def concatenate(self, arrays: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(arrays))

    def prepare_linear(self, weights: LinearWeights) -> dict[str, Tensor]:
        return {name: self.prepare_table(tensor) for name, tensor in vars(weights).items() if tensor is not None}

    def prepare_table(self, table: Tensor) -> Tensor:
        return table.to(self.device, self.dtype)

    def load_linear(self, prepared: Mapping[str, Tensor]) -> LinearWeights:
        return LinearWeights(**prepared)

    def linear(self, x: Tensor, layer: LinearWeights, gelu: bool = False, residual: Tensor | None = None) -> Tensor:
        if layer.norm is not None:
            x = F.layer_norm(x, x.shape[1:], layer.norm[0], layer.norm[1])
        y = F.linear(x, layer.weight, layer.bias)
        y = F.gelu(y) if gelu else y
        return y if residual is None else y.add_(residual)

    def feed_forward(self, x: Tensor, widen: LinearWeights, narrow: LinearWeights) -> Tensor:
        return self.linear(self.linear(x, widen, gelu=True), narrow, residual=x)

    def rough_output(self, layer: LinearWeights, keep: Keeper) -> Callable[[Tensor], Tensor]:
        return partial(self.linear, layer=layer)

    def layer_norm(self, x: Tensor, norm: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[1:], norm[0], norm[1])

    def neighbourhoods(self, x: Tensor, stride: int) -> Tensor:
        frames, width = x.shape
        return F.pad(x, (0, 0, 1, 1)).as_strided((frames // stride, 3 * width), (stride * width, 1))

    def new_memory(self, n_rows: int, heads: int, head_dim: int, max_keys: int, n_counted: int) -> _Memory:
        keys_values = zeroed_buffer((n_rows, 2, heads, max_keys, head_dim), self.dtype, self.device)
        biases = zeroed_buffer((n_rows, heads, 1, max_keys), self.dtype, self.device) if n_counted else None
        return _Memory(keys_values, biases)

    def first_rows(self, n_rows: int) -> int:
        return 1  # on a GPU, a row of large-v3 takes half a gigabyte whether it is used or not

    def make_room(self, cache: RowCache, row: int) -> None:
        """A layer at a time, so that growing needs little more memory than it ends with."""
        if row < len(cache.self_layers[-1].values):
            return
        n_rows = min(1 << row.bit_length(), len(cache.lengths))
        for index, (keys_values, biases) in enumerate(cache.memories):
            more_biases = None if biases is None else _with_rows(biases, n_rows)
            cache.memories[index] = _Memory(_with_rows(keys_values, n_rows), more_biases)
        for layer in cache.self_layers:
            layer.keys = _with_rows(layer.keys, n_rows)
            layer.values = _with_rows(layer.values, n_rows)

    def write_memory(self, keys_values: Tensor, memory: _Memory, row: int, padding: Padding | None) -> None:
        if padding and memory.biases is not None:
            memory.biases[row, :, 0, : padding.log_counts.shape[1]] = padding.log_counts
        if padding and padding.keys_values is not None:
            keys_values = torch.cat([padding.keys_values, keys_values])
        by_head = keys_values.unflatten(1, (2, memory.keys_values.shape[2], -1)).permute(1, 2, 0, 3)
        memory.keys_values[row, :, :, : len(keys_values)] = by_head
        memory.keys_values[row, :, :, len(keys_values) :] = 0  # as in `clear_row`

    def clear_row(self, layers: Sequence[Slots], row: int) -> None:
        """torch's mask would not hide a NaN that an overflow left there."""
        for layer in layers:
            layer.keys[row] = 0
            layer.values[row] = 0

    def attend_frames(self, qkv: Tensor, heads: Heads, frames: int, padding: Padding | None) -> Tensor:
        width = heads.count * heads.head_dim
        windows = heads.widened(qkv).unflatten(0, (-1, frames))  # torch's fused attention wants one width for all
        keys_values, biases = windows[..., width:], None
        if padding and padding.keys_values is not None:
            keys_values = torch.cat([padding.keys_values.expand(len(windows), -1, -1), keys_values], dim=1)
        if padding:
            n_uncounted = keys_values.shape[1] - padding.log_counts.shape[1]
            biases = F.pad(padding.log_counts, (0, n_uncounted))[None, :, None]
        keys, values = keys_values.unflatten(2, (2, heads.count, -1)).permute(2, 0, 3, 1, 4)
        return twins.attend(windows[..., :width], keys, values, biases).flatten(0, 1)

    def plan(self, placement: Placement, frames: Mapping[int, int]) -> _Plan:
        counts = placement.counts
        first, last, steps = min(counts), max(counts), max(counts.values())
        cell_of = np.array([(row - first) * steps + i for row, count in counts.items() for i in range(count)])
        token_at = np.zeros((last + 1 - first, steps), np.int64)
        token_at.flat[cell_of] = np.arange(len(cell_of))
        n_frames = max(frames[row] for row in counts)
        lengths = np.array([frames[row] if row in counts else n_frames for row in range(first, last + 1)])
        uneven = self.array(np.arange(n_frames) < lengths[:, None, None, None]) if lengths.min() < n_frames else None
        arrays = (placement.rows, placement.slots, token_at, cell_of, placement.visible[token_at][:, None])
        rows, slots, tokens, cells, visible = map(self.array, arrays)
        return _Plan(slice(first, last + 1), rows, slots, visible, tokens, cells, n_frames, uneven)

    def attend_self(self, qkv: Tensor, layer: Slots, plan: _Plan) -> Tensor:
        queries = twins.store(qkv, layer.keys, layer.values, plan.rows, plan.slots)
        used = (plan.row_range, slice(None), slice(plan.visible_slots.shape[-1]))
        return plan.attend(queries, layer.keys[used], layer.values[used], plan.visible_slots)

    def attend_memory(self, queries: Tensor, memory: _Memory, plan: _Plan) -> Tensor:
        keys, values = memory.keys_values[plan.row_range, :, :, : plan.n_frames].unbind(1)
        mask = plan.visible_frames
        if memory.biases is not None:
            biases = memory.biases[plan.row_range, :, :, : plan.n_frames]
            mask = biases if mask is None else biases.where(mask, -torch.inf)
        return plan.attend(queries, keys, values, mask)

    def scores(self, queries: Tensor, memory: _Memory, row: int, head: int, n_keys: int) -> np.ndarray:
        keys = memory.keys_values[row, 0, head, :n_keys]
        scores = queries.float() @ keys.float().T / queries.shape[1] ** 0.5
        if memory.biases is not None:
            scores += memory.biases[row, head, :, :n_keys]
        return self.numpy(scores)
