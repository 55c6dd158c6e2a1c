"""faster-whisper's model names, devices and compute types, as ours."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from whisper_spec.backends.hardware import choose_device
from whisper_spec.checkpoints.catalog import HUB_IDS, parse_model_name
from whisper_spec.checkpoints.files import ModelFiles
from whisper_spec.compat.arguments import check_own_options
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


def _conversions() -> dict[str, str]:
    """Stock models by their CTranslate2 hub ids. Owners are listed, as another's may be fine-tuned."""
    names = {
        "mobiuslabsgmbh/faster-whisper-large-v3-turbo": "large-v3-turbo",
        "dropbox-dash/faster-whisper-large-v3-turbo": "large-v3-turbo",
        "deepdml/faster-whisper-large-v3-turbo-ct2": "large-v3-turbo",
    }
    for name in HUB_IDS:
        size = name.removeprefix("distil-")
        if size == name:
            names[f"systran/faster-whisper-{size}"] = name
            names[f"guillaumekln/faster-whisper-{size}"] = name
        else:
            names[f"systran/faster-distil-whisper-{size}"] = name
            names[f"distil-whisper/{name}-ct2"] = name
    return names


_CONVERSIONS = _conversions()


def load(given: Mapping[str, Any]) -> Transcriber:
    """`given` holds the arguments of `WhisperModel`."""
    if given["files"]:
        raise OptionError("files holds a CTranslate2 model, which cannot be read. Give a name or a folder instead.")
    options = {name: value for name, value in given["model_kwargs"].items() if name not in _SCHEDULING}
    check_own_options(options)

    model = model_name(given["model_size_or_path"], given["revision"])
    name = parse_model_name(model)
    if isinstance(given["use_auth_token"], str) and name.hub_id and not name.stock_name:
        raise OptionError("use_auth_token cannot be a token here. Set HF_TOKEN, or run `hf auth login`.")
    model_dir = ModelOptions(model_dir=given["download_root"]).model_folder
    if given["local_files_only"]:
        options.setdefault("draft", None)  # an automatic one would be fetched
        for each in filter(_is_name, (model, options["draft"])):
            _require_on_disk(each, model_dir)

    device, precision = placement(given["device"], given["device_index"], given["compute_type"])
    threads = given["cpu_threads"] or None
    return Transcriber(model, device=device, precision=precision, threads=threads, model_dir=model_dir, **options)


def model_name(size_or_path: StrPath, revision: str | None = None) -> StrPath:
    text = os.fspath(size_or_path)
    if Path(text, "model.bin").is_file():
        raise ModelError(
            f"{text} holds a CTranslate2 model, which cannot be read. "
            "Give the name or the folder of the checkpoint that it was converted from."
        )
    name = _CONVERSIONS.get(text.lower(), size_or_path)
    if revision in (None, "main") or Path(text).is_dir():
        return name
    if text.lower() in _CONVERSIONS or "/" not in text:
        raise OptionError(
            f"revision={revision!r} is of a CTranslate2 repository, and we load the original checkpoint. "
            "Leave it out, or give the original's hub id and one of its revisions."
        )
    return f"{text}@{revision}"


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
    return isinstance(model, str | os.PathLike) and model != "none"


def _require_on_disk(model: StrPath, model_dir: Path | None) -> None:
    if ModelFiles(parse_model_name(model), model_dir).on_disk() is None:
        raise ModelError(
            f"{model} is not on disk in the transformers format, and local_files_only forbids fetching it. "
            "Load it once without that."
        )
