"""Telling that memory or disk space ran out."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from whisper_spec.errors import ModelError, WhisperSpecError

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


def is_out_of_memory(error: BaseException) -> bool:
    """On any device. Many allocators' failures arrive as plain errors, which only their text tells apart."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":  # torch's
        return True
    if isinstance(error, WhisperSpecError):  # its text may quote a file's name
        return False
    if isinstance(error, OSError) and error.errno == errno.ENOMEM:
        return True
    text = getattr(error, "strerror", None) or str(error)
    return any(phrase in text.lower() for phrase in _OUT_OF_MEMORY_PHRASES)


@contextmanager
def reporting_out_of_memory(label: str, device: str | None = None) -> Iterator[None]:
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


def is_disk_full(error: Exception) -> bool:
    """Goes by the system's words, because hf_xet and safetensors pass them on in errors that have no errno."""
    return any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT))
