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

    Public: the constructor, `lengths`, `rollback`, `crop`, `reset` and `positions_and_mask`. The rest is internal.

    Args:
        config: The model's configuration. It gives the decoder's layers and which of them slide.
        batch_size: The number of rows.
        max_length: The most tokens in a row. By default, the model's positions, or 512 if it names none.
        max_rollback: How far behind its furthest length a sliding layer can be rolled back.
    """

    def __init__(
        self, config: Any, batch_size: int = 1, *, max_length: int | None = None, max_rollback: int = 16
    ) -> None:
        has_room = max_length is None or max_length >= 1
        if batch_size < 1 or max_rollback < 0 or not has_room:
            raise OptionError("batch_size and max_length must be at least 1, and max_rollback at least 0.")
        self._rows = RowCache(config, batch_size, max_length, max_rollback, stock_layer)
        self._cross_layers = [CrossLayer() for _ in self._rows.self_layers]
        self_attention = Cache(layers=list(self._rows.self_layers))
        cross_attention = Cache(layers=list(self._cross_layers))
        super().__init__(self_attention, cross_attention)

    @property
    def lengths(self) -> list[int]:
        """The number of tokens that each row holds."""
        return list(self._rows.lengths)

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

    def positions_and_mask(self, input_ids: Tensor, dtype: torch.dtype | None = None) -> dict[str, Any]:
        """The keyword arguments that a stock model's next forward pass needs once rows differ in length.

        Args:
            input_ids: (rows, steps), the decoder's input in that pass.
            dtype: The mask's. By default that of the keys, or float32 before any are written.

        Returns:
            `decoder_position_ids`, (rows, steps), and the additive `decoder_attention_mask`, (rows, 1, steps, keys).
            For a model with sliding layers, the mask is a dict of those by layer type.
        """
        steps = input_ids.shape[1]
        positions = torch.tensor(self.lengths)[:, None] + torch.arange(steps)
        dtype = dtype or self._key_dtype()
        one_layer_of_each_type = {layer.layer_type_name: layer for layer in self._rows.self_layers}
        masks = {}
        for layer_type, layer in one_layer_of_each_type.items():
            masks[layer_type] = layer.mask(positions, dtype).to(input_ids.device)
        mask = masks if "sliding_attention" in masks else masks["full_attention"]
        return {"decoder_position_ids": positions.to(input_ids.device), "decoder_attention_mask": mask}

    def replace_row(self, row: int, source: "RollbackCache", source_row: int = 0) -> None:
        """Empties a row, and gives it the cross-attention that another cache holds."""
        self._rows.shorten({row: 0})
        for layer in self._rows.self_layers:
            layer.clear_row(row)
        n_rows = len(self.lengths)
        for index, theirs in enumerate(source._cross_layers):
            assert theirs.keys is not None and theirs.values is not None
            self._cross_layers[index].write_row(row, n_rows, theirs.keys[source_row], theirs.values[source_row])
            self.is_updated[index] = True

    def _key_dtype(self) -> torch.dtype:
        written = (layer.keys.dtype for layer in self._rows.self_layers if layer.is_initialized)
        return next(written, torch.float32)

    def reorder_cache(self, beam_idx: Tensor) -> None:
        raise OptionError("RollbackCache does not support beam search. Use num_beams=1.")
