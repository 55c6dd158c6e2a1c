"""RollbackCache: an encoder-decoder cache whose rows roll back one by one."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, EncoderDecoderCache

from whisper_spec.cache.layers import CrossLayer, stock_layer
from whisper_spec.cache.rows import RowCache
from whisper_spec.errors import OptionError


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
        self._rows = RowCache(config, batch_size, max_length, max_rollback, stock_layer)
        layers = self._rows.self_layers
        super().__init__(Cache(layers=list(layers)), Cache(layers=[CrossLayer() for _ in layers]))

    @property
    def lengths(self) -> list[int]:
        """The number of tokens that each row holds."""
        return list(self._rows.timeline.lengths)

    def rollback(self, lengths: Iterable[int] | Tensor) -> None:
        """Shortens each row to its absolute length. Raises, and changes nothing, if a ring cannot go that far."""
        self._rows.timeline.rollback([int(length) for length in lengths])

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
    """What our runner for stock decoders needs of a RollbackCache, kept off its public face."""

    def __init__(self, cache: RollbackCache) -> None:
        self.cache = cache
        self.rows = cache._rows

    def positions(self, steps: int) -> Tensor:
        """`position_ids` for a stock decoder's next pass: (rows, steps)."""
        return torch.tensor(self.rows.lengths)[:, None] + torch.arange(steps)

    def masks(self, steps: int, dtype: torch.dtype) -> dict[str, Tensor]:
        """Additive masks for a stock decoder's next pass, by layer type: (rows, 1, steps, keys)."""
        queries, masks = self.positions(steps)[:, None, :, None], {}
        for layer in {layer.layout: layer for layer in self.rows.self_layers}.values():
            keys = torch.from_numpy(layer.view_positions(steps))[:, None, None, :]
            hidden = (keys < 0) | (keys > queries)
            if layer.layout.window:
                hidden |= keys <= queries - layer.layout.window
            kind = "sliding_attention" if layer.is_sliding else "full_attention"
            masks[kind] = torch.zeros(hidden.shape, dtype=dtype).masked_fill(hidden, torch.finfo(dtype).min)
        return masks
