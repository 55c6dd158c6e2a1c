"""From a checkpoint to a stock model, in any precision."""

from typing import Any

import torch
from transformers import GenerationConfig

from whisper_spec.backends.hardware import Device
from whisper_spec.backends.transformers.int8 import quantise
from whisper_spec.checkpoints.checkpoint import Checkpoint, read_tensors
from whisper_spec.checkpoints.files import reading
from whisper_spec.errors import ModelError
from whisper_spec.system.warning_capture import quiet_transformers


def load_model(classes: Any, checkpoint: Checkpoint, precision: str, device: Device, threads: int) -> Any:
    """`classes` is one of transformers' mappings from configs to models."""
    model_class = classes[type(checkpoint.stock_config)]
    if precision != "int8":
        folder = checkpoint.weight_files[0].parent
        return _from_pretrained(model_class, checkpoint, folder, dtype=getattr(torch, precision)).to(device)

    # In the precision in which they are stored, the weights stay mapped from their files, and none is read yet.
    stored = read_tensors(checkpoint.weight_files)
    dtype = max(stored.values(), key=torch.Tensor.numel).dtype
    model = _from_pretrained(model_class, checkpoint, None, dtype=dtype, state_dict=stored)
    quantise(model, checkpoint, stored, threads)
    return model


def _from_pretrained(model_class: Any, checkpoint: Checkpoint, folder: object, **options: Any) -> Any:
    with reading(checkpoint.label), quiet_transformers():
        model, report = model_class.from_pretrained(
            folder,
            config=checkpoint.stock_config,
            generation_config=GenerationConfig(),  # the family reads the checkpoint's
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # so that the report names them
            trust_remote_code=False,
            local_files_only=True,
            **options,
        )
    # transformers would go on with random weights in place of these.
    if missing := report["missing_keys"]:
        raise ModelError(f"{checkpoint.label} lacks the tensor {min(missing)}. Give a complete checkpoint.")
    if mismatched := report["mismatched_keys"]:
        name, *_ = min(mismatched)
        raise ModelError(f"{checkpoint.label}'s tensor {name} does not fit its config.json. Save the model again.")
    return model.requires_grad_(False)
