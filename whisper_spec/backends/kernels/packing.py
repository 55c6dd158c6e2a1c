"""Quantising and laying out weights for the linear kernel."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from whisper_spec.backends.kernels.binding import DEPTH, PANEL, tiled

# AVX2 adds the products of eight weights in one int16 lane. With activations up to 255, that cannot
# overflow while the group's positive weights, and its negative ones, each sum to at most 128.
GROUP_LIMIT = 128


class PackedLinear(NamedTuple):
    weights: np.ndarray  # int8 (panels, PANEL * padded inputs), from `tiled`
    columns: np.ndarray  # float32 (3, padded outputs): each output's scale, sum of integer weights, and bias


def group_peaks(weight: Tensor) -> Tensor:
    """The largest one-signed sum in any int16 lane. weight: (outputs, inputs). Returns (outputs,)."""
    signed = torch.stack([weight, -weight]).clamp_(min=0).view(2, len(weight), -1, 4, 2, 2)
    pairs = signed[..., 0] + signed[..., 1]
    return (pairs[..., 0, :] + pairs[..., 1, :] + pairs[..., 2, :] + pairs[..., 3, :]).amax((0, 2, 3))


def quantise(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Integer weights within the group limit, and each output's scale. weight: (outputs, padded inputs)."""
    scales = (group_peaks(weight) / (GROUP_LIMIT - 1)).clamp_(min=1e-30)
    integers = (weight / scales[:, None]).round_()
    rows = torch.arange(len(weight))
    while len(rows := rows[group_peaks(integers[rows]) > GROUP_LIMIT]):  # rounding pushed a group over
        scales[rows] *= 1.01
        integers[rows] = (weight[rows] / scales[rows, None]).round_()
    return integers.to(torch.int8), scales


def pack_linear(weight: Tensor, bias: Tensor | None) -> PackedLinear:
    """weight: (outputs, inputs), bias: (outputs,)."""
    outputs, inputs = weight.shape
    parts = [
        quantise(pad(part.float(), (0, -inputs % DEPTH, 0, -len(part) % PANEL)))
        for part in weight.split(8 * PANEL)  # a part's temporaries stay in the processor's cache
    ]
    integers, scales = (torch.cat(column) for column in zip(*parts, strict=True))
    biases = torch.zeros_like(scales) if bias is None else pad(bias.float(), (0, -outputs % PANEL))
    columns = torch.stack([scales, integers.sum(1, dtype=torch.int32).float(), biases])
    return PackedLinear(tiled(integers.numpy()), columns.numpy())
