"""CTranslate2's `model.bin`, as its `specs/model_spec.py` writes it.

Little-endian: the format's version, the model's kind and revision, the variables, and the aliases. A variable is its
name, rank, sizes, type, number of bytes and data. A string is its length in two bytes, and ends in a NUL.
"""

import math
import os
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

_VERSION = 6  # of every release that has had Whisper
_TYPES = ("<f4", "<i1", "<i2", "<i4", "<f2", "<u2")  # the last holds bfloat16, which numpy lacks
_MAX_RANK = 3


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
