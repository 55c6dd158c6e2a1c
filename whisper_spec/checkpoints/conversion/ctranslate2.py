"""A CTranslate2 folder, as faster-whisper loads it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from whisper_spec.checkpoints.conversion.converted import Converted, generation_config, whisper_config
from whisper_spec.checkpoints.conversion.ctranslate2_file import ModelFile
from whisper_spec.checkpoints.files import read_json

if TYPE_CHECKING:
    from torch import Tensor

_HEAD_WIDTH = 64  # in every stock Whisper; early conversions do not give the number of heads
# Each of a layer's modules, and those of transformers that it joins, row after row.
_LAYER_MODULES = {
    "self_attention/layer_norm": ["self_attn_layer_norm"],
    "self_attention/linear_0": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "self_attention/linear_1": ["self_attn.out_proj"],
    "attention/layer_norm": ["encoder_attn_layer_norm"],
    "attention/linear_0": ["encoder_attn.q_proj"],
    "attention/linear_1": ["encoder_attn.k_proj", "encoder_attn.v_proj"],
    "attention/linear_2": ["encoder_attn.out_proj"],
    "ffn/layer_norm": ["final_layer_norm"],
    "ffn/linear_0": ["fc1"],
    "ffn/linear_1": ["fc2"],
}
_OTHER_MODULES = {"embeddings": "embed_tokens", "position_encodings": "embed_positions"}
_PARAMETERS = {"weight": "weight", "gamma": "weight", "encodings": "weight", "bias": "bias", "beta": "bias"}
_PROJECTION = "decoder/projection/weight"


class _Part(NamedTuple):
    """The rows of a variable that are one of transformers' tensors."""

    variable: str
    number: int
    n_parts: int


def convert(path: Path) -> Converted:
    file = ModelFile(path)
    parts = {name: part for variable in (*file.variables, *file.aliases) for name, part in _parts_of(variable)}
    if file.aliases.get(_PROJECTION) == "decoder/embeddings/weight":
        del parts["proj_out.weight"]

    shapes = {}
    for name, part in parts.items():
        n_rows, *other_sizes = file.shape(part.variable)
        if n_rows % part.n_parts:
            raise ValueError(f"{part.variable} does not divide into {part.n_parts}")
        shapes[name] = (n_rows // part.n_parts, *other_sizes)
    usual_heads = shapes["model.decoder.embed_tokens.weight"][-1] // _HEAD_WIDTH
    names = ("encoder/num_heads", "decoder/num_heads")
    heads = [int(file.read(name).item()) if name in file.variables else usual_heads for name in names]
    config = whisper_config(shapes, *heads)

    settings_path = path.with_name("config.json")
    settings = read_json(settings_path) if settings_path.is_file() else {}
    generation = generation_config(
        suppress_tokens=settings.get("suppress_ids"),
        begin_suppress_tokens=settings.get("suppress_ids_begin"),
        alignment_heads=settings.get("alignment_heads"),
    )
    return Converted(config, generation, _tensors(file, parts), path.parent)


def _parts_of(variable: str) -> Iterator[tuple[str, _Part]]:
    """None for a scale or a setting."""
    side, *module, parameter = variable.split("/")
    if parameter not in _PARAMETERS:
        return
    first, *inner = module
    if variable == _PROJECTION:
        names = ["proj_out"]
    elif inner:
        names = [f"model.{side}.layers.{first.removeprefix('layer_')}.{own}" for own in _LAYER_MODULES["/".join(inner)]]
    else:
        names = [f"model.{side}.{_OTHER_MODULES.get(first, first)}"]
    for number, name in enumerate(names):
        if not (name.endswith("k_proj") and parameter == "bias"):  # Whisper has none, and the converter wrote zeros
            yield f"{name}.{_PARAMETERS[parameter]}", _Part(variable, number, len(names))


def _tensors(file: ModelFile, parts: dict[str, _Part]) -> Iterator[tuple[str, Tensor]]:
    import torch

    for name, part in parts.items():
        rows = np.split(file.read(part.variable), part.n_parts)[part.number]
        yield name, torch.from_numpy(rows.copy())
