"""What each kernel computes, in plain torch. The float back end runs `attend` and `pick` as they stand."""

import torch
import torch.nn.functional as F
from torch import Tensor

from whisper_spec.backends.kernels.binding import untiled
from whisper_spec.backends.kernels.packing import PackedLinear


def linear(
    x: Tensor, packed: PackedLinear, outputs: int, norm: Tensor | None, gelu: bool, residual: Tensor | None
) -> Tensor:
    """x: (rows, inputs), norm: (2, inputs), residual: (rows, outputs)."""
    if norm is not None:
        x = F.layer_norm(x, x.shape[1:], norm[0], norm[1])
    below, above = -x.amin(1, keepdim=True).clamp(max=0) / 255, x.amax(1, keepdim=True).clamp(min=0) / 255
    step = (above + below).clamp(min=1e-30)
    zero = (255 * (below / step)).round()
    levels = (x / step + zero).round().clamp(0, 255) - zero
    integers = torch.from_numpy(untiled(packed.weights))
    sums = levels.double() @ integers[:outputs, : x.shape[1]].double().T
    scale, _, bias = torch.from_numpy(packed.columns[:, :outputs])
    y = sums.float() * (step * scale) + bias
    y = F.gelu(y) if gelu else y
    return y if residual is None else y + residual


def attend(queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor | None = None) -> Tensor:
    """queries: (rows, steps, heads * head_dim), keys and values: (rows, heads, slots, head_dim),
    visible: (rows, 1 or heads, steps or 1, slots), flags or else amounts to add to the scores.
    The result has the shape of the queries."""
    by_head = queries.unflatten(-1, (keys.shape[1], -1)).transpose(1, 2)
    return F.scaled_dot_product_attention(by_head, keys, values, visible).transpose(1, 2).flatten(2)


def store(qkv: Tensor, keys: Tensor, values: Tensor, rows: Tensor, slots: Tensor) -> Tensor:
    """The first half of self-attention: writes each token's key and value, and returns the queries.
    qkv: (tokens, 3 * heads * head_dim), rows and slots: (tokens,)."""
    queries, new_keys, new_values = qkv.unflatten(1, (3, keys.shape[1], -1)).unbind(1)
    keys[rows, :, slots], values[rows, :, slots] = new_keys, new_values
    return queries.flatten(1)


def pick(logits: Tensor, biases: Tensor, allowed: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
    """The best allowed token at each position, and its log-probability among the allowed.
    logits and noise: (positions, vocab), biases: (kinds, vocab),
    allowed: (positions, 5), the row of `biases`, then the range of text tokens and that of timestamps."""
    ids = torch.arange(logits.shape[1], device=logits.device)
    is_text = (ids >= allowed[:, 1:2]) & (ids < allowed[:, 2:3])
    is_time = (ids >= allowed[:, 3:4]) & (ids < allowed[:, 4:5])
    scores = logits.float() + biases[allowed[:, 0]]
    best_text = scores.where(is_text, -torch.inf).amax(1, keepdim=True)
    # Below about -87, exp gives denormal numbers, which are many times as slow.
    times_win = (scores - best_text).where(is_time, -80).exp().sum(1, keepdim=True) > 1
    scores = scores.where(is_time | (is_text & ~times_win), -torch.inf)
    tokens = (scores if noise is None else scores + noise).argmax(1)
    return tokens, scores.log_softmax(1).gather(1, tokens[:, None])[:, 0]
