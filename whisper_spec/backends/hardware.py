"""The device, the number of threads, and torch's settings while we compute."""

import math
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend

from whisper_spec.backends.torch_settings import AttentionKernels, ThreadCount
from whisper_spec.errors import OptionError

# Not cuDNN's, which compiles anew for each length of the cache.
_ATTENTION_KERNELS = AttentionKernels([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])
_THREAD_COUNT = ThreadCount()
_CAPTURING = threading.RLock()  # no thread may wait for the device while another captures a graph
# Before it, attention on MPS misreads strided inputs, and a mask that the heads share. Ours has both.
_MPS_TORCH = (2, 13)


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


def wait_for(device: torch.device) -> None:
    """So that a stage is timed with its own work on an accelerator, and not the next stage."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
