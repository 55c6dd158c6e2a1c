"""openai-whisper's `.pt` file."""

import pickle
from pathlib import Path

from whisper_spec.checkpoints.conversion.converted import Converted, generation_config, whisper_config

_RENAMED = {
    "blocks": "layers",
    "attn": "self_attn",
    "attn_ln": "self_attn_layer_norm",
    "cross_attn": "encoder_attn",
    "cross_attn_ln": "encoder_attn_layer_norm",
    "query": "q_proj",
    "key": "k_proj",
    "value": "v_proj",
    "out": "out_proj",
    "mlp_ln": "final_layer_norm",
    "ln": "layer_norm",
    "ln_post": "layer_norm",
    "token_embedding": "embed_tokens",
    "positional_embedding": "embed_positions.weight",
}


def convert(path: Path) -> Converted:
    import torch

    try:
        stored = torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError:  # torch's own message advises turning the check off
        raise ValueError("it holds more than tensors and plain values, or is damaged") from None
    if not isinstance(stored, dict) or "dims" not in stored:
        raise ValueError("it lacks 'dims'. Save {'dims': vars(model.dims), 'model_state_dict': model.state_dict()}")
    sizes = stored["dims"]
    tensors = {_name(name): tensor for name, tensor in stored["model_state_dict"].items()}
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    config = whisper_config(shapes, sizes["n_audio_head"], sizes["n_text_head"])
    return Converted(config, generation_config(), tensors.items())


def _name(theirs: str) -> str:
    parts = theirs.replace("mlp.0.", "fc1.").replace("mlp.2.", "fc2.").split(".")
    return ".".join(["model", *(_RENAMED.get(part, part) for part in parts)])
