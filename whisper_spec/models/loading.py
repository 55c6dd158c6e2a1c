"""From a checkpoint to a network that is ready to run."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from whisper_spec.errors import ModelError
from whisper_spec.models.backend import Backend
from whisper_spec.models.checkpoint import Checkpoint
from whisper_spec.models.network import Decoder, Encoder, Prepared
from whisper_spec.models.packed_store import load_or_pack
from whisper_spec.models.pairing import shares_encoder
from whisper_spec.models.weights import prepare_decoder, prepare_encoder


@dataclass(frozen=True, eq=False)
class Model:
    label: str
    encoder: Encoder  # a draft's may be its target's, the same object
    decoder: Decoder


def _prepared(checkpoint: Checkpoint, backend: Backend, part: str, prepare: Callable[[], Prepared]) -> Prepared:
    if backend.precision != "int8":
        return prepare()
    return load_or_pack(checkpoint.weight_files, f"{part} {checkpoint.shape}", prepare)


def _load_encoder(checkpoint: Checkpoint, backend: Backend) -> Encoder:
    shape = checkpoint.shape
    prepared = _prepared(checkpoint, backend, "encoder", lambda: prepare_encoder(checkpoint.tensors, shape, backend))
    return Encoder(shape, backend, prepared)


def _load_decoder(checkpoint: Checkpoint, backend: Backend, speaks_for: Checkpoint) -> Decoder:
    shape, size = checkpoint.shape, speaks_for.shape.vocab_size

    def prepare() -> Prepared:
        ids = None if size == shape.vocab_size else speaks_for.vocabulary.ids_in(checkpoint.vocabulary)
        return prepare_decoder(checkpoint.tensors, shape, backend, ids)

    return Decoder(replace(shape, vocab_size=size), backend, _prepared(checkpoint, backend, f"decoder {size}", prepare))


def load_target(target: Checkpoint, backend: Backend) -> Model:
    if not target.has_encoder:
        raise ModelError(
            f"{target.label} holds only a decoder. Use it as --draft for the model whose encoder it needs."
        )
    return Model(target.label, _load_encoder(target, backend), _load_decoder(target, backend, target))


def load_draft(draft: Checkpoint, target: Checkpoint, loaded_target: Model, backend: Backend) -> Model:
    encoder = loaded_target.encoder if shares_encoder(draft, target) else _load_encoder(draft, backend)
    return Model(draft.label, encoder, _load_decoder(draft, backend, target))
