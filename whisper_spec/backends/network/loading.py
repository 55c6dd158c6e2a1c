"""From a checkpoint to a network that is ready to run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from typing import cast

from whisper_spec.backends.backend import Backend
from whisper_spec.backends.interface import Array, BatchShape, Network
from whisper_spec.backends.network.calibration import padding_states
from whisper_spec.backends.network.decoding import NetworkDecoder
from whisper_spec.backends.network.layers import Decoder, Encoder
from whisper_spec.backends.network.operations import Keeper, Operations
from whisper_spec.backends.network.padding import PaddingTable, merge
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.checkpoints.packed_store import Prepared
from whisper_spec.checkpoints.shape import Shape
from whisper_spec.errors import UnsupportedError


class WhisperNetwork:
    def __init__(self, encoder: Encoder, decoder: Decoder, sources: list[Checkpoint], keep: Keeper) -> None:
        self.encoder = encoder  # a draft's may be its target's, the same object
        self.decoder = decoder
        self.sources = sources
        self._keep = keep

    def encode(self, features: Sequence[Array], padding_table: bool = False, frame_stride: int = 1) -> Sequence[Array]:
        table = self._tables["encoder"] if padding_table else None
        states: list[Array] = []
        for _, alike in groupby(features, len):
            states += self.encoder(list(alike), table, stride=frame_stride)
        return states

    def new_decoder(self, shape: BatchShape) -> NetworkDecoder:
        table = self._tables["decoder"] if shape.padding_table else None
        return NetworkDecoder(self.decoder, shape, table, self._rough_output if shape.rough_logits else None)

    @cached_property
    def _rough_output(self) -> Callable[[Array], Array]:
        return self.decoder.operations.rough_output(self.decoder.output, self._keep)

    @cached_property
    def _tables(self) -> dict[str, PaddingTable]:
        stored = self._keep(f"padding {self.decoder.shape}", self._calibrate)
        return {half: PaddingTable(arrays, self.encoder.operations) for half, arrays in stored.items()}

    def _calibrate(self) -> Prepared:
        operations = self.decoder.operations
        layers, output = padding_states(self.encoder)
        cross_layers = map(operations.numpy, self.decoder.cross_keys_values(operations.activations(output)))
        return {
            "encoder": merge(layers, self.encoder.shape.encoder_attention_heads),
            "decoder": merge(cross_layers, self.decoder.shape.decoder_attention_heads),
        }


class NetworkBackend(Backend):
    """The kernels and torch differ only in their operations, and in whether prepared weights are kept on disk."""

    operations: Operations
    has_padding_table = True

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
        if encoder_of:
            target = cast(WhisperNetwork, encoder_of)
            encoder, sources = target.encoder, [checkpoint, *target.sources]
        else:
            encoder, sources = self._load_encoder(checkpoint), [checkpoint]
        return WhisperNetwork(encoder, self._load_decoder(checkpoint, token_ids), sources, partial(self.keep, sources))

    def keep(self, sources: list[Checkpoint], part: str, prepare: Callable[[], Prepared]) -> Prepared:
        """`part` names what `prepare` makes of those checkpoints."""
        return prepare()

    def _load_encoder(self, checkpoint: Checkpoint) -> Encoder:
        shape = Shape.of(checkpoint)

        def prepare() -> Prepared:
            from whisper_spec.backends.network.weights import prepare_encoder  # brings torch

            return prepare_encoder(checkpoint.tensors, shape, self.operations)

        return Encoder(shape, self.operations, self.keep([checkpoint], f"encoder {shape}", prepare))

    def _load_decoder(self, checkpoint: Checkpoint, token_ids: Sequence[int] | None) -> Decoder:
        shape = Shape.of(checkpoint)
        vocab_size = shape.vocab_size if token_ids is None else len(token_ids)

        def prepare() -> Prepared:
            from whisper_spec.backends.network.weights import prepare_decoder

            return prepare_decoder(checkpoint.tensors, shape, self.operations, token_ids)

        prepared = self.keep([checkpoint], f"decoder {vocab_size} {shape}", prepare)
        return Decoder(replace(shape, vocab_size=vocab_size), self.operations, prepared)
