"""The C kernels as functions of CPU tensors."""

import importlib
import os
from typing import Any

import numpy as np
import torch  # before the extension, so that it finds torch's OpenMP runtime and shares its threads
from numpy.typing import NDArray
from torch import Tensor

from whisper_spec.errors import OptionError
from whisper_spec.kernels.packing import PackedLinear

try:
    _native: Any = importlib.import_module("whisper_spec.kernels._native")
except ImportError:
    _native = None

INSTRUCTION_SETS: tuple[str, ...] = _native.INSTRUCTION_SETS if _native else ()  # fastest first
INSTRUCTION_SET_VARIABLE = "WHISPER_SPEC_KERNELS"
KEY_PANEL = 16


def chosen_instruction_set() -> str:
    name = os.environ.get(INSTRUCTION_SET_VARIABLE) or INSTRUCTION_SETS[0]
    if name not in INSTRUCTION_SETS:
        raise OptionError(f"{INSTRUCTION_SET_VARIABLE}={name} cannot run here. Use {' or '.join(INSTRUCTION_SETS)}.")
    return name


def takes_head_dim(head_dim: int) -> bool:
    return head_dim % KEY_PANEL == 0 and head_dim <= 128


class Linear:
    """Packed weights with an optional layer norm before them, viewed as arrays once rather than at each call."""

    def __init__(self, packed: PackedLinear, outputs: int, norm: Tensor | None) -> None:
        self.outputs = outputs
        self.arrays = (packed.weights.numpy(), packed.columns.numpy(), None if norm is None else norm.numpy())


class PackedMemory:
    """One layer's keys and values over the encoder's frames, as int16, for several rows."""

    def __init__(self, n_rows: int, heads: int, head_dim: int, max_frames: int) -> None:
        capacity = -(-max_frames // KEY_PANEL) * KEY_PANEL * head_dim
        size = n_rows * heads * 2 * capacity
        buffer = np.zeros(size + 32, np.int16)
        self.packed = buffer[-buffer.ctypes.data % 64 // 2 :][:size].reshape(n_rows, heads, 2, capacity)
        self.scales = np.zeros((n_rows, heads, 2), np.float32)

    def keys(self, row: int, head: int, frames: int, head_dim: int) -> tuple[Tensor, float]:
        """One head's integer keys, (frames, head_dim), and their scale."""
        panels = torch.from_numpy(self.packed[row, head, 0]).view(-1, head_dim // 2, KEY_PANEL, 2)
        return panels.transpose(1, 2).reshape(-1, head_dim)[:frames], float(self.scales[row, head, 0])


class Kernels:
    def __init__(self, instruction_set: str, threads: int) -> None:
        self._setup = (instruction_set, threads)

    def linear(self, x: Tensor, layer: Linear, gelu: bool = False, residual: Tensor | None = None) -> Tensor:
        """x: (rows, inputs), whose rows may overlap or have gaps; residual: (rows, outputs)."""
        out = torch.empty(x.shape[0], layer.outputs, dtype=torch.float32, device="cpu")
        added = None if residual is None else residual.numpy()
        _native.linear(*self._setup, x.numpy(), *layer.arrays, gelu, added, out.numpy())
        return out

    def pack(self, keys_values: Tensor, memory: PackedMemory, row: int) -> None:
        """keys_values: (frames, 2 * heads * head_dim)."""
        _native.pack(*self._setup, keys_values.numpy(), memory.packed, memory.scales, row)

    def attend(self, queries: Tensor, memory: PackedMemory, spans: NDArray[np.int64]) -> Tensor:
        """queries: (tokens, heads * head_dim); spans: (n, 4), each a row, its frames, its first token and count."""
        out = queries.new_empty(queries.shape)
        _native.attend(*self._setup, queries.numpy(), memory.packed, memory.scales, spans, out.numpy())
        return out

    def self_attend(
        self,
        qkv: Tensor,
        keys: Tensor,
        values: Tensor,
        rows: NDArray[np.int64],
        slots: NDArray[np.int64],
        visible: NDArray[np.bool_],
    ) -> Tensor:
        """`twins.store`, then `twins.attend` for each token. visible: (tokens, width)."""
        out = qkv.new_empty(qkv.shape[0], qkv.shape[1] // 3)
        _native.self_attend(*self._setup, qkv.numpy(), keys.numpy(), values.numpy(), rows, slots, visible, out.numpy())
        return out

    def pick(self, logits: Tensor, biases: Tensor, allowed: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        """See `twins.pick`."""
        tokens, logprobs = allowed.new_empty(logits.shape[0]), logits.new_empty(logits.shape[0])
        arrays = (logits.numpy(), biases.numpy(), allowed.numpy(), None if noise is None else noise.numpy())
        _native.pick(*self._setup, *arrays, tokens.numpy(), logprobs.numpy())
        return tokens, logprobs
