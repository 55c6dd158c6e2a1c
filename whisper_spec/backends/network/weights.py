"""From a Hugging Face checkpoint's tensors to the network's layers."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from whisper_spec.backends.hardware import computing
from whisper_spec.backends.interface import Array
from whisper_spec.backends.network.calibration import watch_neurons
from whisper_spec.backends.network.layers import Encoder
from whisper_spec.backends.network.operations import LinearWeights, Operations
from whisper_spec.backends.network.pruning import with_narrow_heads, without_dead_neurons
from whisper_spec.checkpoints.checkpoint import Shape
from whisper_spec.checkpoints.packed_store import Prepared
from whisper_spec.system.progress import Progress

Tensors = Mapping[str, Tensor]

_PRUNING = "Pruning the encoder"


def _norm(tensors: Tensors, name: str) -> Tensor:
    return torch.stack([tensors[f"{name}.weight"], tensors[f"{name}.bias"]])


def _joined(tensors: Tensors, prefix: str, *names: str, norm: str | None = None) -> LinearWeights:
    """Several projections of one input, as one product."""
    weights = [tensors[f"{prefix}.{name}.weight"] for name in names]
    biases = [
        weight.new_zeros(len(weight)) if name == "k_proj" else tensors[f"{prefix}.{name}.bias"]
        for name, weight in zip(names, weights, strict=True)
    ]
    weight = weights[0] if len(weights) == 1 else torch.cat(weights)
    return LinearWeights(weight, torch.cat(biases), _norm(tensors, norm) if norm else None)


def _feed_forward(tensors: Tensors, at: str) -> tuple[LinearWeights, LinearWeights]:
    return _joined(tensors, at, "fc1", norm=f"{at}.final_layer_norm"), _joined(tensors, at, "fc2")


def _layers(tensors: Tensors, half: str, count: int) -> Iterator[tuple[str, LinearWeights]]:
    for i in range(count):
        at = f"{half}.layers.{i}"
        own, cross = f"{at}.self_attn", f"{at}.encoder_attn"
        yield f"{i}.qkv", _joined(tensors, own, "q_proj", "k_proj", "v_proj", norm=f"{own}_layer_norm")
        yield f"{i}.out", _joined(tensors, own, "out_proj")
        yield from zip((f"{i}.fc1", f"{i}.fc2"), _feed_forward(tensors, at), strict=True)
        if half == "decoder":
            yield f"{i}.cross_q", _joined(tensors, cross, "q_proj", norm=f"{cross}_layer_norm")
            yield f"{i}.cross_kv", _joined(tensors, cross, "k_proj", "v_proj")
            yield f"{i}.cross_out", _joined(tensors, cross, "out_proj")


def prepare_encoder(tensors: Tensors, shape: Shape, operations: Operations) -> Prepared:
    prepared = {
        name: operations.prepare_linear(layer) for name, layer in _layers(tensors, "encoder", shape.encoder_layers)
    }
    return prepared | _prepare_encoder_ends(tensors, operations)


def prepare_pruned_encoder(tensors: Tensors, shape: Shape, operations: Operations) -> Prepared:
    """The heads are narrowed from their weights alone. That encoder then runs, with all its neurons, to show
    which are dead. torch makes both cuts on one thread, since its last bits depend on how threads share the work."""
    progress, n_steps = Progress(is_guest=True), 2 * shape.encoder_layers
    prepared = _prepare_encoder_ends(tensors, operations)
    smaller_layers = {}
    key_dims: list[list[int]] = []

    def prune_neurons(index: int, inputs: Array) -> None:
        whole = _feed_forward(tensors, f"encoder.layers.{index}")
        with computing(1):
            fc1, fc2 = without_dead_neurons(*whole, operations.numpy(inputs))
        if len(fc1.weight) < inputs.shape[1]:
            smaller_layers[f"{index}.fc1"] = operations.prepare_linear(fc1)
            smaller_layers[f"{index}.fc2"] = operations.prepare_linear(fc2)
        progress.advance(_PRUNING, shape.encoder_layers + index + 1, n_steps)

    with progress:
        for name, layer in _layers(tensors, "encoder", shape.encoder_layers):
            if name.endswith("qkv"):
                progress.advance(_PRUNING, len(key_dims), n_steps)
                with computing(1):
                    layer, dims = with_narrow_heads(layer, shape.encoder_attention_heads)
                key_dims.append(dims)
            prepared[name] = operations.prepare_linear(layer)
        prepared["pruned"] = {"key_dims": np.array(key_dims)}
        watch_neurons(Encoder(shape, operations, prepared), prune_neurons)
    return prepared | smaller_layers


def _prepare_encoder_ends(tensors: Tensors, operations: Operations) -> dict[str, dict[str, Array]]:
    """All but its layers."""
    prepared = {}
    for name in ("conv1", "conv2"):
        by_frame = tensors[f"encoder.{name}.weight"].transpose(1, 2).flatten(1)
        prepared[name] = operations.prepare_linear(LinearWeights(by_frame, tensors[f"encoder.{name}.bias"]))
    tables = {"positions": tensors["encoder.embed_positions.weight"], "norm": _norm(tensors, "encoder.layer_norm")}
    return prepared | {"tables": {name: operations.prepare_table(table) for name, table in tables.items()}}


def prepare_decoder(
    tensors: Tensors, shape: Shape, operations: Operations, token_ids: Sequence[int] | None
) -> Prepared:
    """With `token_ids`, token i of the result is the checkpoint's `token_ids[i]`: a draft then speaks
    its target's vocabulary, and nothing is mapped while decoding."""
    prepared = {
        name: operations.prepare_linear(layer) for name, layer in _layers(tensors, "decoder", shape.decoder_layers)
    }
    tied = "decoder.embed_tokens.weight" if "decoder.embed_tokens.weight" in tensors else "proj_out.weight"
    order = slice(None) if token_ids is None else list(token_ids)
    embeddings = operations.prepare_table(tensors[tied][order])
    output = tensors["proj_out.weight"][order] if "proj_out.weight" in tensors else torch.as_tensor(embeddings)
    prepared["output"] = operations.prepare_linear(LinearWeights(output, None, _norm(tensors, "decoder.layer_norm")))
    positions = operations.prepare_table(tensors["decoder.embed_positions.weight"])
    return prepared | {"tables": {"embeddings": embeddings, "positions": positions}}
