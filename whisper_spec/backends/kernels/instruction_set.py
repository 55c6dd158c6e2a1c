"""Which of the kernels' bodies runs."""

import os
from functools import cache

import numpy as np

from whisper_spec.backends.kernels import binding
from whisper_spec.backends.kernels.binding import PANEL, TILE_BODIES, Floats, Kernels, Linear, PackedMemory
from whisper_spec.errors import OptionError, warn

_VARIABLE = "WHISPER_SPEC_KERNELS"
# These leave whole tiles and a ragged end in every direction.
_ROWS, _INPUTS, _OUTPUTS = 45, 384, 2 * PANEL
_HEADS, _HEAD_DIM = 3, 64
_KEY_STARTS = (0, 64, 76, 112)
_BFLOAT16_TOLERANCE = 0.05


def offered_instruction_sets() -> list[str]:
    """Fastest first. `amx-model` also runs if it is named, but it is slow and only there for the tests."""
    return [name for name in binding.INSTRUCTION_SETS if name != "amx-model"]


def chosen_instruction_set() -> str:
    name = os.environ.get(_VARIABLE) or binding.INSTRUCTION_SETS[0]
    if name not in binding.INSTRUCTION_SETS:
        raise OptionError(f"{_VARIABLE}={name} cannot run here. Use {' or '.join(offered_instruction_sets())}.")
    return _checked(name) if name in TILE_BODIES else name


@cache
def _checked(tile_body: str) -> str:
    """The tile body, or if it gives wrong results here, the vector body that it is checked against."""
    vector_body = TILE_BODIES[tile_body]
    tiles, vectors = Kernels(tile_body, 1), Kernels(vector_body, 1)
    is_right = np.array_equal(_product(tiles), _product(vectors)) and np.allclose(
        _attention(tiles), _attention(vectors), rtol=0, atol=_BFLOAT16_TOLERANCE
    )
    if is_right:
        return tile_body
    warn(f"The {tile_body} kernels failed their self-check on this machine. Running on {vector_body} instead.")
    return vector_body


def _product(kernels: Kernels) -> Floats:
    generator = np.random.default_rng(0)
    weights = generator.integers(-16, 17, (_OUTPUTS // PANEL, PANEL * _INPUTS), np.int8)
    layer = Linear((weights, generator.random((3, _OUTPUTS), np.float32)), _OUTPUTS, None)
    return kernels.linear(generator.standard_normal((_ROWS, _INPUTS), np.float32), layer)


def _attention(kernels: Kernels) -> Floats:
    key_width = _KEY_STARTS[-1]
    qkv = np.random.default_rng(0).standard_normal((_ROWS, 2 * key_width + _HEADS * _HEAD_DIM), np.float32)
    memory = PackedMemory(1, _HEADS, _HEAD_DIM, _ROWS)
    memory.key_starts = np.array(_KEY_STARTS, np.int64)
    memory.is_encoders = True
    kernels.pack(qkv[:, key_width:], memory, 0)
    return kernels.attend(qkv[:, :key_width], memory, np.array([[0, _ROWS, 0, _ROWS]], np.int64))
