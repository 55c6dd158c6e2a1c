"""From a checkpoint to a network that is ready to run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from typing import cast

from whisper_spec.backends.backend import Backend
from whisper_spec.backends.interface import Array, BatchShape, Network
from whisper_spec.backends.network.calibration import padding_likeness, padding_states
from whisper_spec.backends.network.decoding import NetworkDecoder
from whisper_spec.backends.network.layers import Decoder, Encoder
from whisper_spec.backends.network.operations import Keeper, Operations
from whisper_spec.backends.network.padding_sample import PaddingSample, rank_frames
from whisper_spec.backends.network.padding_table import PaddingTable, merge
from whisper_spec.checkpoints.checkpoint import Checkpoint, Shape
from whisper_spec.checkpoints.packed_store import Prepared
from whisper_spec.errors import UnsupportedError


class WhisperNetwork:
    def __init__(
        self,
        encoder: Encoder,
        decoder: Decoder,
        sources: list[Checkpoint],
        keep: Keeper,
        encoder_of: "WhisperNetwork | None" = None,
    ) -> None:
        self.encoder = encoder  # a draft's may be its target's, the same object
        self.decoder = decoder
        self.sources = sources
        self._keep = keep
        self._encoder_of = encoder_of
        self._padding_name = "pruned padding" if encoder.is_pruned else "padding"

    def encode(self, features: Sequence[Array], padding: str = "full", frame_stride: int = 1) -> Sequence[Array]:
        states: list[Array] = []
        for _, group in groupby(features, len):
            alike = list(group)
            if padding == "table":
                states += self.encoder.with_table(alike, self._tables["encoder"], frame_stride)
            elif padding == "sampled":
                states += self.encoder.with_sample(alike, self.sample)
            else:
                states += self.encoder.whole(alike)
        return states

    def by_frame(self, states: Array, padding: str) -> Array:
        return self.sample.expanded(states) if padding == "sampled" else states

    def array(self, data: Array) -> Array:
        return self.decoder.operations.array(data)

    def new_decoder(self, shape: BatchShape) -> NetworkDecoder:
        padding: PaddingTable | PaddingSample | None = None
        if shape.padding == "table":
            padding = self._tables["decoder"]
        elif shape.padding == "sampled":
            padding = self.sample
        return NetworkDecoder(self.decoder, shape, padding, self._rough_output if shape.rough_logits else None)

    @cached_property
    def sample(self) -> PaddingSample:
        if self._encoder_of:
            return self._encoder_of.sample
        name = f"{self._padding_name} sample"
        stored = self._keep(name, lambda: {"sample": rank_frames(*padding_likeness(self.encoder))})
        return PaddingSample(stored["sample"], self.encoder.operations)

    @cached_property
    def _rough_output(self) -> Callable[[Array], Array]:
        return self.decoder.operations.rough_output(self.decoder.output, self._keep)

    @cached_property
    def _tables(self) -> dict[str, PaddingTable]:
        stored = self._keep(f"{self._padding_name} {self.decoder.shape}", self._calibrate)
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
    can_skip_padding = True

    def check(self, checkpoint: Checkpoint) -> None:
        config = checkpoint.config
        is_standard = not config.get("quantization_config") and config.get("activation_function", "gelu") == "gelu"
        if checkpoint.model_type != "whisper" or not is_standard:
            raise UnsupportedError(
                f"{checkpoint.label} is not a standard float Whisper, which is all that our network runs. "
                "Use --backend transformers."
            )

    def load(
        self, checkpoint: Checkpoint, token_ids: Sequence[int] | None, encoder_of: Network | None, prune: bool
    ) -> WhisperNetwork:
        target = cast(WhisperNetwork | None, encoder_of)
        encoder = target.encoder if target else self._load_encoder(checkpoint, prune)
        sources = [checkpoint, *target.sources] if target else [checkpoint]
        decoder = self._load_decoder(checkpoint, token_ids)
        return WhisperNetwork(encoder, decoder, sources, partial(self.keep, sources), target)

    def keep(self, sources: list[Checkpoint], part: str, prepare: Callable[[], Prepared]) -> Prepared:
        """`part` names what `prepare` makes of those checkpoints."""
        return prepare()

    def _load_encoder(self, checkpoint: Checkpoint, prune: bool) -> Encoder:
        shape = Shape.of(checkpoint)

        def prepare() -> Prepared:
            from whisper_spec.backends.network.weights import prepare_encoder, prepare_pruned_encoder  # brings torch

            return (prepare_pruned_encoder if prune else prepare_encoder)(checkpoint.tensors, shape, self.operations)

        name = "pruned encoder" if prune else "encoder"
        return Encoder(shape, self.operations, self.keep([checkpoint], f"{name} {shape}", prepare))

    def _load_decoder(self, checkpoint: Checkpoint, token_ids: Sequence[int] | None) -> Decoder:
        shape = Shape.of(checkpoint)
        vocab_size = shape.vocab_size if token_ids is None else len(token_ids)

        def prepare() -> Prepared:
            from whisper_spec.backends.network.weights import prepare_decoder

            return prepare_decoder(checkpoint.tensors, shape, self.operations, token_ids)

        prepared = self.keep([checkpoint], f"decoder {vocab_size} {shape}", prepare)
        return Decoder(replace(shape, vocab_size=vocab_size), self.operations, prepared)
