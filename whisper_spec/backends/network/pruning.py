"""Leaving out what an encoder does not use: its dead neurons, and the directions that its heads' scores ignore.

The result is kept on disk, so any change to a cut must raise `packed_store.LAYOUT_VERSION`.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import gelu

from whisper_spec.backends.network.operations import LinearWeights

# A neuron that waits for a rare sound is as silent on the calibration as a dead one, but its input swings widely.
# So a neuron is dead only if its output would stay this small even with swings three times as wide.
_DEAD_RMS = 0.01
_SWING = 3
_NEURON_STEP = 32  # the kernels compute so many outputs at once

_SCORE_ERROR = 0.005  # the root mean square that a head's dropped directions may add to a score
_DIRECTION_STEP = 4  # with queries and keys alike, a product's width stays a multiple of 8, as a GPU likes it


def without_dead_neurons(
    fc1: LinearWeights, fc2: LinearWeights, inputs: np.ndarray
) -> tuple[LinearWeights, LinearWeights]:
    """A feed-forward's two products. inputs: (frames, neurons), what the GELU is given on the calibration sound.

    Nothing stands in for the dead neurons, just as int8 rounds their outputs to zero. Their sum moves with the sound,
    so a constant in the bias would be wrong, by enough to tip turbo's choice of language.
    """
    assert fc1.bias is not None
    centres = inputs.mean(axis=0)
    outputs = gelu(torch.from_numpy(centres + _SWING * (inputs - centres))).numpy()
    stretched_rms = np.sqrt(np.square(outputs).mean(axis=0))
    n_kept = _rounded_up(int((stretched_rms >= _DEAD_RMS).sum()), _NEURON_STEP)
    kept = np.sort(np.argsort(-stretched_rms, kind="stable")[:n_kept])
    return replace(fc1, weight=fc1.weight[kept], bias=fc1.bias[kept]), replace(fc2, weight=fc2.weight[:, kept])


def with_narrow_heads(qkv: LinearWeights, n_heads: int) -> tuple[LinearWeights, list[int]]:
    """The product that makes all queries, then all keys, then the whole values, and each head's width of keys."""
    assert qkv.bias is not None and qkv.norm is not None
    gain, shift = qkv.norm.double()
    with_biases = torch.cat([qkv.weight, qkv.bias[:, None]], dim=1).double()
    queries, keys, values = with_biases.unflatten(0, (3, n_heads, -1))

    narrow_queries, narrow_keys = [], []
    for query, key in zip(queries, keys, strict=True):
        query_constant = query[:, :-1] @ shift + query[:, -1]
        query_root = _root(torch.cat([query[:, :-1] * gain, query_constant[:, None]], dim=1))
        key_root = _root(key[:, :-1] * gain)  # a constant in the keys cancels in the softmax
        query_basis, key_basis = _score_bases(query_root, key_root)
        narrow_queries.append(query_basis @ query)
        narrow_keys.append(key_basis @ key)

    rows = torch.cat([*narrow_queries, *narrow_keys, *values]).float()
    narrowed = replace(qkv, weight=rows[:, :-1].contiguous(), bias=rows[:, -1].contiguous())
    return narrowed, [len(key) for key in narrow_keys]


def _root(weight: Tensor) -> Tensor:
    """A square matrix whose outputs vary as this one's do, if their inputs are independent and of variance 1."""
    return torch.linalg.qr(weight.T, mode="r").R.T


def _score_bases(query_root: Tensor, key_root: Tensor) -> tuple[Tensor, Tensor]:
    """Maps from one head's queries and from its keys to the few directions that carry their products.

    With unit inputs x and y, a score is x @ (query_root.T @ key_root) @ y. Each map takes its side through the other
    side's root, so that the two mapped vectors multiply to that matrix's truncated SVD, with no inverse of a root.
    """
    head_dim = len(key_root)
    left, strengths, right = torch.linalg.svd(query_root.T @ key_root)
    # Attention divides each score by the root of head_dim.
    errors = (strengths.flip(0).square().cumsum(0) / head_dim).sqrt()  # of dropping the weakest 1, 2, 3...
    n_kept = _rounded_up(int((errors > _SCORE_ERROR).sum()), _DIRECTION_STEP)
    scales = strengths[:n_kept, None].clamp(min=1e-6).rsqrt()  # rounding up may keep a direction of no strength
    query_basis = (scales * right[:n_kept]) @ key_root.T
    key_basis = (scales * left.T[:n_kept]) @ query_root.T

    # Libraries differ in an SVD's signs and last bits, and a stored padding table must fit weights that are made again.
    # So each direction's largest entry is made positive, and rounding to float16 drops the last bits.
    signs = query_basis.gather(1, query_basis.abs().argmax(dim=1, keepdim=True)).sign()
    return (signs * query_basis).half().double(), (signs * key_basis).half().double()


def _rounded_up(count: int, step: int) -> int:
    """To at least one step."""
    return max(-(-count // step), 1) * step
