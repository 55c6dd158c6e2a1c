"""The operations that the Whisper network is written in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from whisper_spec.backends.interface import Array
from whisper_spec.cache.rows import RowCache, Slots
from whisper_spec.cache.timeline import Placement
from whisper_spec.checkpoints.packed_store import Prepared

if TYPE_CHECKING:
    from torch import Tensor

# Runs a function that prepares arrays from a network's checkpoints, or recalls its result by a name.
Keeper = Callable[[str, Callable[[], Prepared]], Prepared]


@dataclass(frozen=True)
class LinearWeights:
    weight: Tensor  # (outputs, inputs)
    bias: Tensor | None = None
    norm: Tensor | None = None  # (2, inputs): the gain and shift of a layer norm before the product


class Heads:
    """The columns of an encoder layer's queries, keys and values. Pruning makes each head's queries and keys narrower
    than its values. Scores are scaled by `head_dim` all the same."""

    def __init__(self, key_dims: Iterable[int], head_dim: int, operations: Operations) -> None:
        self.key_starts = np.cumsum([0, *key_dims], dtype=np.int64)
        self.count = len(self.key_starts) - 1
        self.head_dim = head_dim
        self.key_width = int(self.key_starts[-1])
        has_direction = np.arange(head_dim) < np.diff(self.key_starts)[:, None]
        is_kept = np.ravel([has_direction, has_direction, np.ones_like(has_direction)])
        self._is_kept = operations.activations(is_kept)
        self._sources = operations.array(is_kept.cumsum() - 1)

    def widened(self, qkv: Array) -> Array:
        """With zeros after each narrow head's queries and keys, which change no score.
        qkv: (frames, 2 * key_width + width). Returns (frames, 3 * width)."""
        if qkv.shape[1] == len(self._sources):
            return qkv
        return qkv[:, self._sources] * self._is_kept


class Padding(NamedTuple):
    """What one attention layer sees of one window's padding: its first keys, which each stand for several frames."""

    keys_values: Array | None  # (counted, 2 * width) from a table, or None where the window's first states give them
    log_counts: Array  # (heads, counted), added to their scores


class Operations(Protocol):
    """Layers, memories, plans and arrays are each back end's own types. Activations are (tokens, width) arrays."""

    def array(self, data: Array) -> Array:
        """On the device, of the same type, and with no copy where none is needed."""

    def activations(self, data: Array) -> Array:
        """On the device, in the type that the network computes in."""

    def numpy(self, array: Array) -> np.ndarray:
        """In float32."""

    def concatenate(self, arrays: Sequence[Array]) -> Array: ...

    def prepare_linear(self, weights: LinearWeights) -> dict[str, Array]:
        """What `load_linear` needs, in a form that can be saved."""

    def prepare_table(self, table: Tensor) -> Array:
        """An embedding table as it is kept in memory."""

    def load_linear(self, prepared: Mapping[str, Array]) -> Any: ...

    def linear(self, x: Array, layer: Any, gelu: bool = False, residual: Array | None = None) -> Array: ...

    def feed_forward(self, x: Array, widen: Any, narrow: Any) -> Array:
        """x plus the layer `narrow` of the GELU of the layer `widen`."""

    def rough_output(self, layer: Any, keep: Keeper) -> Callable[[Array], Array]:
        """The output layer for a draft, which needs only its best logits to be right."""

    def layer_norm(self, x: Array, norm: Array) -> Array:
        """norm: (2, width), the gain and the shift."""

    def neighbourhoods(self, x: Array, stride: int) -> Array:
        """Each frame with the one before and after it, as overlapping rows, which makes a convolution a product.
        x: (frames, width). Returns (frames / stride, 3 * width)."""

    def attend_frames(self, qkv: Array, heads: Heads, frames: int, padding: Padding | None) -> Array:
        """The encoder's attention. qkv: (windows * frames, 2 * key width + width)."""

    def new_memory(self, n_rows: int, heads: int, head_dim: int, max_keys: int, n_counted: int) -> Any:
        """Room for one layer's keys and values, of which the first `n_counted` are the padding's."""

    def first_rows(self, n_rows: int) -> int:
        """How many of a cache's rows to allocate before any is used."""

    def make_room(self, cache: RowCache, row: int) -> None:
        """Allocates more of its rows, if that one is not among them."""

    def write_memory(self, keys_values: Array, memory: Any, row: int, padding: Padding | None) -> None:
        """keys_values: (frames, 2 * width)."""

    def clear_row(self, layers: Sequence[Slots], row: int) -> None:
        """Removes whatever of a row's old self-attention keys and values could harm its next window."""

    def plan(self, placement: Placement, n_keys: Mapping[int, int]) -> Any:
        """What one decoder pass's attention needs, worked out once for all layers. n_keys: in each row's memory."""

    def attend_self(self, qkv: Array, layer: Slots, plan: Any) -> Array:
        """Stores the new keys and values, then attends. qkv: (tokens, 3 * width)."""

    def attend_memory(self, queries: Array, memory: Any, plan: Any) -> Array: ...

    def scores(self, queries: Array, memory: Any, row: int, head: int, n_keys: int) -> np.ndarray:
        """One head's attention before the softmax, with the padding's counts. queries: (tokens, head_dim).
        Returns (tokens, n_keys)."""

    def pick(self, logits: Array, biases: Array, allowed: Array, noise: Array | None) -> tuple[Array, Array]:
        """See `kernels.twins.pick`."""
