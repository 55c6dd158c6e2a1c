"""The operations that the Whisper network is written in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from whisper_spec.backends.interface import Array
from whisper_spec.cache.rows import Slots
from whisper_spec.cache.timeline import Placement


@dataclass(frozen=True)
class LinearWeights:
    weight: Tensor  # (outputs, inputs)
    bias: Tensor | None = None
    norm: Tensor | None = None  # (2, inputs): the gain and shift of a layer norm before the product


class Operations(Protocol):
    """Layers, memories, plans and arrays are each back end's own types. Activations are (tokens, width) arrays."""

    precision: str
    device: torch.device
    dtype: torch.dtype  # of activations

    def array(self, data: Tensor | np.ndarray) -> Array:
        """On the device, of the same type, and with no copy where none is needed."""

    def tensor(self, array: Array) -> Tensor: ...

    def prepare_linear(self, weights: LinearWeights) -> dict[str, Tensor]:
        """The tensors that `load_linear` needs, in a form that can be saved."""

    def prepare_table(self, table: Tensor) -> Tensor:
        """An embedding table as it is kept in memory."""

    def load_linear(self, prepared: Mapping[str, Tensor]) -> Any: ...

    def linear(self, x: Array, layer: Any, gelu: bool = False, residual: Array | None = None) -> Array: ...

    def new_memory(self, n_rows: int, heads: int, head_dim: int, max_frames: int) -> Any:
        """Room for one layer's keys and values over the encoder's frames."""

    def write_memory(self, keys_values: Array, memory: Any, row: int) -> None:
        """keys_values: (frames, 2 * width)."""

    def clear_row(self, layers: Sequence[Slots], row: int) -> None:
        """Removes whatever of a row's old self-attention keys and values could harm its next window."""

    def attend_frames(self, qkv: Array, heads: int, frames: int) -> Array:
        """The encoder's attention. qkv: (windows * frames, 3 * width)."""

    def plan(self, placement: Placement, frames: Mapping[int, int]) -> Any:
        """What one decoder pass's attention needs, worked out once for all layers. frames: by row."""

    def attend_self(self, qkv: Array, layer: Slots, plan: Any) -> Array:
        """Stores the new keys and values, then attends. qkv: (tokens, 3 * width)."""

    def attend_memory(self, queries: Array, memory: Any, plan: Any) -> Array: ...

    def scores(self, queries: Tensor, memory: Any, row: int, head: int, frames: int) -> Tensor:
        """One head's attention before the softmax. queries: (tokens, head_dim). Returns float32 (tokens, frames)."""

    def pick(self, logits: Array, biases: Array, allowed: Array, noise: Array | None) -> tuple[Array, Array]:
        """See `kernels.twins.pick`."""
