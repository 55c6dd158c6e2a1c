"""The cache itself: lengths, layouts and buffers. It avoids transformers, which is slow to import."""

import math
import mmap
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from whisper_spec.cache.layouts import FullLayout, RingLayout
from whisper_spec.cache.timeline import Layout, Placement, Timeline
from whisper_spec.errors import OptionError


def _untouched_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Slots that are never used cost no memory. numpy would ask for huge pages, which each hold many heads."""
    n_bytes = math.prod(shape) * dtype.itemsize
    return np.ndarray(shape, dtype, mmap.mmap(-1, n_bytes, access=mmap.ACCESS_COPY))


def zeroed_buffer(shape: tuple[int, ...], dtype: Any, device: Any) -> Any:
    """An array for numpy's `dtype`, or a tensor for torch's, which is imported only then."""
    if isinstance(dtype, np.dtype):
        return _untouched_zeros(shape, dtype)
    import torch

    if device.type == "cpu":
        zeros = _untouched_zeros(shape, np.dtype(f"i{dtype.itemsize}"))  # as integers, since numpy has no bfloat16
        return torch.from_numpy(zeros).view(dtype)
    return torch.zeros(shape, dtype=dtype, device=device)


def _first_set(config: Any, *names: str) -> Any:
    for name in names:
        value = getattr(config, name, None)
        if value is not None:
            return value
    return None


def _which_layers_slide(decoder: Any) -> list[bool]:
    if layer_types := getattr(decoder, "layer_types", None):
        return [layer_type == "sliding_attention" for layer_type in layer_types]
    names = ("decoder_layers", "num_decoder_layers", "decoder_num_hidden_layers", "num_hidden_layers")
    n_layers = _first_set(decoder, *names)
    if n_layers is None:
        raise OptionError(f"This {type(decoder).__name__} names no decoder layers. Give an encoder-decoder's config.")
    return [False] * n_layers


class Slots:
    """One layer's self-attention keys and values, (rows, heads, slots, head_dim), written at explicit positions."""

    keys: Any
    values: Any

    def __init__(self, timeline: Timeline, layout: Layout) -> None:
        super().__init__()
        self.timeline = timeline
        self.layout = layout

    def allocate(self, heads: int, head_dim: int, like: Any, n_rows: int | None = None) -> None:
        shape = (n_rows or len(self.timeline.lengths), heads, self.layout.n_slots, head_dim)
        self.keys = zeroed_buffer(shape, like.dtype, like.device)
        self.values = zeroed_buffer(shape, like.dtype, like.device)


class RowCache:
    """Our network runs on this, and stock decoders on a `RollbackCache` around it, whose arguments it takes."""

    def __init__(
        self,
        config: Any,
        n_rows: int,
        max_length: int | None,
        max_rollback: int,
        new_layer: Callable[[Timeline, Layout], Any] = Slots,
    ) -> None:
        decoder = _first_set(config, "decoder", "decoder_config", "text_config") or config
        sliding = _which_layers_slide(decoder)
        layouts: dict[bool, Layout] = {}  # by whether a layer slides
        if not all(sliding):
            positions = _first_set(decoder, "max_target_positions", "max_position_embeddings")
            layouts[False] = FullLayout(max_length or positions or 512)
        if any(sliding):
            max_pinned = getattr(decoder, "pinned_positions", 0)
            layouts[True] = RingLayout(n_rows, decoder.sliding_window, max_rollback, max_pinned)

        self.timeline = Timeline(n_rows, list(layouts.values()))
        self.self_layers = [new_layer(self.timeline, layouts[slides]) for slides in sliding]
        self.memories: list[Any] = []  # our network's cross-attention, a layer each, in its back end's form
        self._layout = layouts[sliding[0]]

    @property
    def lengths(self) -> list[int]:
        return self.timeline.lengths

    def shorten(self, lengths: Mapping[int, int]) -> None:
        """Leaves at most `lengths[row]` tokens in each of those rows."""
        shortened = [min(old, lengths.get(row, old)) for row, old in enumerate(self.lengths)]
        self.timeline.rollback(shortened)

    def hold(self, lengths: Mapping[int, int]) -> None:
        """Records the lengths of rows that a pass wrote at positions of its own choosing. Not for a ring."""
        for row, length in lengths.items():
            self.lengths[row] = length

    def restart(self, row: int, prompt_length: int) -> None:
        """Empties a row for a new prompt, which a ring will keep in view."""
        self.shorten({row: 0})
        if isinstance(self._layout, RingLayout):
            self._layout.pinned[row] = prompt_length

    @property
    def max_write(self) -> int:
        """The most tokens that `advance` may add to a row at once."""
        return self._layout.max_write

    def advance(self, counts: Mapping[int, int]) -> Placement:
        """For a decoder whose layers are all of one kind."""
        return self.timeline.advance(counts)[self._layout]
