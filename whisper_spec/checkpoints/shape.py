"""A Whisper checkpoint's sizes."""

from dataclasses import dataclass, fields

from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.errors import ModelError


@dataclass(frozen=True)
class Shape:
    """The sizes in a checkpoint's config.json, under its names."""

    d_model: int
    num_mel_bins: int
    vocab_size: int
    encoder_layers: int
    encoder_attention_heads: int
    decoder_layers: int
    decoder_attention_heads: int
    max_source_positions: int
    max_target_positions: int

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Shape":
        try:
            return cls(**{size.name: int(checkpoint.config[size.name]) for size in fields(cls)})
        except KeyError as missing:
            raise ModelError(f"{checkpoint.label}'s config.json lacks {missing}. Save it with transformers.") from None
