"""A stock model's linear layers, and its encoder's attention, on the int8 kernels. The rest stays in float32."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from whisper_spec.backends.kernels.backend import KernelOperations, kernel_operations
from whisper_spec.backends.kernels.binding import Linear, takes_head_dim
from whisper_spec.backends.network.operations import Heads, LinearWeights
from whisper_spec.cache.rows import zeroed_buffer
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.checkpoints.packed_store import Prepared, load_or_pack


def quantise(model: Any, checkpoint: Checkpoint, stored: dict[str, Tensor], threads: int) -> None:
    """`model` was loaded from the `stored` tensors, which are mapped and not yet read."""
    operations = kernel_operations(threads)
    layers = {name: module for name, module in model.named_modules(remove_duplicate=False) if _is_linear(module)}
    # transformers may have renamed a weight, so it is known by its place.
    names = {(tensor.data_ptr(), tensor.shape): name.removeprefix("model.") for name, tensor in stored.items()}

    def read(tensor: Tensor) -> Tensor:
        """Through a mapping of its own, whose pages are given back as soon as it has been used."""
        name = names.get((tensor.data_ptr(), tensor.shape))
        return checkpoint.tensors[name] if name else tensor

    def pack(layer: Any) -> dict[str, np.ndarray]:
        bias = None if layer.bias is None else read(layer.bias)
        arrays = operations.prepare_linear(LinearWeights(read(layer.weight).flatten(1), bias))
        return {name: _off_the_heap(array) for name, array in arrays.items()}

    def pack_all() -> Prepared:
        return {name: pack(layer) for name, layer in layers.items()}

    shapes = [(name, tuple(layer.weight.shape)) for name, layer in layers.items()]
    prepared = load_or_pack(checkpoint.weight_files, f"stock {shapes}", pack_all)
    for name, layer in layers.items():
        model.set_submodule(name, Int8Linear(operations, operations.load_linear(prepared[name]), layer))
    for tensor in (*model.parameters(), *model.buffers()):
        if tensor.is_floating_point():
            tensor.data = read(tensor).to(torch.float32, copy=True)


def _off_the_heap(array: np.ndarray) -> np.ndarray:
    """malloc would keep its memory after the copy on disk has taken its place, and so double the peak."""
    mapped: np.ndarray = zeroed_buffer(array.shape, array.dtype, None)
    mapped[:] = array
    return mapped


def _is_linear(module: nn.Module) -> bool:
    """A Conformer keeps a ninth of its weights in convolutions of one frame, which are linear layers too."""
    if type(module) is nn.Conv1d:
        return (module.kernel_size, module.stride, module.padding, module.groups) == ((1,), (1,), (0,), 1)
    return type(module) is nn.Linear


class Int8Linear(nn.Module):
    def __init__(self, operations: KernelOperations, packed: Linear, replaced: Any) -> None:
        super().__init__()
        self._operations = operations
        self._packed = packed
        self._axis = 1 if isinstance(replaced, nn.Conv1d) else -1
        self.weight = torch.empty(replaced.weight.shape, device="meta")  # models read its type and shape

    def forward(self, x: Tensor) -> Tensor:
        x = x.movedim(self._axis, -1)
        rows = x.reshape(-1, x.shape[-1]).contiguous().numpy()
        out = torch.from_numpy(self._operations.linear(rows, self._packed))
        return out.view(*x.shape[:-1], -1).movedim(-1, self._axis)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Int8Linear":
        """A copy of the model shares the weights."""
        return self


class KernelAttention(TorchFunctionMode):
    """Inside it, unmasked self-attention runs on the kernels. In float32 it takes as long as the linear layers."""

    def __init__(self, threads: int) -> None:
        super().__init__()
        self._operations = kernel_operations(threads)

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is nn.functional.scaled_dot_product_attention and _is_plain_attention(args, kwargs):
            queries, keys, values = args
            return self._attend(queries, keys, values, kwargs.get("scale"))
        return function(*args, **kwargs)

    def _attend(self, queries: Tensor, keys: Tensor, values: Tensor, scale: float | None) -> Tensor:
        """Each is (windows, heads, frames, head_dim), and so is the result."""
        n_windows, n_heads, n_frames, head_dim = queries.shape
        if scale is not None:
            queries = queries * (scale * head_dim**0.5)  # the kernels divide by that root
        qkv = torch.cat([each.transpose(1, 2) for each in (queries, keys, values)], dim=2)
        heads = Heads([head_dim] * n_heads, head_dim, self._operations)
        out = self._operations.attend_frames(qkv.view(n_windows * n_frames, -1).numpy(), heads, n_frames, None)
        return torch.from_numpy(out).view(n_windows, n_frames, n_heads, head_dim).transpose(1, 2)


def _is_plain_attention(args: tuple[Tensor, ...], kwargs: dict[str, Any]) -> bool:
    is_self_attention = len(args) == 3 and args[0].ndim == 4 and args[0].shape == args[1].shape == args[2].shape
    is_masked = kwargs.get("attn_mask") is not None or kwargs.get("is_causal")
    return is_self_attention and not is_masked and takes_head_dim(args[0].shape[-1])
