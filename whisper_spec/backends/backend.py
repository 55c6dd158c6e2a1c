"""What a back end is, and which one runs a checkpoint."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence

from whisper_spec.backends import BACKENDS
from whisper_spec.backends.hardware import Device
from whisper_spec.backends.interface import BatchShape, Network, TokenRules
from whisper_spec.backends.runner import Runner
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.errors import (
    KernelsUnavailableError,
    OptionError,
    UnsupportedError,
    WhisperSpecError,
    warn,
)
from whisper_spec.options import DecodeOptions


class Backend(ABC):
    """The constructor raises an UnsupportedError for a precision or a device that it cannot use."""

    max_batch_size: int | None = None
    can_skip_padding = False  # whether it takes a `BatchShape.padding` other than "full"

    def __init__(self, precision: str, device: Device, threads: int) -> None:
        self.precision = precision
        self.device = device
        self.threads = threads

    @abstractmethod
    def check(self, checkpoint: Checkpoint) -> None:
        """Raises an UnsupportedError if it cannot run this checkpoint. Reads no weights."""

    def check_options(self, options: DecodeOptions) -> None:  # noqa: B027 (optional)
        """Raises an OptionError for a decoding option that it cannot honour."""

    @abstractmethod
    def load(
        self, checkpoint: Checkpoint, token_ids: Sequence[int] | None, encoder_of: Network | None, prune: bool
    ) -> Network:
        """With `token_ids`, token i of the result is the checkpoint's `token_ids[i]`: a draft then speaks its
        target's vocabulary. With `encoder_of`, the checkpoint's own encoder, if any, is not loaded. With `prune`, that
        encoder is pruned, or an OptionError says why it cannot be."""

    def new_runner(self, network: Network, rules: TokenRules, shape: BatchShape) -> Runner:
        return Runner(network.new_decoder(shape), rules, suppression=shape.suppression)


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
                warn(f"{refusal.cause}. Running in {backend.precision}, which is slower.")
        return candidate, backend
    raise refusals[-1]  # that of the most general back end
