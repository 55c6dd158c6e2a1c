"""faster-whisper's model names, devices and compute types, as ours."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from whisper_spec.backends.hardware import choose_device
from whisper_spec.checkpoints.catalog import conversion_of, parse_model_name
from whisper_spec.checkpoints.files import ModelFiles
from whisper_spec.checkpoints.hub import offline
from whisper_spec.compat.arguments import check_own_options
from whisper_spec.drafts.reference import is_reference
from whisper_spec.errors import ModelError, OptionError
from whisper_spec.options import ModelOptions, StrPath
from whisper_spec.transcriber import Transcriber

# The precision on a CPU, and on a GPU, where we have no int8.
_PRECISIONS = {
    "default": ("auto", "auto"),
    "auto": ("auto", "auto"),
    "int8": ("int8", "float16"),
    "int8_float16": ("int8", "float16"),
    "int8_bfloat16": ("int8", "bfloat16"),
    "int8_float32": ("int8", "float32"),
    "int16": ("float32", "float32"),
    "float16": ("float16", "float16"),
    "bfloat16": ("bfloat16", "bfloat16"),
    "float32": ("float32", "float32"),
}
_SCHEDULING = ("max_queued_batches", "flash_attention", "tensor_parallel")  # CTranslate2's; none changes the text


def load(
    model: StrPath, hardware: ModelOptions, is_offline: bool, token: str | bool | None, keywords: Mapping[str, Any]
) -> Transcriber:
    """`keywords` are those that `WhisperModel` does not name: CTranslate2's, and our own."""
    options = {name: value for name, value in keywords.items() if name not in _SCHEDULING}
    check_own_options(options)
    name = parse_model_name(model)
    if isinstance(token, str) and name.hub_id and not name.stock_name:
        raise OptionError("use_auth_token cannot be a token here. Set HF_TOKEN, or run `hf auth login`.")
    if is_offline:
        options.setdefault("draft", None)  # an automatic one would be fetched
        for each in filter(_is_name, (model, options["draft"])):
            _require_on_disk(each, hardware.model_folder)

    options |= {"device": hardware.device, "precision": hardware.precision, "threads": hardware.threads}
    with offline() if is_offline else nullcontext():
        return Transcriber(model, model_dir=hardware.model_folder, **options)


def model_name(size_or_path: StrPath, revision: str | None = None) -> StrPath:
    """A short name stands for its conversion, so that a copy which faster-whisper has fetched is found."""
    text = os.fspath(size_or_path)
    name = conversion_of(text) or size_or_path
    return name if revision in (None, "main") or Path(name).is_dir() else f"{name}@{revision}"


def placement(device: str, device_index: int | list[int], compute_type: str) -> tuple[str, str]:
    """Our device and precision."""
    if compute_type not in _PRECISIONS:
        raise OptionError(f"compute_type must be one of {', '.join(_PRECISIONS)}, not {compute_type!r}.")
    on_cpu, on_gpu = _PRECISIONS[compute_type]
    chosen = str(choose_device(device, "auto") if device == "auto" else device)
    if chosen == "cpu":
        return chosen, on_cpu
    if chosen == "cuda":
        index = device_index if isinstance(device_index, int) else device_index[0]
        return f"cuda:{index}", on_gpu
    return chosen, on_gpu


def _is_name(model: Any) -> bool:
    return isinstance(model, str | os.PathLike) and model != "none" and not is_reference(model)


def _require_on_disk(model: StrPath, model_dir: Path | None) -> None:
    if ModelFiles(parse_model_name(model), model_dir).on_disk() is None:
        raise ModelError(
            f"{model} is not on disk, and local_files_only forbids fetching it. Load it once without that."
        )
