"""What every converter gives, and the settings that a Whisper has in any form."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor

_ENGLISH_ONLY_VOCAB = 51_864
_LATEST_FIRST_TIMESTAMP = 50  # one second, as in both peers


class Converted(NamedTuple):
    config: dict[str, Any]
    generation_config: dict[str, Any] | None
    tensors: Iterable[tuple[str, Tensor]]  # under transformers' names
    tokenizer_folder: Path | None = None


def whisper_config(shapes: Mapping[str, Sequence[int]], encoder_heads: int, decoder_heads: int) -> dict[str, Any]:
    """From the tensors' shapes. Raises KeyError or ValueError unless they are exactly those of such a Whisper."""
    vocab_size, width = shapes["model.decoder.embed_tokens.weight"]
    _, mel_bins, _ = shapes["model.encoder.conv1.weight"]
    end_of_text = 50_256 if vocab_size == _ENGLISH_ONLY_VOCAB else 50_257
    config = {
        "model_type": "whisper",
        "architectures": ["WhisperForConditionalGeneration"],
        "d_model": width,
        "vocab_size": vocab_size,
        "num_mel_bins": mel_bins,
        "max_source_positions": shapes["model.encoder.embed_positions.weight"][0],
        "max_target_positions": shapes["model.decoder.embed_positions.weight"][0],
        "tie_word_embeddings": "proj_out.weight" not in shapes,
        "decoder_start_token_id": end_of_text + 1,
        **dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), end_of_text),
    }
    for part, n_heads in (("encoder", encoder_heads), ("decoder", decoder_heads)):
        if n_heads < 1 or width % n_heads:
            raise ValueError(f"{n_heads} heads do not divide a width of {width}")
        config[f"{part}_attention_heads"] = n_heads
        config[f"{part}_layers"] = sum(f".{part}." in name and name.endswith(".fc1.weight") for name in shapes)
        config[f"{part}_ffn_dim"] = shapes[f"model.{part}.layers.0.fc1.weight"][0]
    _check_shapes(shapes, config)
    return config


def _check_shapes(shapes: Mapping[str, Sequence[int]], config: dict[str, Any]) -> None:
    import torch
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    if config["vocab_size"] < _ENGLISH_ONLY_VOCAB:
        raise ValueError(f"its vocabulary has only {config['vocab_size']} tokens")
    with torch.device("meta"):
        model = WhisperForConditionalGeneration(WhisperConfig(**config))
    expected = {name: tuple(tensor.shape) for name, tensor in model.named_parameters()}
    for name in expected.keys() | shapes.keys():
        if tuple(shapes[name]) != expected.get(name):
            raise ValueError(f"{name} has the shape {tuple(shapes[name])}, where {expected.get(name)} belongs")


def generation_config(**settings: Any) -> dict[str, Any]:
    """Those that are None are left to Whisper's standard."""
    given = {name: value for name, value in settings.items() if value is not None}
    return {"max_initial_timestamp_index": _LATEST_FIRST_TIMESTAMP, **given}
