"""The device and the number of threads. A run on the kernels gets both without importing torch."""

import ctypes
import math
import os
import platform
import re
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

import psutil

from whisper_spec.errors import OptionError, first_line, warn

# In earlier versions of torch, attention on MPS misreads strided inputs and masks that heads share. We use both.
_MPS_TORCH = (2, 13)
_GPU_DRIVERS = ("libcuda.so.1", "nvcuda.dll")
_ROCM_DEVICE = Path("/dev/kfd")
# In 16 bits, with a draft and one window's beams. turbo is not among them because it cannot translate.
_GPU_MODELS_GIB = {"large-v3": 5.0, "medium": 3.0}


class Device(str):
    """A device's name, which torch takes wherever it takes a device."""

    @property
    def type(self) -> str:
        return self.partition(":")[0]


CPU = Device("cpu")


def choose_device(name: str, precision: str) -> Device:
    if name.lower() == "cpu" or (name == "auto" and (precision == "int8" or not _may_have_gpu())):
        return CPU
    import torch

    if name == "auto":
        return _gpu_if_usable() if torch.cuda.is_available() else CPU
    if not re.fullmatch(r"mps|cuda(:\d+)?", name.lower()):
        raise OptionError(f"Unknown device {name!r}. Use auto, cpu, cuda, cuda:N or mps.")
    device = Device(name.lower())
    present = torch.cuda.device_count() if device.type == "cuda" else torch.backends.mps.is_available()
    if int(device.partition(":")[2] or 0) >= present:
        raise OptionError(
            f"This torch build finds no {name} device. Use --device cpu, or install a torch that supports it."
        )
    if precision == "int8":
        raise OptionError(f"int8 runs only on the CPU. Use --precision float16 on {name}, or --device cpu.")
    release = tuple(map(int, torch.__version__.split(".")[:2]))
    if device.type == "mps" and release < _MPS_TORCH:
        raise OptionError(
            f"MPS needs torch 2.13 or later: in {torch.__version__} its attention gives wrong results. "
            "Upgrade torch, or use --device cpu."
        )
    if device.type == "cuda" and (fault := _fault_of(device)):
        raise OptionError(f"This torch build cannot run on {name}: {fault}. Use --device cpu, or another torch.")
    return device


def _gpu_if_usable() -> Device:
    gpu = Device("cuda")
    if fault := _fault_of(gpu):
        warn(f"This torch build cannot run on the GPU: {fault}. Running on the CPU.")
        return CPU
    return gpu


def _fault_of(device: Device) -> str | None:
    """torch calls a GPU available even if it has no kernels for it, so we run one."""
    import torch

    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        return first_line(error)
    return None


def automatic_model(device: Device, precision: str) -> str:
    """What `auto` means: on CUDA, the largest that fits the memory that is free."""
    if device.type != "cuda":
        return "small"
    import torch

    free_bytes, _ = torch.cuda.mem_get_info(device)
    free_gib = free_bytes / 2**30
    scale = 2 if precision == "float32" else 1
    name = next((name for name, gib in _GPU_MODELS_GIB.items() if scale * gib <= free_gib), "small")
    if name != "large-v3":
        warn(f"The GPU has {free_gib:.1f} GiB free, too little for large-v3. Using {name}; --model chooses another.")
    return name


def _may_have_gpu() -> bool:
    """Whether torch is worth asking."""
    if "torch" in sys.modules or _ROCM_DEVICE.exists():
        return True
    for driver in _GPU_DRIVERS:
        with suppress(OSError):
            return bool(ctypes.CDLL(driver))
    return False


def graphs_are_on() -> bool:
    return os.environ.get("WHISPER_SPEC_CUDA_GRAPHS") == "1"


def default_threads() -> int:
    """torch's count, which is the physical cores, within this process's affinity and container quota."""
    limits = [_torch_threads()]
    if not os.environ.get("OMP_NUM_THREADS") and (n_cores := _performance_cores()):
        limits.append(n_cores)
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroups 2 and 1
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names).split())
            if quota > 0:
                limits.append(math.ceil(quota / period))
    return min(limits)


def _performance_cores() -> int:
    """Their number on Apple silicon, where using the efficiency cores too would slow every kernel. Elsewhere 0."""
    if platform.system() != "Darwin":
        return 0
    count, size = ctypes.c_int(0), ctypes.c_size_t(ctypes.sizeof(ctypes.c_int))
    ctypes.CDLL(None).sysctlbyname(b"hw.perflevel0.physicalcpu", ctypes.byref(count), ctypes.byref(size), None, None)
    return count.value  # still 0 if the system has no such entry


def _torch_threads() -> int:
    """torch's thread count, or the count that it would start with if it is not imported."""
    if "torch" in sys.modules:
        from whisper_spec.backends.torch_settings import THREAD_COUNT

        return THREAD_COUNT.current()
    asked_for = os.environ.get("OMP_NUM_THREADS", "")
    return (int(asked_for) if asked_for.isdecimal() else 0) or psutil.cpu_count(logical=False) or 1


def computing(threads: int) -> AbstractContextManager[None]:
    """Our torch settings while we compute, if torch is loaded, and the caller's settings afterwards."""
    if "torch" not in sys.modules:
        return nullcontext()
    from whisper_spec.backends.torch_settings import our_settings

    return our_settings(threads, takes_turns=graphs_are_on())


def wait_for(device: Device) -> None:
    """So that a stage is timed with its own work on an accelerator, and not the next stage."""
    if device.type != "cpu":
        import torch

        torch.accelerator.synchronize(device)
