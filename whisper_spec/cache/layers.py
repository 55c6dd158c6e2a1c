"""The self-attention layers of a RollbackCache: full and ring."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.cache_utils import CacheLayerMixin

from whisper_spec.cache.layouts import Ints, RingLayout
from whisper_spec.cache.rows import Slots
from whisper_spec.cache.timeline import Layout, Placement, Timeline
from whisper_spec.errors import OptionError


class FullLayer(Slots, CacheLayerMixin):
    layer_type_name = "full_attention"
    is_sliding = False
    is_croppable = True
    keys: Tensor
    values: Tensor
    _n_written = 0  # no slot from here on has been touched, so its pages cost no memory

    def lazy_initialization(self, key_states: Tensor, value_states: Tensor) -> None:
        _, heads, _, head_dim = key_states.shape
        self.allocate(heads, head_dim, key_states)
        self.is_initialized = True

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        """A stock decoder's write. key_states, value_states: (rows, heads, steps, head_dim)."""
        placement = self._place(key_states, value_states)
        slots = placement.slots.reshape(len(key_states), -1)
        self._write(slots, key_states, value_states)
        width = placement.visible.shape[1]
        return self.keys[:, :, :width], self.values[:, :, :width]

    def view_positions(self, steps: int) -> Ints:
        """The position behind each key that the next `update` returns, negative for none: (rows, keys)."""
        lengths = self.timeline.lengths
        positions = np.arange(max(lengths) + steps)
        return np.tile(positions, (len(lengths), 1))

    def mask(self, positions: Tensor, dtype: torch.dtype) -> Tensor:
        """The additive mask for the next `update`. positions: (rows, steps). Returns (rows, 1, steps, keys)."""
        queries = positions[:, None, :, None]
        key_positions = self.view_positions(positions.shape[1])
        keys = torch.from_numpy(key_positions)[:, None, None, :]
        hidden = (keys < 0) | (keys > queries)
        if self.layout.window:
            hidden |= keys <= queries - self.layout.window
        mask = torch.zeros(hidden.shape, dtype=dtype)
        return mask.masked_fill(hidden, torch.finfo(dtype).min)

    def clear_row(self, row: int) -> None:
        """Zeroes it: the mask hides stale numbers, but a stale NaN would spread."""
        if self.is_initialized:
            self.keys[row, :, : self._n_written] = 0
            self.values[row, :, : self._n_written] = 0

    def select_rows(self, rows: list[int]) -> None:
        """Once the timeline has its new rows."""
        if self.is_initialized:
            written = slice(self._n_written)
            keys, values = self.keys[rows, :, written], self.values[rows, :, written]
            self.lazy_initialization(keys, values)
            self.keys[:, :, written] = keys
            self.values[:, :, written] = values

    def past(self) -> tuple[Tensor, Tensor]:
        """The keys and values that the next token sees, in order of position."""
        return self.keys[:, :, : self.get_seq_length()], self.values[:, :, : self.get_seq_length()]

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        """transformers asks only when it builds a mask itself, and it gives every row the same length."""
        lengths = self.timeline.lengths
        if min(lengths) != max(lengths):
            raise OptionError(
                f"The cache's rows differ in length, {lengths}, so the model's own positions and mask are wrong. "
                "Pass it **cache.positions_and_mask(decoder_input_ids)."
            )
        (positions, *_) = self.view_positions(query_length)
        return len(positions), int(positions[0])

    def get_seq_length(self) -> int:
        return self.timeline.longest_for(self)

    def get_max_length(self) -> int:
        return self.layout.n_slots

    def _place(self, key_states: Tensor, value_states: Tensor) -> Placement:
        n_rows, _, steps, _ = key_states.shape
        lengths = self.timeline.lengths
        if n_rows != len(lengths):
            if any(lengths):
                raise OptionError(f"The cache has {len(lengths)} rows, the input {n_rows}. Call reset() first.")
            self.timeline.select_rows([0] * n_rows)  # `generate` makes a row for each beam, and tells no cache
        if not self.is_initialized or len(self.keys) != n_rows:
            self.lazy_initialization(key_states, value_states)
        return self.timeline.placement_for(self, self.layout, steps)

    def _index(self, slots: Ints) -> Tensor:
        _, heads, _, head_dim = self.keys.shape
        index = torch.tensor(slots, device=self.keys.device)
        return index[:, None, :, None].expand(-1, heads, -1, head_dim)

    def _write(self, slots: Ints, key_states: Tensor, value_states: Tensor) -> None:
        index = self._index(slots)
        self._n_written = max(self._n_written, int(slots.max()) + 1)
        self.keys.scatter_(2, index, key_states)
        self.values.scatter_(2, index, value_states)


class RingLayer(FullLayer):
    """A sliding-window layer. A stock decoder gets the window in order of position, as upstream gives it."""

    layer_type_name = "sliding_attention"
    is_sliding = True
    layout: RingLayout

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        placement = self._place(key_states, value_states)
        n_rows = len(key_states)
        past_keys, past_values = self._before(placement.positions.reshape(n_rows, -1)[:, 0])
        keys = torch.cat([past_keys, key_states], dim=2)
        values = torch.cat([past_values, value_states], dim=2)

        kept = slice(-self.layout.ring_size, None)  # more would overwrite their own start
        slots = placement.slots.reshape(n_rows, -1)
        self._write(slots[:, kept], key_states[:, :, kept], value_states[:, :, kept])
        return keys, values

    def view_positions(self, steps: int) -> Ints:
        lengths = np.array(self.timeline.lengths)
        new_positions = lengths[:, None] + np.arange(steps)
        return np.concatenate([self._past_positions(lengths), new_positions], axis=1)

    def past(self) -> tuple[Tensor, Tensor]:
        return self._before(np.array(self.timeline.lengths))

    def _before(self, lengths: Ints) -> tuple[Tensor, Tensor]:
        rows = np.arange(len(lengths))[:, None]
        index = self._index(self.layout.slots_of(rows, self._past_positions(lengths).clip(0)))
        return self.keys.gather(2, index), self.values.gather(2, index)

    def _past_positions(self, lengths: Ints) -> Ints:
        n_past = min(self.layout.window - 1, lengths.max())
        return lengths[:, None] + np.arange(-n_past, 0)


def stock_layer(timeline: Timeline, layout: Layout) -> FullLayer:
    if isinstance(layout, RingLayout):
        return RingLayer(timeline, layout)
    return FullLayer(timeline, layout)
