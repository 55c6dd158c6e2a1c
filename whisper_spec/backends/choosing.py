"""Which back end runs a checkpoint."""

import pkgutil
import warnings

from whisper_spec.backends import BACKENDS
from whisper_spec.backends.backend import Backend
from whisper_spec.backends.hardware import Device
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.errors import (
    KernelsUnavailableError,
    OptionError,
    UnsupportedError,
    WhisperSpecError,
    WhisperSpecWarning,
)


def check_backend_name(name: str) -> None:
    if name != "auto" and name not in BACKENDS:
        raise OptionError(f"backend must be one of auto, {', '.join(BACKENDS)}, not {name!r}.")


def choose_backend(
    name: str, checkpoint: Checkpoint, precision: str, device: Device, threads: int
) -> tuple[str, Backend]:
    """The one named, or for `auto` the first that takes the checkpoint, the precision and the device."""
    refusals: list[WhisperSpecError] = []
    for candidate in BACKENDS if name == "auto" else [name]:
        try:
            backend: Backend = pkgutil.resolve_name(BACKENDS[candidate])(precision, device, threads)
            backend.check(checkpoint)
        except UnsupportedError as error:
            refusals.append(error)
            continue
        for refusal in refusals:
            if isinstance(refusal, KernelsUnavailableError):
                message = f"{refusal.cause}. Running in {backend.precision}, which is slower."
                warnings.warn(message, WhisperSpecWarning, stacklevel=2)
        return candidate, backend
    raise _most_telling(refusals, precision)


def _most_telling(refusals: list[WhisperSpecError], precision: str) -> WhisperSpecError:
    """Only the kernels run int8, and the last back end runs the most checkpoints."""
    return refusals[0] if precision == "int8" else refusals[-1]
