"""From a Hugging Face checkpoint's tensors to the network's layers."""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor

from whisper_spec.backends.network.operations import LinearWeights, Operations
from whisper_spec.checkpoints.packed_store import Prepared
from whisper_spec.checkpoints.shape import Shape

Tensors = Mapping[str, Tensor]


def _norm(tensors: Tensors, name: str) -> Tensor:
    return torch.stack([tensors[f"{name}.weight"], tensors[f"{name}.bias"]])


def _joined(tensors: Tensors, prefix: str, names: str, norm: str | None = None) -> LinearWeights:
    """Several projections of one input, as one product."""
    weights = [tensors[f"{prefix}.{name}.weight"] for name in names.split()]
    biases = [
        weight.new_zeros(len(weight)) if name == "k_proj" else tensors[f"{prefix}.{name}.bias"]
        for name, weight in zip(names.split(), weights, strict=True)
    ]
    weight = weights[0] if len(weights) == 1 else torch.cat(weights)
    return LinearWeights(weight, torch.cat(biases), _norm(tensors, norm) if norm else None)


def _layers(tensors: Tensors, half: str, count: int) -> Iterator[tuple[str, LinearWeights]]:
    for i in range(count):
        at = f"{half}.layers.{i}"
        yield f"{i}.qkv", _joined(tensors, f"{at}.self_attn", "q_proj k_proj v_proj", f"{at}.self_attn_layer_norm")
        yield f"{i}.out", _joined(tensors, f"{at}.self_attn", "out_proj")
        yield f"{i}.fc1", _joined(tensors, at, "fc1", f"{at}.final_layer_norm")
        yield f"{i}.fc2", _joined(tensors, at, "fc2")
        if half == "decoder":
            yield f"{i}.cross_q", _joined(tensors, f"{at}.encoder_attn", "q_proj", f"{at}.encoder_attn_layer_norm")
            yield f"{i}.cross_kv", _joined(tensors, f"{at}.encoder_attn", "k_proj v_proj")
            yield f"{i}.cross_out", _joined(tensors, f"{at}.encoder_attn", "out_proj")


def prepare_encoder(tensors: Tensors, shape: Shape, operations: Operations) -> Prepared:
    prepared = {
        name: operations.prepare_linear(layer) for name, layer in _layers(tensors, "encoder", shape.encoder_layers)
    }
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
