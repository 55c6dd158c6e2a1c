"""A CTranslate2 folder, as faster-whisper loads it.

Its `model.bin` is little-endian, as `specs/model_spec.py` there writes it: the format's version, the model's kind and
revision, the variables, and the aliases. A variable is its name, rank, sizes, type, number of bytes and data. A string
is its length in two bytes, and ends in a NUL.
"""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np

from whisper_spec.checkpoints.conversion.converted import Converted, generation_config, whisper_config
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

_VERSION = 6  # of every release that has had Whisper
_TYPES = ("<f4", "<i1", "<i2", "<i4", "<f2", "<u2")  # the last holds bfloat16, which numpy lacks
_MAX_RANK = 3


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


class Variable(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int


class ModelFile:
    """Only the index is read at first, and each size in it is checked against the file. Raises ValueError."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            (version,) = _numbers(file, "I")
            if version != _VERSION:
                raise ValueError(f"it does not begin as version {_VERSION} of CTranslate2's format does")
            if (kind := _string(file)) != "WhisperSpec":
                raise ValueError(f"it holds a {kind[:40]!r}, and no Whisper")
            _, n_variables = _numbers(file, "II")
            self.variables = {_string(file): _variable(file) for _ in range(n_variables)}
            (n_aliases,) = _numbers(file, "I")
            self.aliases = {_string(file): _string(file) for _ in range(n_aliases)}

    def shape(self, name: str) -> tuple[int, ...]:
        return self.variables[self.aliases.get(name, name)].shape

    def read(self, name: str) -> np.ndarray:
        """Quantised weights and bfloat16 become float32."""
        name = self.aliases.get(name, name)
        shape, dtype, offset = self.variables[name]
        values = np.fromfile(self._path, dtype, math.prod(shape), offset=offset).reshape(shape)
        if dtype == np.uint16:
            return (values.astype(np.uint32) << 16).view(np.float32)
        if dtype.kind == "f" or not shape:
            return values
        scale = self.read(f"{name}_scale")  # int8 has one a row, and int16 one in all
        if scale.shape not in ((), shape[:1]) or not (scale > 0).all():
            raise ValueError(f"the scale of {name} does not fit it")
        return values.astype(np.float32) / scale.astype(np.float32).reshape(-1, *[1] * (len(shape) - 1))


def _bytes(file: BinaryIO, count: int) -> bytes:
    data = file.read(count)
    if len(data) < count:
        raise ValueError("it is cut short")
    return data


def _numbers(file: BinaryIO, codes: str) -> tuple[int, ...]:
    return struct.unpack(f"<{codes}", _bytes(file, struct.calcsize(f"<{codes}")))


def _string(file: BinaryIO) -> str:
    (length,) = _numbers(file, "H")
    return _bytes(file, length)[:-1].decode()


def _variable(file: BinaryIO) -> Variable:
    (rank,) = _numbers(file, "B")
    shape = _numbers(file, "I" * rank)
    type_id, n_bytes = _numbers(file, "BI")
    if rank > _MAX_RANK or type_id >= len(_TYPES):
        raise ValueError(f"a variable near byte {file.tell()} has an unknown rank or type")
    variable = Variable(shape, np.dtype(_TYPES[type_id]), file.tell())
    if not 0 < n_bytes == math.prod(shape) * variable.dtype.itemsize:
        raise ValueError(f"the sizes of a variable near byte {variable.offset} disagree")
    if file.seek(n_bytes, os.SEEK_CUR) > os.fstat(file.fileno()).st_size:
        raise ValueError("it is cut short")
    return variable
