"""RollbackCache: an encoder-decoder cache whose rows roll back one by one."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, EncoderDecoderCache

from whisper_spec.cache.layers import CrossLayer, FullLayer, RingLayer
from whisper_spec.cache.layouts import FullLayout, RingLayout
from whisper_spec.cache.timeline import Layout, Placement, Timeline
from whisper_spec.errors import OptionError


def _first_set(config: Any, *names: str) -> Any:
    return next((value for name in names if (value := getattr(config, name, None)) is not None), None)


class RollbackCache(EncoderDecoderCache):
    """Keys and values for one decoder, in preallocated buffers, so that a rollback only moves a number.

    Public: the constructor, `lengths`, `rollback`, `crop` and `reset`. The rest is internal.

    Args:
        config: The model's configuration. It gives the decoder's layers and which of them slide.
        batch_size: The number of rows.
        max_length: The most tokens in a row. By default, the model's positions, or 512 if it names none.
        max_rollback: How far behind its furthest length a sliding layer can be rolled back.
    """

    def __init__(
        self, config: Any, batch_size: int = 1, *, max_length: int | None = None, max_rollback: int = 16
    ) -> None:
        if batch_size < 1 or max_rollback < 0 or (max_length is not None and max_length < 1):
            raise OptionError("batch_size and max_length must be at least 1, and max_rollback at least 0.")
        decoder = getattr(config, "decoder", config)
        n_layers = _first_set(
            decoder, "decoder_layers", "num_decoder_layers", "decoder_num_hidden_layers", "num_hidden_layers"
        )
        sliding = [kind == "sliding_attention" for kind in _first_set(decoder, "layer_types") or [None] * n_layers]
        layouts: dict[bool, Layout] = {}
        if not all(sliding):
            positions = _first_set(decoder, "max_target_positions", "max_position_embeddings")
            layouts[False] = FullLayout(max_length or positions or 512)
        if any(sliding):
            max_pinned = getattr(decoder, "pinned_positions", 0)
            layouts[True] = RingLayout(batch_size, decoder.sliding_window, max_rollback, max_pinned)

        self._timeline = Timeline(batch_size, list(layouts.values()))
        self._self_layers = [
            (RingLayer if slides else FullLayer)(self._timeline, layouts[slides]) for slides in sliding
        ]
        self._cross_layers = [CrossLayer() for _ in sliding]
        super().__init__(Cache(layers=list(self._self_layers)), Cache(layers=list(self._cross_layers)))

    @property
    def lengths(self) -> list[int]:
        """The number of tokens that each row holds."""
        return list(self._timeline.lengths)

    def rollback(self, lengths: Iterable[int] | Tensor) -> None:
        """Shortens each row to its absolute length. Raises, and changes nothing, if a ring cannot go that far."""
        self._timeline.rollback([int(length) for length in lengths])

    def crop(self, tokens_to_remove: int) -> None:
        """`crop(-n)` removes the last n tokens of every row, or all of a shorter row's."""
        if tokens_to_remove > 0:
            raise OptionError(f"crop takes a count of 0 or less: crop(-{tokens_to_remove}) removes that many tokens.")
        self.rollback(max(length + tokens_to_remove, 0) for length in self.lengths)

    def reset(self) -> None:
        """Empties every row and forgets the encoder's output. The buffers are kept."""
        self.rollback([0] * len(self.lengths))
        self.cross_attention_cache.reset()
        self.is_updated = dict.fromkeys(self.is_updated, False)

    def reorder_cache(self, beam_idx: Tensor) -> None:
        raise OptionError("RollbackCache does not support beam search. Use num_beams=1.")


class RowAccess:
    """What our own runners need of a RollbackCache, kept off its public face."""

    def __init__(self, cache: RollbackCache) -> None:
        self.cache = cache
        self.self_layers = cache._self_layers
        self.cross_layers = cache._cross_layers
        self._timeline = cache._timeline
        self._layout = self.self_layers[0].layout

    @property
    def lengths(self) -> list[int]:
        return self._timeline.lengths

    def shorten(self, lengths: Mapping[int, int]) -> None:
        """Leaves at most `lengths[row]` tokens in each of those rows."""
        self._timeline.rollback([min(old, lengths.get(row, old)) for row, old in enumerate(self.lengths)])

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
        return self._timeline.advance(counts)[self._layout]

    def positions(self, steps: int) -> Tensor:
        """`position_ids` for a stock decoder's next pass: (rows, steps)."""
        return torch.tensor(self.lengths)[:, None] + torch.arange(steps)

    def masks(self, steps: int, dtype: torch.dtype) -> dict[str, Tensor]:
        """Additive masks for a stock decoder's next pass, by layer type: (rows, 1, steps, keys)."""
        queries, masks = self.positions(steps)[:, None, :, None], {}
        for layer in {layer.layout: layer for layer in self.self_layers}.values():
            keys = torch.from_numpy(layer.view_positions(steps))[:, None, None, :]
            hidden = (keys < 0) | (keys > queries)
            if layer.layout.window:
                hidden |= keys <= queries - layer.layout.window
            kind = "sliding_attention" if layer.is_sliding else "full_attention"
            masks[kind] = torch.zeros(hidden.shape, dtype=dtype).masked_fill(hidden, torch.finfo(dtype).min)
        return masks
