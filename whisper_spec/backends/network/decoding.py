"""Our decoder with its cache."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain
from types import SimpleNamespace

import numpy as np
from torch import Tensor

from whisper_spec.backends.interface import Array, BatchShape
from whisper_spec.backends.network.layers import Decoder
from whisper_spec.cache.rows import RowCache
from whisper_spec.checkpoints.shape import Shape


class NetworkDecoder:
    """See `interface.CachedDecoder`. Rows are packed without padding, so each costs only its own tokens."""

    def __init__(self, layers: Decoder, shape: BatchShape) -> None:
        self.layers = layers
        self.cache = RowCache(_cache_config(layers.shape, shape), shape.n_rows, None, shape.max_proposal)
        self._operations = layers.operations
        self._frames: dict[int, int] = {}
        self.array = self._operations.array
        self.tensor = self._operations.tensor
        self.pick = self._operations.pick

    def write_cross_attention(self, index: int, encoded: Tensor) -> None:
        self.cache.restart(index, 0)
        self.layers.write_cross_attention(encoded, self.cache, index)
        self._frames[index] = len(encoded)
        self._operations.clear_row(self.cache.self_layers, index)

    def restart(self, index: int, prompt_length: int) -> None:
        self.cache.restart(index, prompt_length)

    def shorten(self, lengths: Mapping[int, int]) -> None:
        self.cache.shorten(lengths)

    def logits(self, sequences: Mapping[int, Sequence[int]], counts: Sequence[int]) -> Array:
        missing = {index: self._catch_up(index, sequence) for index, sequence in sequences.items()}
        states = self.layers(missing, self.cache, self._frames)
        if len(states) > sum(counts):
            ends = accumulate(len(tokens) for tokens in missing.values())
            wanted = [range(end - count, end) for end, count in zip(ends, counts, strict=True)]
            states = states[list(chain(*wanted))]
        return self.layers.logits(states)

    def cross_attention(self, index: int, tokens: list[int], heads: Sequence[tuple[int, int]]) -> Iterator[np.ndarray]:
        self.cache.restart(index, 0)
        queries: list[Tensor] = []
        self.layers({index: tokens}, self.cache, self._frames, queries)
        for layer, head in heads:
            own = queries[layer].chunk(self.layers.shape.decoder_attention_heads, dim=1)[head]
            scores = self._operations.scores(own, self.cache.memories[layer], index, head, self._frames[index])
            yield scores.softmax(1).cpu().numpy()

    def _catch_up(self, index: int, sequence: Sequence[int]) -> Sequence[int]:
        """A ring takes only so many tokens at once. Feeds all but the last such lot, and returns that."""
        most = self.cache.max_write
        while len(missing := sequence[self.cache.lengths[index] :]) > most:
            self.layers({index: missing[:most]}, self.cache, self._frames)
        return missing


def _cache_config(sizes: Shape, shape: BatchShape) -> SimpleNamespace:
    config = SimpleNamespace(**vars(sizes))
    if shape.attention_window:
        config.layer_types = ["sliding_attention"] * sizes.decoder_layers
        config.sliding_window = min(shape.attention_window, sizes.max_target_positions)
        config.pinned_positions = shape.max_prompt
    return config
