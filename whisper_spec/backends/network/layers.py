"""Whisper's encoder and decoder, over either set of operations."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from whisper_spec.backends.interface import Array
from whisper_spec.backends.network.operations import Operations
from whisper_spec.backends.network.padding import N_MERGED, PaddingTable
from whisper_spec.cache.rows import RowCache
from whisper_spec.cache.timeline import Placement
from whisper_spec.checkpoints.packed_store import Prepared
from whisper_spec.checkpoints.shape import Shape


def _load_layers(operations: Operations, prepared: Prepared, count: int) -> list[Any]:
    layers = [SimpleNamespace() for _ in range(count)]
    for name, tensors in prepared.items():
        index, _, part = name.partition(".")
        if index.isdigit():
            setattr(layers[int(index)], part, operations.load_linear(tensors))
    return layers


def _pooled(x: Array, n_frames: int, stride: int) -> Array:
    """x: (windows * n_frames, width). A window's last frames are padding, and those left over are dropped."""
    width = x.shape[1]
    whole = x.reshape(-1, n_frames, width)[:, : n_frames - n_frames % stride]
    return whole.reshape(-1, stride, width).mean(1)


class Encoder:
    def __init__(self, shape: Shape, operations: Operations, prepared: Prepared) -> None:
        self.shape = shape
        self.operations = operations
        self._conv1 = operations.load_linear(prepared["conv1"])
        self._conv2 = operations.load_linear(prepared["conv2"])
        self._positions = operations.activations(prepared["tables"]["positions"])
        self._norm = operations.activations(prepared["tables"]["norm"])
        self._layers = _load_layers(operations, prepared, shape.encoder_layers)

    def __call__(
        self,
        mels: Sequence[Array],
        table: PaddingTable | None = None,
        on_keys_values: Callable[[int, Array], None] | None = None,
        stride: int = 1,
    ) -> list[Array]:
        """mels: for windows of one length, (2 * frames, mel bins). Returns (frames, width) for each.
        The `table` stands for the frames after those. `on_keys_values` is shown each layer's.
        After the first layer, each `stride` frames become their mean."""
        operations, linear = self.operations, self.operations.linear
        n_frames = len(mels[0]) // 2
        paddings = table.after(n_frames) if table else [None] * len(self._layers)
        x = operations.concatenate([self._convolve(operations.activations(mel)) for mel in mels])
        for index, layer in enumerate(self._layers):
            if index == 1 and table and stride > 1:
                x = _pooled(x, n_frames, stride)
                n_frames //= stride
                paddings = table.after(n_frames, stride)
            qkv = linear(x, layer.qkv)
            if on_keys_values:
                on_keys_values(index, qkv[:, self.shape.d_model :])
            attended = operations.attend_frames(qkv, self.shape.encoder_attention_heads, n_frames, paddings[index])
            x = linear(attended, layer.out, residual=x)
            x = operations.feed_forward(x, layer.fc1, layer.fc2)
        x = operations.layer_norm(x, self._norm)
        return [x[start : start + n_frames] for start in range(0, len(x), n_frames)]

    def _convolve(self, mel: Array) -> Array:
        operations = self.operations
        x = operations.linear(operations.neighbourhoods(mel, 1), self._conv1, gelu=True)
        positions = self._positions[: len(x) // 2]
        return operations.linear(operations.neighbourhoods(x, 2), self._conv2, gelu=True, residual=positions)


class Decoder:
    def __init__(self, shape: Shape, operations: Operations, prepared: Prepared) -> None:
        self.shape = shape
        self.operations = operations
        self._embeddings = prepared["tables"]["embeddings"]
        self._positions = operations.activations(prepared["tables"]["positions"])
        self.output = operations.load_linear(prepared["output"])
        self._layers = _load_layers(operations, prepared, shape.decoder_layers)
        self._heads = shape.decoder_attention_heads
        self._head_dim = shape.d_model // self._heads

    def cross_keys_values(self, encoded: Array) -> Iterator[Array]:
        """encoded: (frames, width). Yields each layer's: (frames, 2 * width)."""
        for layer in self._layers:
            yield self.operations.linear(encoded, layer.cross_kv)

    def write_cross_attention(
        self, encoded: Array, cache: RowCache, row: int, table: PaddingTable | None, stride: int = 1
    ) -> None:
        """encoded: (frames / stride, width). A cache is used either always with a table and a stride, or never."""
        if not cache.memories:
            sizes = (len(cache.lengths), self._heads, self._head_dim, self.shape.max_source_positions // stride)
            cache.memories = [self.operations.new_memory(*sizes, N_MERGED if table else 0) for _ in self._layers]
            for own in cache.self_layers:
                own.allocate(self._heads, self._head_dim, encoded)
        paddings = table.after(len(encoded), stride) if table else [None] * len(self._layers)
        for keys_values, padding, memory in zip(self.cross_keys_values(encoded), paddings, cache.memories, strict=True):
            self.operations.write_memory(keys_values, memory, row, padding)

    def __call__(
        self,
        tokens: Mapping[int, Sequence[int]],
        cache: RowCache,
        n_keys: Mapping[int, int],
        cross_queries: list[Array] | None = None,
    ) -> Array:
        """Appends `tokens[row]` to each of those rows. Returns their states, row after row: (tokens, width).
        `n_keys`: in each row's cross-attention. Each layer's queries to it are added to `cross_queries`."""
        placement = cache.advance({row: len(new) for row, new in tokens.items()})
        return self.placed([token for new in tokens.values() for token in new], placement, cache, n_keys, cross_queries)

    def placed(
        self,
        tokens: Sequence[int],
        placement: Placement,
        cache: RowCache,
        n_keys: Mapping[int, int],
        cross_queries: list[Array] | None = None,
    ) -> Array:
        """For tokens that have their slots."""
        ids = self.operations.array(np.array(tokens))
        positions = self.operations.array(placement.positions)
        return self.states(ids, positions, cache, self.operations.plan(placement, n_keys), cross_queries)

    def states(
        self, ids: Array, positions: Array, cache: RowCache, plan: Any, cross_queries: list[Array] | None = None
    ) -> Array:
        """The pass itself, which leaves the cache's lengths alone. ids and positions: (tokens,)."""
        operations, linear = self.operations, self.operations.linear
        x = self._positions[positions] + self._embeddings[ids]
        for layer, own, memory in zip(self._layers, cache.self_layers, cache.memories, strict=True):
            attended = operations.attend_self(linear(x, layer.qkv), own, plan)
            x = linear(attended, layer.out, residual=x)
            queries = linear(x, layer.cross_q)
            if cross_queries is not None:
                cross_queries.append(queries)
            attended = operations.attend_memory(queries, memory, plan)
            x = linear(attended, layer.cross_out, residual=x)
            x = operations.feed_forward(x, layer.fc1, layer.fc2)
        return x

    def logits(self, states: Array) -> Array:
        """states: (positions, width). Returns (positions, vocab)."""
        return self.operations.linear(states, self.output)
