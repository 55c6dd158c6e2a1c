"""The C kernels as functions of numpy arrays."""

import ctypes
import importlib
import importlib.util
import math
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def _load_native() -> Any:
    """On Linux the kernels share torch's OpenMP runtime, and so its threads. That is loaded without torch itself,
    whose import takes longer than a short clip."""
    torch_spec = importlib.util.find_spec("torch")
    if sys.platform == "linux" and torch_spec and torch_spec.origin:
        with suppress(OSError):  # a torch that is built on the system's has none of its own
            ctypes.CDLL(str(Path(torch_spec.origin).parent / "lib" / "libgomp.so.1"))
    try:
        return importlib.import_module("whisper_spec.backends.kernels._native")
    except ImportError:
        return None


_native = _load_native()

INSTRUCTION_SETS: tuple[str, ...] = _native.INSTRUCTION_SETS if _native else ()  # fastest first
TILE_BODIES = {"amx": "avx512-vnni", "amx-model": "portable"}  # each with the body whose vectors it shares
PANEL = 32  # outputs
DEPTH = 16  # inputs
KEY_PANEL = 16
_CACHE_LINE = 64
_MANY_ROWS = 32  # from here on, aligning an array pays for the time that it takes
_FUSED_ROWS_A_THREAD = 96  # two blocks; with fewer, threads must share a block to stay busy
_FUSED_TILE_ROWS_A_THREAD = 256

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]


def takes_head_dim(head_dim: int) -> bool:
    return head_dim % KEY_PANEL == 0 and head_dim <= 128


def _aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Not filled, so that pages which are never written cost no memory."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(n_bytes + _CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE
    return buffer[start : start + n_bytes].view(dtype).reshape(shape)


def _new_rows(rows: int, width: int) -> Floats:
    return _aligned((rows, width), np.float32) if rows >= _MANY_ROWS else np.empty((rows, width), np.float32)


def tiled(weights: np.ndarray) -> np.ndarray:
    """From (outputs, inputs) to the kernels' layout: [panels][blocks][2 halves][4 steps][16 outputs][4 inputs]."""
    n_panels = len(weights) // PANEL
    return weights.reshape(n_panels, 2, 16, -1, 4, 4).transpose(0, 3, 1, 4, 2, 5).reshape(n_panels, -1)


def untiled(panels: np.ndarray) -> np.ndarray:
    return panels.reshape(len(panels), -1, 2, 4, 16, 4).transpose(0, 2, 4, 1, 3, 5).reshape(len(panels) * PANEL, -1)


class Linear:
    """The weights and columns of a `packing.PackedLinear`, with an optional layer norm before them."""

    def __init__(self, packed: Sequence[Any], outputs: int, norm: Any | None) -> None:
        self.outputs = outputs
        weights, columns = packed
        self.arrays = (np.asarray(weights), np.asarray(columns), None if norm is None else np.asarray(norm))


class PackedMemory:
    """One layer's keys and values as int16, for several rows: `n_merged` that each stand for some frames of padding,
    and then the encoder's frames."""

    def __init__(self, n_rows: int, heads: int, head_dim: int, max_frames: int, n_merged: int = 0) -> None:
        capacity = -(-(n_merged + max_frames) // KEY_PANEL) * KEY_PANEL * head_dim
        self.packed = _aligned((n_rows, heads, 2, capacity), np.int16)
        self.scales = np.zeros((n_rows, heads, 2), np.float32)
        self.log_counts = np.zeros((n_rows, heads, n_merged), np.float32)
        self.head_dim = head_dim
        self.key_starts: Ints = np.arange(heads + 1, dtype=np.int64) * head_dim  # see `Heads`
        self.is_encoders = False  # the tile unit packs and attends those as bfloat16

    @property
    def arguments(self) -> tuple[object, ...]:
        return self.packed, self.scales, self.key_starts, self.head_dim, self.is_encoders

    def key_panels(self, row: int, head: int, n_keys: int) -> tuple[np.ndarray, float]:
        """The integer keys of one of the decoder's heads, (panels, head_dim, KEY_PANEL), and their scale."""
        n_panels = math.ceil(n_keys / KEY_PANEL)
        pairs = self.packed[row, head, 0].reshape(-1, self.head_dim // 2, KEY_PANEL, 2)[:n_panels]
        return pairs.swapaxes(2, 3).reshape(n_panels, self.head_dim, KEY_PANEL), float(self.scales[row, head, 0])


class Kernels:
    def __init__(self, instruction_set: str, threads: int) -> None:
        self._setup = (instruction_set, threads)
        self._min_fused_rows = threads * (
            _FUSED_TILE_ROWS_A_THREAD if instruction_set in TILE_BODIES else _FUSED_ROWS_A_THREAD
        )

    def linear(self, x: Floats, layer: Linear, gelu: bool = False, residual: Floats | None = None) -> Floats:
        """x: (rows, inputs), whose rows may overlap or have gaps; residual: (rows, outputs)."""
        out = _new_rows(len(x), layer.outputs)
        _native.linear(*self._setup, x, *layer.arrays, gelu, residual, out)
        return out

    def linear_panels(self, x: Floats, layer: Linear, panels: Ints, out: Floats) -> None:
        """Overwrites only those panels of outputs in `out`."""
        _native.linear(*self._setup, x, *layer.arrays, False, None, out, panels)

    def feed_forward(self, x: Floats, widen: Linear, narrow: Linear) -> Floats:
        """x: (rows, width). Returns x plus `narrow` of the GELU of `widen`."""
        if len(x) < self._min_fused_rows:
            return self.linear(self.linear(x, widen, gelu=True), narrow, residual=x)
        out = _new_rows(*x.shape)
        _native.feed_forward(*self._setup, x, *widen.arrays, widen.outputs, *narrow.arrays, out)
        return out

    def pack(self, keys_values: Floats, memory: PackedMemory, row: int, merged: Floats | None = None) -> None:
        """keys_values: (frames, key width + width). The `merged` go before them, and are (n_merged, 2 * width), with
        room to spare after a narrow head's keys."""
        _native.pack(*self._setup, keys_values, *memory.arguments, row, merged)

    def attend(self, queries: Floats, memory: PackedMemory, spans: Ints) -> Floats:
        """queries: (tokens, key width); spans: (n, 4), each a row, its keys, its first token and count."""
        out = _new_rows(len(queries), memory.packed.shape[1] * memory.head_dim)
        _native.attend(*self._setup, queries, *memory.arguments, spans, out, memory.log_counts)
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
