"""The C kernels as functions of numpy arrays."""

import importlib
import os
from typing import Any

import numpy as np
import torch  # before the extension, so that it finds torch's OpenMP runtime and shares its threads
from numpy.typing import NDArray
from torch import Tensor

from whisper_spec.backends.kernels.packing import PackedLinear
from whisper_spec.errors import OptionError

try:
    _native: Any = importlib.import_module("whisper_spec.backends.kernels._native")
except ImportError:
    _native = None

INSTRUCTION_SETS: tuple[str, ...] = _native.INSTRUCTION_SETS if _native else ()  # fastest first
INSTRUCTION_SET_VARIABLE = "WHISPER_SPEC_KERNELS"
KEY_PANEL = 16

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]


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


def _new_rows(rows: int, width: int) -> Floats:
    """torch aligns its memory, which pays in the encoder. numpy is quicker to call, which pays in the decoder."""
    if rows > 256:
        return torch.empty(rows, width, dtype=torch.float32, device="cpu").numpy()
    return np.empty((rows, width), np.float32)


class Kernels:
    def __init__(self, instruction_set: str, threads: int) -> None:
        self._setup = (instruction_set, threads)

    def linear(self, x: Floats, layer: Linear, gelu: bool = False, residual: Floats | None = None) -> Floats:
        """x: (rows, inputs), whose rows may overlap or have gaps; residual: (rows, outputs)."""
        out = _new_rows(len(x), layer.outputs)
        _native.linear(*self._setup, x, *layer.arrays, gelu, residual, out)
        return out

    def pack(self, keys_values: Floats, memory: PackedMemory, row: int) -> None:
        """keys_values: (frames, 2 * heads * head_dim)."""
        _native.pack(*self._setup, keys_values, memory.packed, memory.scales, row)

    def attend(self, queries: Floats, memory: PackedMemory, spans: Ints) -> Floats:
        """queries: (tokens, heads * head_dim); spans: (n, 4), each a row, its frames, its first token and count."""
        out = _new_rows(*queries.shape)
        _native.attend(*self._setup, queries, memory.packed, memory.scales, spans, out)
        return out

    def self_attend(
        self, qkv: Floats, keys: Floats, values: Floats, rows: Ints, slots: Ints, visible: NDArray[np.bool_]
    ) -> Floats:
        """`twins.store`, then `twins.attend` for each token. visible: (tokens, width)."""
        out = _new_rows(len(qkv), qkv.shape[1] // 3)
        _native.self_attend(*self._setup, qkv, keys, values, rows, slots, visible, out)
        return out

    def pick(self, logits: Floats, biases: Floats, allowed: Ints, noise: Floats | None) -> tuple[Ints, Floats]:
        """See `twins.pick`."""
        tokens, logprobs = np.empty(len(logits), np.int64), np.empty(len(logits), np.float32)
        _native.pick(*self._setup, logits, biases, allowed, noise, tokens, logprobs)
        return tokens, logprobs
