"""From a checkpoint to a network that is ready to run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

from torch import Tensor

from whisper_spec.backends.backend import Backend
from whisper_spec.backends.interface import BatchShape, Network
from whisper_spec.backends.network.decoding import NetworkDecoder
from whisper_spec.backends.network.layers import Decoder, Encoder
from whisper_spec.backends.network.operations import Operations
from whisper_spec.backends.network.weights import prepare_decoder, prepare_encoder
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.checkpoints.packed_store import Prepared
from whisper_spec.checkpoints.shape import Shape
from whisper_spec.errors import UnsupportedError


@dataclass(frozen=True, eq=False)
class WhisperNetwork:
    encoder: Encoder  # a draft's may be its target's, the same object
    decoder: Decoder

    def encode(self, features: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.encoder(features).unbind()

    def new_decoder(self, shape: BatchShape) -> NetworkDecoder:
        return NetworkDecoder(self.decoder, shape)


class NetworkBackend(Backend):
    """The kernels and torch differ only in their operations, and in whether prepared weights are kept on disk."""

    operations: Operations
    takes_short_input = True

    def check(self, checkpoint: Checkpoint) -> None:
        config = checkpoint.config
        is_standard = not config.get("quantization_config") and config.get("activation_function", "gelu") == "gelu"
        if checkpoint.model_type != "whisper" or not is_standard:
            raise UnsupportedError(
                f"{checkpoint.label} is not a standard float Whisper, which is all that our network and the int8 "
                "kernels run. Use --backend transformers, in a float precision."
            )

    def load(
        self, checkpoint: Checkpoint, token_ids: Sequence[int] | None = None, encoder_of: Network | None = None
    ) -> WhisperNetwork:
        encoder = cast(WhisperNetwork, encoder_of).encoder if encoder_of else self._load_encoder(checkpoint)
        return WhisperNetwork(encoder, self._load_decoder(checkpoint, token_ids))

    def prepared(self, checkpoint: Checkpoint, part: str, prepare: Callable[[], Prepared]) -> Prepared:
        """`part` names what `prepare` makes of the checkpoint."""
        return prepare()

    def _load_encoder(self, checkpoint: Checkpoint) -> Encoder:
        shape = Shape.of(checkpoint)

        def prepare() -> Prepared:
            return prepare_encoder(checkpoint.tensors, shape, self.operations)

        return Encoder(shape, self.operations, self.prepared(checkpoint, f"encoder {shape}", prepare))

    def _load_decoder(self, checkpoint: Checkpoint, token_ids: Sequence[int] | None) -> Decoder:
        shape = Shape.of(checkpoint)
        vocab_size = shape.vocab_size if token_ids is None else len(token_ids)

        def prepare() -> Prepared:
            return prepare_decoder(checkpoint.tensors, shape, self.operations, token_ids)

        prepared = self.prepared(checkpoint, f"decoder {vocab_size} {shape}", prepare)
        return Decoder(replace(shape, vocab_size=vocab_size), self.operations, prepared)
