"""Our decoder with its cache."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, chain
from types import SimpleNamespace

import numpy as np

from whisper_spec.backends.interface import Array, BatchShape
from whisper_spec.backends.network.layers import Decoder
from whisper_spec.backends.network.operations import Padding
from whisper_spec.backends.network.padding_sample import PaddingSample
from whisper_spec.backends.network.padding_table import PaddingTable
from whisper_spec.backends.runner import softmax
from whisper_spec.cache.rows import RowCache
from whisper_spec.cache.tree import PrefixTrees
from whisper_spec.checkpoints.checkpoint import Shape


class NetworkDecoder:
    """See `interface.CachedDecoder`. Rows are packed without padding, so each costs only its own tokens."""

    def __init__(
        self,
        layers: Decoder,
        shape: BatchShape,
        padding: PaddingTable | PaddingSample | None = None,
        output: Callable[[Array], Array] | None = None,
    ) -> None:
        self._output = output or layers.logits
        self.layers = layers
        self._padding = padding
        self._stride = shape.frame_stride
        n_slots = shape.n_beams * layers.shape.max_target_positions
        self.cache = RowCache(_cache_config(layers.shape, shape), shape.n_rows, n_slots, shape.max_proposal)
        self._trees = PrefixTrees(shape.n_rows)
        self._operations = layers.operations
        self._n_keys: dict[int, int] = {}  # in each row's cross-attention
        self._n_leading: dict[int, int] = {}  # of those, the padding's, which come before the first frame's
        self.keeps_states = False  # it always does, at no cost
        self.states: Array = None
        self.last_hidden = layers.last_hidden
        self.array = self._operations.array
        self.numpy = self._operations.numpy
        self.pick = self._operations.pick

    def write_cross_attention(self, index: int, encoded: Array) -> None:
        self.cache.restart(index, 0)
        sizes = self.layers.shape
        paddings: Sequence[Padding | None] = [None] * sizes.decoder_layers
        n_from_table = n_sampled = 0
        if isinstance(self._padding, PaddingTable):
            paddings = self._padding.after(len(encoded), self._stride)
            n_from_table = self._padding.n_counted
        elif self._padding:
            paddings = [self._padding.counts(len(encoded), sizes.decoder_attention_heads)] * sizes.decoder_layers
            n_sampled = self._padding.n_leading(len(encoded))

        if not self.cache.memories:
            max_keys = n_from_table + sizes.max_source_positions // self._stride
            self.layers.allocate(self.cache, max_keys, self._padding.n_counted if self._padding else 0, encoded)
        self.layers.write_cross_attention(encoded, self.cache, index, paddings)
        self._n_keys[index] = n_from_table + len(encoded)
        self._n_leading[index] = n_from_table + n_sampled
        self._operations.clear_row(self.cache.self_layers, index)

    def restart(self, index: int, prompt_length: int) -> None:
        self.cache.restart(index, prompt_length)
        self._trees.restart(index)

    def release(self, index: int) -> None:
        """An idle row costs nothing."""

    def shorten(self, lengths: Mapping[int, int]) -> None:
        self.cache.shorten(lengths)

    def logits(self, sequences: Mapping[int, Sequence[int]], counts: Sequence[int]) -> Array:
        missing = {index: self._catch_up(index, sequence) for index, sequence in sequences.items()}
        states = self.layers(missing, self.cache, self._n_keys)
        if len(states) > sum(counts):
            ends = accumulate(len(tokens) for tokens in missing.values())
            wanted = [range(end - count, end) for end, count in zip(ends, counts, strict=True)]
            states = states[list(chain(*wanted))]
        self.states = states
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
            yield softmax(scores)[:, self._n_leading[index] :]

    def _catch_up(self, index: int, sequence: Sequence[int]) -> Sequence[int]:
        """A ring takes only `max_write` tokens at once. Feeds the missing ones in such chunks, but returns the last."""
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
