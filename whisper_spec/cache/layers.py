"""The layers of a RollbackCache: full, ring and cross-attention."""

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
    is_sliding = False
    is_croppable = True
    keys: Tensor
    values: Tensor

    def lazy_initialization(self, key_states: Tensor, value_states: Tensor) -> None:
        self.allocate(key_states.shape[1], key_states.shape[3], key_states)
        self.is_initialized = True

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        """A stock decoder's write. key_states, value_states: (rows, heads, steps, head_dim)."""
        placement = self._place(key_states, value_states)
        self._write(placement.slots.reshape(len(key_states), -1), key_states, value_states)
        width = placement.visible.shape[1]
        return self.keys[:, :, :width], self.values[:, :, :width]

    def view_positions(self, steps: int) -> Ints:
        """The position behind each key that the next `update` returns, negative for none: (rows, keys)."""
        lengths = self.timeline.lengths
        return np.tile(np.arange(max(lengths) + steps), (len(lengths), 1))

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        positions = self.view_positions(query_length)
        return positions.shape[1], int(positions[:, 0].max())

    def get_seq_length(self) -> int:
        return max(self.timeline.lengths)

    def get_max_length(self) -> int:
        return self.layout.n_slots

    def _place(self, key_states: Tensor, value_states: Tensor) -> Placement:
        if len(key_states) != len(self.timeline.lengths):
            raise OptionError(
                f"The cache has batch_size={len(self.timeline.lengths)}, the input {len(key_states)} rows."
            )
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
        return self.timeline.placement_for(id(self), self.layout, key_states.shape[2])

    def _index(self, slots: Ints) -> Tensor:
        index = torch.tensor(slots, device=self.keys.device)
        return index[:, None, :, None].expand(-1, self.keys.shape[1], -1, self.keys.shape[3])

    def _write(self, slots: Ints, key_states: Tensor, value_states: Tensor) -> None:
        index = self._index(slots)
        self.keys.scatter_(2, index, key_states)
        self.values.scatter_(2, index, value_states)


class RingLayer(FullLayer):
    """A sliding-window layer. A stock decoder gets the window in order of position, as upstream gives it."""

    is_sliding = True
    layout: RingLayout

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        placement = self._place(key_states, value_states)
        n_rows, kept = len(key_states), self.layout.ring_size
        past = self._past_positions(placement.positions.reshape(n_rows, -1)[:, 0]).clip(0)
        index = self._index(self.layout.slots_of(np.arange(n_rows)[:, None], past))
        keys = torch.cat([self.keys.gather(2, index), key_states], dim=2)
        values = torch.cat([self.values.gather(2, index), value_states], dim=2)
        self._write(
            placement.slots.reshape(n_rows, -1)[:, -kept:], key_states[:, :, -kept:], value_states[:, :, -kept:]
        )
        return keys, values

    def view_positions(self, steps: int) -> Ints:
        lengths = np.array(self.timeline.lengths)
        return np.concatenate([self._past_positions(lengths), lengths[:, None] + np.arange(steps)], axis=1)

    def _past_positions(self, lengths: Ints) -> Ints:
        return lengths[:, None] + np.arange(-min(self.layout.window - 1, lengths.max()), 0)


def stock_layer(timeline: Timeline, layout: Layout) -> FullLayer:
    return (RingLayer if isinstance(layout, RingLayout) else FullLayer)(timeline, layout)


class CrossLayer(CacheLayerMixin):
    """Written once a window and never cropped."""

    is_sliding = False

    def lazy_initialization(self, key_states: Tensor, value_states: Tensor) -> None:
        self.keys, self.values, self.is_initialized = key_states, value_states, True

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        self.lazy_initialization(key_states, value_states)
        return key_states, value_states

    def reset(self) -> None:
        self.keys, self.values, self.is_initialized = None, None, False

    def get_seq_length(self) -> int:
        return 0 if self.keys is None else self.keys.shape[2]

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self.get_seq_length() or query_length, 0

    def get_max_length(self) -> int:
        return -1
