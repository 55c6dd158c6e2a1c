"""Our network in int8, on the CPU."""

import sysconfig
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from whisper_spec.backends.hardware import Device
from whisper_spec.backends.kernels import binding
from whisper_spec.backends.kernels.instruction_set import chosen_instruction_set
from whisper_spec.backends.kernels.operations import KernelOperations
from whisper_spec.backends.network.loading import NetworkBackend
from whisper_spec.backends.network.operations import Operations
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.checkpoints.packed_store import Prepared, load_or_pack
from whisper_spec.checkpoints.shape import Shape
from whisper_spec.errors import KernelsUnavailableError, UnsupportedError


class KernelBackend(NetworkBackend):
    def __init__(self, precision: str, device: Device, threads: int) -> None:
        if precision not in ("auto", "int8") or device.type != "cpu":
            raise UnsupportedError("The kernels run only int8, on the CPU. Leave out --backend, or use torch.")
        super().__init__("int8", device, threads)

    @cached_property
    def operations(self) -> Operations:  # type: ignore[override]
        return KernelOperations(binding.Kernels(chosen_instruction_set(), self.threads))

    def check(self, checkpoint: Checkpoint) -> None:
        super().check(checkpoint)
        if not binding.INSTRUCTION_SETS:
            raise KernelsUnavailableError(f"The int8 kernels were not built, {_why_not_built()}")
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


def _why_not_built() -> str:
    """pip hides the output of an optional build, so this is all that the user learns of its failure."""
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        package = f"python{sysconfig.get_python_version()}-dev"
        return f"because Python's headers are missing (install them, as {package} or python3-devel, and reinstall)"
    return "because no C compiler worked at install time (add one and reinstall; pip install -v shows the build)"
