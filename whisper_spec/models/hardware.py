"""Choosing the device, the precision and the number of threads."""

import errno
import math
import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend

from whisper_spec.errors import ModelError, OptionError, WhisperSpecError, WhisperSpecWarning
from whisper_spec.kernels import binding
from whisper_spec.models.backend import Backend
from whisper_spec.models.float_backend import FloatBackend
from whisper_spec.models.int8_backend import Int8Backend
from whisper_spec.models.network import Shape
from whisper_spec.models.torch_settings import AttentionKernels, ThreadCount

# Not cuDNN's, which compiles anew for each length of the cache.
_ATTENTION_KERNELS = AttentionKernels([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])
_THREAD_COUNT = ThreadCount()
_CAPTURING = threading.RLock()  # no thread may wait for the device while another captures a graph
# Before it, attention on MPS misreads strided inputs, and a mask that the heads share. Ours has both.
_MPS_TORCH = (2, 13)
_OUT_OF_MEMORY_PHRASES = (
    "out of memory",  # CUDA, MPS
    "alloc_failed",  # cuBLAS, cuDNN
    "can't allocate memory",  # torch on a CPU
    "not enough memory",  # the same on Windows
    "cannot allocate memory",  # mapping a file
    "paging file is too small",  # the same on Windows
    "failed to allocate memory",  # ONNX Runtime
    "std::bad_alloc",
)


def choose_device(name: str, precision: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if precision != "int8" and torch.cuda.is_available() else "cpu")
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", name.lower()):
        raise OptionError(f"Unknown device {name!r}. Use auto, cpu, cuda, cuda:N or mps.")
    device = torch.device(name.lower())
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": torch.backends.mps.is_available()}[device.type]
    if (device.index or 0) >= present:
        raise OptionError(
            f"This torch build finds no {name} device. Use --device cpu, or install a torch that supports it."
        )
    if precision == "int8" and device.type != "cpu":
        raise OptionError(f"int8 runs only on the CPU. Use --precision float16 on {name}, or --device cpu.")
    if device.type == "mps" and _torch_release() < _MPS_TORCH:
        raise OptionError(
            f"MPS needs torch 2.13 or later: in {torch.__version__} its attention gives wrong results. "
            "Upgrade torch, or use --device cpu."
        )
    return device


def _torch_release() -> tuple[int, int]:
    major, minor = torch.__version__.split(".")[:2]
    return int(major), int(minor)


def graphs_are_on() -> bool:
    return os.environ.get("WHISPER_SPEC_CUDA_GRAPHS") == "1"


def is_out_of_memory(error: BaseException) -> bool:
    """On any device. Many allocators' failures arrive as plain errors, which only their text tells apart."""
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    if isinstance(error, WhisperSpecError):  # its text may quote a file's name
        return False
    if isinstance(error, OSError) and error.errno == errno.ENOMEM:
        return True
    text = getattr(error, "strerror", None) or str(error)
    return any(phrase in text.lower() for phrase in _OUT_OF_MEMORY_PHRASES)


@contextmanager
def reporting_out_of_memory(label: str, device: torch.device | None = None) -> Iterator[None]:
    """Around the loading of the model `label`."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        place = "" if device is None else f" on {device}"
        raise ModelError(
            f"Memory ran out while loading {label}{place}. Free some, or use a smaller model or precision."
        ) from error


def default_threads() -> int:
    """torch's count, which is the physical cores, within this process's affinity and container quota."""
    limits = [_THREAD_COUNT.current()]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroups 2 and 1
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names).split())
            if quota > 0:
                limits.append(math.ceil(quota / period))
    return min(limits)


@contextmanager
def computing(threads: int) -> Iterator[None]:
    """Our thread count and torch settings while we compute, and the caller's settings afterwards."""
    turn = _CAPTURING if graphs_are_on() else nullcontext()
    with turn, _THREAD_COUNT.set_to(threads), _ATTENTION_KERNELS.chosen(), torch.no_grad():
        yield


def kernels_take(shape: Shape) -> bool:
    heads = (shape.encoder_attention_heads, shape.decoder_attention_heads)
    return all(binding.takes_head_dim(shape.d_model // count) for count in heads)


def choose_backend(precision: str, device: torch.device, threads: int, shape: Shape) -> Backend:
    if precision == "auto" and device.type != "cpu":
        return FloatBackend("float16" if device.type == "cuda" else "float32", device)
    if precision not in ("auto", "int8"):
        return FloatBackend(precision, device)
    if not binding.INSTRUCTION_SETS:
        obstacle = "The int8 kernels were not built, for want of a C compiler at install time (add one and reinstall)"
    elif not kernels_take(shape):
        obstacle = "The int8 kernels need attention heads that are a multiple of 16 wide, up to 128"
    else:
        return Int8Backend(binding.Kernels(binding.chosen_instruction_set(), threads))
    if precision == "int8":
        raise OptionError(f"{obstacle}. Use --precision float32.")
    warnings.warn(f"{obstacle}. Running in float32, which is slower.", WhisperSpecWarning, stacklevel=2)
    return FloatBackend("float32", device)


def wait_for(device: torch.device) -> None:
    """So that a stage is timed with its own work on an accelerator, and not the next stage."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
