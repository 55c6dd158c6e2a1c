"""The operations that the Whisper network is written in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from whisper_spec.cache.layers import FullLayer
from whisper_spec.cache.timeline import Placement


@dataclass(frozen=True)
class LinearWeights:
    weight: Tensor  # (outputs, inputs)
    bias: Tensor | None = None
    norm: Tensor | None = None  # (2, inputs): the gain and shift of a layer norm before the product


class Backend(Protocol):
    """Layers, memories and plans are each back end's own types. Activations are (tokens, width) tensors."""

    precision: str
    device: torch.device
    dtype: torch.dtype  # of activations

    def prepare_linear(self, weights: LinearWeights) -> dict[str, Tensor]:
        """The tensors that `load_linear` needs, in a form that can be saved."""

    def prepare_table(self, table: Tensor) -> Tensor:
        """An embedding table as it is kept in memory."""

    def load_linear(self, prepared: Mapping[str, Tensor]) -> Any: ...

    def linear(self, x: Tensor, layer: Any, gelu: bool = False, residual: Tensor | None = None) -> Tensor: ...

    def new_memory(self, n_rows: int, heads: int, head_dim: int, max_frames: int) -> Any:
        """Room for one layer's keys and values over the encoder's frames."""

    def remember(self, keys_values: Tensor, memory: Any, row: int) -> None:
        """keys_values: (frames, 2 * width)."""

    def attend_frames(self, qkv: Tensor, heads: int) -> Tensor:
        """The encoder's attention. qkv: (frames, 3 * width)."""

    def plan(self, placement: Placement, frames: Mapping[int, int]) -> Any:
        """What one decoder pass's attention needs, worked out once for all layers. frames: by row."""

    def attend_self(self, qkv: Tensor, layer: FullLayer, plan: Any) -> Tensor:
        """Stores the new keys and values, then attends. qkv: (tokens, 3 * width)."""

    def attend_memory(self, queries: Tensor, memory: Any, plan: Any) -> Tensor: ...

    def scores(self, queries: Tensor, memory: Any, row: int, head: int, frames: int) -> Tensor:
        """One head's attention before the softmax. queries: (tokens, head_dim). Returns float32 (tokens, frames)."""

    def pick(self, logits: Tensor, biases: Tensor, allowed: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        """See `kernels.twins.pick`."""
