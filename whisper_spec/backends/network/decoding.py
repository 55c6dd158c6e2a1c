"""Our decoder with its cache."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, chain
from types import SimpleNamespace

import numpy as np

from whisper_spec.backends.interface import Array, BatchShape
from whisper_spec.backends.network.layers import Decoder
from whisper_spec.backends.network.padding import N_MERGED, PaddingTable
from whisper_spec.backends.runner import softmax
from whisper_spec.cache.rows import RowCache
from whisper_spec.cache.tree import PrefixTrees
from whisper_spec.checkpoints.shape import Shape


class NetworkDecoder:
    """See `interface.CachedDecoder`. Rows are packed without padding, so each costs only its own tokens."""

    def __init__(
        self,
        layers: Decoder,
        shape: BatchShape,
        table: PaddingTable | None = None,
        output: Callable[[Array], Array] | None = None,
    ) -> None:
        self._output = output or layers.logits
        self.layers = layers
        self._table = table
        self._stride = shape.frame_stride
        self._n_merged = N_MERGED if table else 0
        n_slots = shape.n_beams * layers.shape.max_target_positions
        self.cache = RowCache(_cache_config(layers.shape, shape), shape.n_rows, n_slots, shape.max_proposal)
        self._trees = PrefixTrees(shape.n_rows)
        self._operations = layers.operations
        self._n_keys: dict[int, int] = {}
        self.array = self._operations.array
        self.numpy = self._operations.numpy
        self.pick = self._operations.pick

    def write_cross_attention(self, index: int, encoded: Array) -> None:
        self.cache.restart(index, 0)
        self.layers.write_cross_attention(encoded, self.cache, index, self._table, self._stride)
        self._n_keys[index] = self._n_merged + len(encoded)
        self._operations.clear_row(self.cache.self_layers, index)

    def restart(self, index: int, prompt_length: int) -> None:
        self.cache.restart(index, prompt_length)
        self._trees.restart(index)

    def shorten(self, lengths: Mapping[int, int]) -> None:
        self.cache.shorten(lengths)

    def logits(self, sequences: Mapping[int, Sequence[int]], counts: Sequence[int]) -> Array:
        missing = {index: self._catch_up(index, sequence) for index, sequence in sequences.items()}
        states = self.layers(missing, self.cache, self._n_keys)
        if len(states) > sum(counts):
            ends = accumulate(len(tokens) for tokens in missing.values())
            wanted = [range(end - count, end) for end, count in zip(ends, counts, strict=True)]
            states = states[list(chain(*wanted))]
        return self._output(states)

    def tree_logits(self, sequences: Mapping[int, Sequence[Sequence[int]]]) -> Array:
        tokens, placement, ends = self._trees.grow(sequences)
        return self._output(self.layers.placed(tokens, placement, self.cache, self._n_keys)[ends])

    def cross_attention(self, index: int, tokens: list[int], heads: Sequence[tuple[int, int]]) -> Iterator[np.ndarray]:
        self.cache.restart(index, 0)
        queries: list[Array] = []
        self.layers({index: tokens}, self.cache, self._n_keys, queries)
        head_dim = self.layers.shape.d_model // self.layers.shape.decoder_attention_heads
        for layer, head in heads:
            own = queries[layer][:, head * head_dim : (head + 1) * head_dim]
            scores = self._operations.scores(own, self.cache.memories[layer], index, head, self._n_keys[index])
            yield softmax(scores)[:, self._n_merged :]

    def _catch_up(self, index: int, sequence: Sequence[int]) -> Sequence[int]:
        """A ring takes only so many tokens at once. Feeds all but the last such lot, and returns that."""
        most = self.cache.max_write
        while len(missing := sequence[self.cache.lengths[index] :]) > most:
            self.layers({index: missing[:most]}, self.cache, self._n_keys)
        return missing


def _cache_config(sizes: Shape, shape: BatchShape) -> SimpleNamespace:
    config = SimpleNamespace(**vars(sizes))
    if shape.attention_window:
        config.layer_types = ["sliding_attention"] * sizes.decoder_layers
        config.sliding_window = min(shape.attention_window, sizes.max_target_positions)
        config.pinned_positions = shape.max_prompt
    return config
