"""What a measurement was made on."""

import platform
import re
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path


def processor() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {
        name: version(name) for name in ("whisper-spec", "torch", "transformers")
    }


def peak_memory_bytes() -> int | None:
    """Of this process so far. None on Windows."""
    if sys.platform == "win32":
        return None
    with suppress(OSError):  # on Linux, getrusage would count the parent's memory at the fork
        if found := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text()):
            return int(found[1]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
