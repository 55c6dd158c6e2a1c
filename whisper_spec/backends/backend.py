"""What every back end is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from whisper_spec.backends.hardware import Device
from whisper_spec.backends.interface import BatchShape, Network, TokenRules
from whisper_spec.backends.runner import Runner
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.options import DecodeOptions


class Backend(ABC):
    """The constructor raises an UnsupportedError for a precision or a device that it cannot use."""

    max_batch_size: int | None = None
    has_padding_table = False  # see `BatchShape`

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
        self, checkpoint: Checkpoint, token_ids: Sequence[int] | None = None, encoder_of: Network | None = None
    ) -> Network:
        """With `token_ids`, token i of the result is the checkpoint's `token_ids[i]`: a draft then speaks its
        target's vocabulary. With `encoder_of`, the checkpoint's own encoder, if any, is not loaded."""

    def new_runner(self, network: Network, rules: TokenRules, shape: BatchShape) -> Runner:
        return Runner(network.new_decoder(shape), rules)
