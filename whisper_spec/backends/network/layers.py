"""Whisper's encoder and decoder, over either set of operations."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from whisper_spec.backends.interface import Array
from whisper_spec.backends.network.operations import Heads, Operations, Padding
from whisper_spec.backends.network.padding_sample import PaddingSample
from whisper_spec.backends.network.padding_table import PaddingTable
from whisper_spec.cache.rows import RowCache
from whisper_spec.cache.timeline import Placement
from whisper_spec.checkpoints.checkpoint import Shape
from whisper_spec.checkpoints.packed_store import Prepared

Watcher = Callable[[int, Array], None]  # is shown an array of each layer, with the layer's index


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

        self.is_pruned = "pruned" in prepared
        head_dim = shape.d_model // shape.encoder_attention_heads
        whole_heads = np.full((shape.encoder_layers, shape.encoder_attention_heads), head_dim)
        key_dims = prepared["pruned"]["key_dims"] if self.is_pruned else whole_heads
        self._heads = [Heads(dims, head_dim, operations) for dims in key_dims]

    def whole(
        self, mels: Sequence[Array], on_qkv: Watcher | None = None, on_neurons: Watcher | None = None
    ) -> list[Array]:
        """mels: for each window, (2 * frames, mel bins). Returns (frames, width) for each. `on_qkv` is shown the
        queries, keys and values, (frames, 3 * width), and `on_neurons` what the feed-forward's GELU is given."""
        x = self.operations.concatenate([self._embed(mel) for mel in mels])
        for index in range(len(self._layers)):
            x = self._layer(x, index, len(mels), None, on_qkv, on_neurons)
        return self._outputs(x, len(mels))

    def with_table(self, mels: Sequence[Array], table: PaddingTable, stride: int = 1) -> list[Array]:
        """For windows of one length, under 30 s. After the first layer, `stride` frames become their mean."""
        n_frames = len(mels[0]) // 2
        paddings = table.after(n_frames)
        x = self.operations.concatenate([self._embed(mel) for mel in mels])
        for index in range(len(self._layers)):
            if index == 1 and stride > 1:
                x = _pooled(x, n_frames, stride)
                paddings = table.after(n_frames // stride, stride)
            x = self._layer(x, index, len(mels), paddings[index])
        return self._outputs(x, len(mels))

    def with_sample(self, mels: Sequence[Array], sample: PaddingSample) -> list[Array]:
        """For windows of one length, whose last few mel frames must be pure padding: `Whisper.input_length` leaves
        half a second of it. See `PaddingSample` for the result."""
        n_positions = self.shape.max_source_positions
        n_frames = len(mels[0]) // 2 - 1  # the convolutions take the last frame for the window's end, so it is left out
        if not sample.saves_work(n_frames):
            last_repeated = np.arange(2 * n_positions).clip(max=len(mels[0]) - 1)
            return self.whole([mel[last_repeated] for mel in mels])

        # The convolutions make the same of every frame of padding, except the last, which has an edge beside it.
        positions = np.concatenate([sample.after(n_frames).frames, np.arange(n_frames)])
        sources = np.where(positions == n_positions - 1, n_frames, positions.clip(max=n_frames - 1))
        x = self.operations.concatenate([self._convolve(mel)[sources] + self._positions[positions] for mel in mels])
        padding = sample.counts(len(positions), self.shape.encoder_attention_heads)
        for index in range(len(self._layers)):
            x = self._layer(x, index, len(mels), padding)
        return self._outputs(x, len(mels))

    def _embed(self, mel: Array) -> Array:
        return self._convolve(mel, plus=self._positions[: len(mel) // 2])

    def _convolve(self, mel: Array, plus: Array | None = None) -> Array:
        operations = self.operations
        x = operations.linear(operations.neighbourhoods(operations.activations(mel), 1), self._conv1, gelu=True)
        return operations.linear(operations.neighbourhoods(x, 2), self._conv2, gelu=True, residual=plus)

    def _layer(
        self,
        x: Array,
        index: int,
        n_windows: int,
        padding: Padding | None,
        on_qkv: Watcher | None = None,
        on_neurons: Watcher | None = None,
    ) -> Array:
        """x: (windows * frames, width)."""
        operations, layer, heads = self.operations, self._layers[index], self._heads[index]
        qkv = operations.linear(x, layer.qkv)
        if on_qkv:
            on_qkv(index, heads.widened(qkv))
        attended = operations.attend_frames(qkv, heads, len(x) // n_windows, padding)
        x = operations.linear(attended, layer.out, residual=x)
        if on_neurons:
            on_neurons(index, operations.linear(x, layer.fc1))
        return operations.feed_forward(x, layer.fc1, layer.fc2)

    def _outputs(self, x: Array, n_windows: int) -> list[Array]:
        x = self.operations.layer_norm(x, self._norm)
        return list(x.reshape(n_windows, -1, x.shape[1]))


class Decoder:
    def __init__(self, shape: Shape, operations: Operations, prepared: Prepared) -> None:
        self.shape = shape
        self.operations = operations
        self._embeddings = prepared["tables"]["embeddings"]
        self._positions = operations.activations(prepared["tables"]["positions"])
        self.output = operations.load_linear(prepared["output"])
        self._norm = operations.activations(prepared["output"]["norm"])
        self._layers = _load_layers(operations, prepared, shape.decoder_layers)
        self._heads = shape.decoder_attention_heads
        self._head_dim = shape.d_model // self._heads

    def cross_keys_values(self, encoded: Array) -> Iterator[Array]:
        """encoded: (frames, width). Yields each layer's: (frames, 2 * width)."""
        for layer in self._layers:
            yield self.operations.linear(encoded, layer.cross_kv)

    def allocate(self, cache: RowCache, max_keys: int, n_counted: int, like: Array) -> None:
        """See `Operations.new_memory`."""
        n_rows = self.operations.first_rows(len(cache.lengths))
        sizes = (n_rows, self._heads, self._head_dim, max_keys, n_counted)
        cache.memories = [self.operations.new_memory(*sizes) for _ in self._layers]
        for own in cache.self_layers:
            own.allocate(self._heads, self._head_dim, like, n_rows)

    def write_cross_attention(
        self, encoded: Array, cache: RowCache, row: int, paddings: Sequence[Padding | None]
    ) -> None:
        """encoded: (states, width). paddings: by layer."""
        self.operations.make_room(cache, row)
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

    def last_hidden(self, states: Array) -> Array:
        """After the final layer norm, which `logits` applies by itself. states: (positions, width)."""
        return self.operations.layer_norm(states, self._norm)

    def logits(self, states: Array) -> Array:
        """states: (positions, width). Returns (positions, vocab)."""
        return self.operations.linear(states, self.output)
