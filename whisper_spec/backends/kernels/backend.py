"""Our network in int8, on the C kernels. Only preparing its weights needs torch."""

from __future__ import annotations

import sysconfig
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from whisper_spec.backends.hardware import Device
from whisper_spec.backends.interface import Array
from whisper_spec.backends.kernels import binding
from whisper_spec.backends.kernels.binding import Floats, Kernels, Linear, PackedMemory
from whisper_spec.backends.kernels.instruction_set import chosen_instruction_set
from whisper_spec.backends.kernels.sketch import SketchedOutput, prepare_sketch
from whisper_spec.backends.network.loading import NetworkBackend
from whisper_spec.backends.network.operations import Heads, Keeper, LinearWeights, Operations, Padding
from whisper_spec.cache.rows import RowCache, Slots
from whisper_spec.cache.timeline import Placement
from whisper_spec.checkpoints.checkpoint import Checkpoint, Shape
from whisper_spec.checkpoints.packed_store import Prepared, load_or_pack
from whisper_spec.errors import KernelsUnavailableError, UnsupportedError

if TYPE_CHECKING:
    from torch import Tensor


class KernelBackend(NetworkBackend):
    def __init__(self, precision: str, device: Device, threads: int) -> None:
        if precision not in ("auto", "int8") or device.type != "cpu":
            raise UnsupportedError("The kernels run only int8, on the CPU. Leave out --backend, or use torch.")
        super().__init__("int8", device, threads)

    @cached_property
    def operations(self) -> Operations:  # type: ignore[override]
        return kernel_operations(self.threads)

    def check(self, checkpoint: Checkpoint) -> None:
        super().check(checkpoint)
        check_built()
        shape = Shape.of(checkpoint)
        for n_heads in (shape.encoder_attention_heads, shape.decoder_attention_heads):
            if not binding.takes_head_dim(shape.d_model // n_heads):
                raise KernelsUnavailableError(
                    f"The int8 kernels need attention heads that are a multiple of 16 wide, up to 128, "
                    f"and {checkpoint.label}'s are not"
                )

    def keep(self, sources: list[Checkpoint], part: str, prepare: Callable[[], Prepared]) -> Prepared:
        if part.startswith(("padding", "pruned")):  # it is made by the kernels, whose bits go by the instruction set
            part += f" {chosen_instruction_set()}"
        return load_or_pack([path for checkpoint in sources for path in checkpoint.weight_files], part, prepare)


def kernel_operations(threads: int) -> KernelOperations:
    check_built()
    return KernelOperations(binding.Kernels(chosen_instruction_set(), threads))


def check_built() -> None:
    if not binding.INSTRUCTION_SETS:
        raise KernelsUnavailableError(f"The int8 kernels were not built, {_why_not_built()}")


def _why_not_built() -> str:
    """pip hides the output of an optional build, so this is all that the user learns of its failure."""
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        package = f"python{sysconfig.get_python_version()}-dev"
        return f"because Python's headers are missing (install them, as {package} or python3-devel, and reinstall)"
    return "because no C compiler worked at install time (add one and reinstall; pip install -v shows the build)"


class _Plan(NamedTuple):
    placement: Placement
    spans: NDArray[np.int64]


class KernelOperations:
    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels
        self.linear = kernels.linear
        self.feed_forward = kernels.feed_forward
        self.pick = kernels.pick

    def array(self, data: Array) -> np.ndarray:
        return np.asarray(data)

    def activations(self, data: Array) -> Floats:
        return np.asarray(data, np.float32)

    def numpy(self, array: Floats) -> Floats:
        return array

    def concatenate(self, arrays: Sequence[Floats]) -> Floats:
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    def prepare_linear(self, weights: LinearWeights) -> dict[str, np.ndarray]:
        from whisper_spec.backends.kernels.packing import pack_linear

        prepared = pack_linear(weights.weight, weights.bias)._asdict() | {"outputs": np.array([len(weights.weight)])}
        if weights.norm is not None:
            prepared["norm"] = weights.norm.float().numpy()
        return prepared

    def prepare_table(self, table: Tensor) -> np.ndarray:
        return table.half().numpy().copy()  # Whisper was trained in float16, so nothing is lost

    def load_linear(self, prepared: Mapping[str, np.ndarray]) -> Linear:
        return Linear((prepared["weights"], prepared["columns"]), int(prepared["outputs"][0]), prepared.get("norm"))

    def rough_output(self, layer: Linear, keep: Keeper) -> Callable[[Floats], Floats]:
        return SketchedOutput(self._kernels, layer, keep(f"sketch {layer.outputs}", partial(prepare_sketch, layer)))

    def layer_norm(self, x: Floats, norm: Floats) -> Floats:
        normed = x - x.mean(axis=1, keepdims=True)
        variances = np.einsum("fw,fw->f", normed, normed) / x.shape[1]
        normed /= np.sqrt(variances + 1e-5)[:, None]
        normed *= norm[0]
        normed += norm[1]
        return normed

    def neighbourhoods(self, x: Floats, stride: int) -> Floats:
        frames, width = x.shape
        padded = np.pad(x, ((1, 1), (0, 0)))
        return as_strided(padded, (frames // stride, 3 * width), (stride * width * x.itemsize, x.itemsize))

    def new_memory(self, n_rows: int, heads: int, head_dim: int, max_keys: int, n_counted: int) -> PackedMemory:
        return PackedMemory(n_rows, heads, head_dim, max_keys - n_counted, n_counted)

    def first_rows(self, n_rows: int) -> int:
        return n_rows  # pages that are never written cost nothing

    def make_room(self, cache: RowCache, row: int) -> None:
        """Every row is there already."""

    def write_memory(self, keys_values: Floats, memory: PackedMemory, row: int, padding: Padding | None) -> None:
        if padding:
            memory.log_counts[row] = padding.log_counts
        self._kernels.pack(keys_values, memory, row, padding.keys_values if padding else None)

    def clear_row(self, layers: Sequence[Slots], row: int) -> None:
        """The kernels never read a masked slot."""

    def attend_frames(self, qkv: Floats, heads: Heads, frames: int, padding: Padding | None) -> Floats:
        starts = range(0, len(qkv), frames)
        n_counted = padding.log_counts.shape[1] if padding else 0
        n_keys = frames + n_counted if padding and padding.keys_values is not None else frames
        memory = self.new_memory(len(starts), heads.count, heads.head_dim, n_keys, n_counted)
        memory.key_starts = heads.key_starts
        memory.is_encoders = True
        for row, start in enumerate(starts):
            self.write_memory(qkv[start : start + frames, heads.key_width :], memory, row, padding)
        spans = np.array([(row, n_keys, start, frames) for row, start in enumerate(starts)], np.int64)
        return self._kernels.attend(qkv[:, : heads.key_width], memory, spans)

    def plan(self, placement: Placement, n_keys: Mapping[int, int]) -> _Plan:
        spans, first = [], 0
        for row, count in placement.counts.items():
            spans.append((row, n_keys[row], first, count))
            first += count
        return _Plan(placement, np.array(spans, np.int64))

    def attend_self(self, qkv: Floats, layer: Slots, plan: _Plan) -> Floats:
        at = plan.placement
        return self._kernels.self_attend(qkv, layer.keys, layer.values, at.rows, at.slots, at.visible)

    def attend_memory(self, queries: Floats, memory: PackedMemory, plan: _Plan) -> Floats:
        return self._kernels.attend(queries, memory, plan.spans)

    def scores(self, queries: Floats, memory: PackedMemory, row: int, head: int, n_keys: int) -> Floats:
        """Integers in float64 multiply exactly, so no bit depends on how the library splits the product."""
        panels, key_step = memory.key_panels(row, head, n_keys)
        steps = np.abs(queries).max(axis=1, keepdims=True).clip(1e-30) / 32767
        # One large product would wake BLAS's own threads, which then spin on the cores that the kernels need.
        by_panel = np.round(queries / steps).astype(np.float64) @ panels.astype(np.float64)
        products = by_panel.swapaxes(0, 1).reshape(len(queries), -1)[:, :n_keys]
        scores = products.astype(np.float32) * (steps * key_step / memory.head_dim**0.5)
        scores[:, : memory.log_counts.shape[2]] += memory.log_counts[row, head]
        return scores
