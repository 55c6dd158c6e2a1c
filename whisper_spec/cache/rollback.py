"""RollbackCache: an encoder-decoder cache whose rows roll back one by one."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, DynamicCache, EncoderDecoderCache

from whisper_spec.cache.layers import stock_layer
from whisper_spec.cache.rows import RowCache
from whisper_spec.errors import OptionError


class RollbackCache(EncoderDecoderCache):
    """Keys and values for one decoder, in preallocated buffers, so that a rollback only moves a number.

    Public: the methods of transformers' caches, `lengths`, `rollback` and `positions_and_mask`. The rest is internal.

    Args:
        config: The model's configuration. It gives the decoder's layers and which of them slide.
        batch_size: The number of rows. An empty cache takes another from the input of its next pass.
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
        super().__init__(Cache(layers=list(self._rows.self_layers)), DynamicCache())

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
        self.cross_attention_cache = DynamicCache()
        self.is_updated = dict.fromkeys(self.is_updated, False)

    def batch_select_indices(self, indices: Iterable[int] | Tensor) -> None:
        """Keeps those rows, in that order and as often as they are named. A mask of rows does too."""
        rows = torch.arange(len(self.lengths))[torch.as_tensor(indices).cpu()].tolist()
        self._rows.timeline.select_rows(rows)
        for layer in self._rows.self_layers:
            layer.select_rows(rows)
        self.cross_attention_cache.batch_select_indices(torch.tensor(rows))

    def reorder_cache(self, beam_idx: Tensor) -> None:
        self.batch_select_indices(beam_idx)

    def batch_repeat_interleave(self, repeats: int) -> None:
        self.batch_select_indices(torch.arange(len(self.lengths)).repeat_interleave(repeats))

    def __iter__(self) -> Iterator[tuple[Tensor | None, ...]]:
        """For each layer: keys, values and any sliding window, of self-attention and then of cross-attention."""
        for layer, cross in zip(self._rows.self_layers, self.cross_attention_cache, strict=False):
            window = torch.tensor(layer.layout.window) if layer.is_sliding else None
            yield *layer.past(), window, *cross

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

    def replace_row(self, row: int, source: "RollbackCache", n_frames: int) -> None:
        """Empties a row, and gives it the cross-attention of a one-row cache. `n_frames` is the longest row's."""
        self._rows.shorten({row: 0})
        for own in self._rows.self_layers:
            own.clear_row(row)
        cross = self.cross_attention_cache
        for index, (keys, values, _) in enumerate(source.cross_attention_cache):
            if not self.is_updated.get(index):
                self.is_updated[index] = True
                shape = (len(self.lengths), -1, -1, -1)
                cross.update(keys.expand(shape), values.expand(shape), index)
            layer: Any = cross.layers[index]
            layer.keys, layer.values = _resized(layer.keys, n_frames), _resized(layer.values, n_frames)
            layer.keys[row], layer.values[row] = _resized(keys[0], n_frames), _resized(values[0], n_frames)

    def _key_dtype(self) -> torch.dtype:
        written = (layer.keys.dtype for layer in self._rows.self_layers if layer.is_initialized)
        return next(written, torch.float32)


def _resized(states: Tensor, n_frames: int) -> Tensor:
    """Cut, or padded with zeros. states: (..., frames, head_dim)."""
    n_missing = n_frames - states.shape[-2]
    return torch.nn.functional.pad(states, (0, 0, 0, n_missing)) if n_missing else states
