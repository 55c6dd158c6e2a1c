"""What the peers show of a model, and `Transcriber` keeps out of its public interface."""

from whisper_spec.drafts.model_pair import ModelPair
from whisper_spec.errors import OptionError
from whisper_spec.families.whisper.family import Whisper
from whisper_spec.transcriber import Transcriber


def models_of(transcriber: Transcriber) -> ModelPair:
    return transcriber._engine.models


def whisper_of(transcriber: Transcriber) -> Whisper:
    family = models_of(transcriber).family
    if not isinstance(family, Whisper):
        raise OptionError(f"Only a Whisper has this, and {family.checkpoint.label} is none.")
    return family
