"""Whisper's encoder and decoder, over either back end."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from whisper_spec.backends.interface import Array
from whisper_spec.backends.network.operations import Operations
from whisper_spec.cache.rows import RowCache
from whisper_spec.checkpoints.packed_store import Prepared
from whisper_spec.checkpoints.shape import Shape


def _load_layers(operations: Operations, prepared: Prepared, count: int) -> list[Any]:
    layers = [SimpleNamespace() for _ in range(count)]
    for name, tensors in prepared.items():
        index, _, part = name.partition(".")
        if index.isdigit():
            setattr(layers[int(index)], part, operations.load_linear(tensors))
    return layers


def _neighbourhoods(x: Tensor, stride: int) -> Tensor:
    """Each frame with the one before and after it, as overlapping rows, which makes a convolution a product."""
    frames, width = x.shape
    return F.pad(x, (0, 0, 1, 1)).as_strided((frames // stride, 3 * width), (stride * width, 1))


class Encoder:
    def __init__(self, shape: Shape, operations: Operations, prepared: Prepared) -> None:
        self.shape, self.operations = shape, operations
        self._conv1, self._conv2 = operations.load_linear(prepared["conv1"]), operations.load_linear(prepared["conv2"])
        self._positions = prepared["tables"]["positions"].to(operations.dtype)
        self._norm = prepared["tables"]["norm"].to(operations.dtype)
        self._layers = _load_layers(operations, prepared, shape.encoder_layers)

    def __call__(self, mels: Sequence[Tensor]) -> Tensor:
        """mels: for windows of one length, (2 * frames, mel bins). Returns (windows, frames, width)."""
        operations, linear, frames = self.operations, self.operations.linear, len(mels[0]) // 2
        x = operations.array(torch.cat([self._convolve(mel) for mel in mels]))
        for layer in self._layers:
            attended = operations.attend_frames(linear(x, layer.qkv), self.shape.encoder_attention_heads, frames)
            x = linear(attended, layer.out, residual=x)
            x = linear(linear(x, layer.fc1, gelu=True), layer.fc2, residual=x)
        return F.layer_norm(operations.tensor(x), x.shape[1:], self._norm[0], self._norm[1]).unflatten(0, (-1, frames))

    def _convolve(self, mel: Tensor) -> Tensor:
        operations, linear = self.operations, self.operations.linear
        x = linear(
            operations.array(_neighbourhoods(mel.to(operations.device, operations.dtype), 1)), self._conv1, gelu=True
        )
        positions = operations.array(self._positions[: len(x) // 2])
        x = linear(
            operations.array(_neighbourhoods(operations.tensor(x), 2)), self._conv2, gelu=True, residual=positions
        )
        return operations.tensor(x)


class Decoder:
    def __init__(self, shape: Shape, operations: Operations, prepared: Prepared) -> None:
        self.shape, self.operations = shape, operations
        self._embeddings = operations.array(prepared["tables"]["embeddings"])
        self._positions = operations.array(prepared["tables"]["positions"].to(operations.dtype))
        self._output = operations.load_linear(prepared["output"])
        self._layers = _load_layers(operations, prepared, shape.decoder_layers)
        self._heads = shape.decoder_attention_heads
        self._head_dim = shape.d_model // self._heads

    def write_cross_attention(self, encoded: Tensor, cache: RowCache, row: int) -> None:
        """Writes a window's cross-attention keys and values into one row. encoded: (frames, width)."""
        if not cache.memories:
            sizes = (len(cache.lengths), self._heads, self._head_dim, self.shape.max_source_positions)
            cache.memories = [self.operations.new_memory(*sizes) for _ in self._layers]
            for own in cache.self_layers:
                own.allocate(self._heads, self._head_dim, encoded)
        for layer, memory in zip(self._layers, cache.memories, strict=True):
            self.operations.write_memory(
                self.operations.linear(self.operations.array(encoded), layer.cross_kv), memory, row
            )

    def __call__(
        self,
        tokens: Mapping[int, Sequence[int]],
        cache: RowCache,
        frames: Mapping[int, int],
        cross_queries: list[Tensor] | None = None,
    ) -> Array:
        """Appends `tokens[row]` to each of those rows. Returns their states, row after row: (tokens, width).
        Each layer's cross-attention queries are added to `cross_queries`, for word alignment."""
        placement = cache.advance({row: len(new) for row, new in tokens.items()})
        ids = self.operations.array(np.array([token for new in tokens.values() for token in new]))
        positions = self.operations.array(placement.positions)
        return self.states(ids, positions, cache, self.operations.plan(placement, frames), cross_queries)

    def states(
        self, ids: Array, positions: Array, cache: RowCache, plan: Any, cross_queries: list[Tensor] | None = None
    ) -> Array:
        """The pass itself, which leaves the cache's lengths alone. ids and positions: (tokens,)."""
        operations, linear = self.operations, self.operations.linear
        x = self._positions[positions] + self._embeddings[ids]
        for layer, own, memory in zip(self._layers, cache.self_layers, cache.memories, strict=True):
            x = linear(operations.attend_self(linear(x, layer.qkv), own, plan), layer.out, residual=x)
            queries = linear(x, layer.cross_q)
            if cross_queries is not None:
                cross_queries.append(operations.tensor(queries))
            x = linear(operations.attend_memory(queries, memory, plan), layer.cross_out, residual=x)
            x = linear(linear(x, layer.fc1, gelu=True), layer.fc2, residual=x)
        return x

    def logits(self, states: Array) -> Array:
        """states: (positions, width). Returns (positions, vocab)."""
        return self.operations.linear(states, self._output)
