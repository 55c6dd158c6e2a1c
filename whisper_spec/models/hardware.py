"""Choosing the device, the precision and the number of threads."""

import math
import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from whisper_spec.errors import OptionError, WhisperSpecWarning
from whisper_spec.kernels import binding
from whisper_spec.models.backend import Backend
from whisper_spec.models.float_backend import FloatBackend
from whisper_spec.models.int8_backend import Int8Backend
from whisper_spec.models.network import Shape

# Not cuDNN's, which compiles anew for each length of the cache.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_CAPTURING = threading.RLock()  # no thread may wait for the device while another captures a graph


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
    return device


def graphs_are_on() -> bool:
    return os.environ.get("WHISPER_SPEC_CUDA_GRAPHS") == "1"


def is_out_of_memory(error: RuntimeError) -> bool:
    """CUDA's libraries allocate for themselves, and torch passes their failures on as plain errors."""
    return isinstance(error, torch.OutOfMemoryError) or bool(re.search("ALLOC_FAILED|out of memory", str(error)))


def default_threads() -> int:
    """torch's count, which is the physical cores, within this process's affinity and container quota."""
    limits = [torch.get_num_threads()]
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
    before = torch.get_num_threads()
    if threads != before:
        torch.set_num_threads(threads)
    try:
        with torch.no_grad(), sdpa_kernel(_ATTENTION_KERNELS), _CAPTURING if graphs_are_on() else nullcontext():
            yield
    finally:
        if threads != before:
            torch.set_num_threads(before)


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
