"""Converted checkpoints in the cache. An entry is a folder, named after the files that it was made from."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from whisper_spec.checkpoints.conversion import adapter, ctranslate2, openai
from whisper_spec.checkpoints.conversion.converted import Converted
from whisper_spec.checkpoints.disk_cache import cache_folder, key_of, remove_unused, stamps, writers_lock
from whisper_spec.checkpoints.files import ADAPTER_WEIGHTS, CTRANSLATE2_WEIGHTS, copy_tokenizer
from whisper_spec.errors import ModelError, first_line
from whisper_spec.system.memory import is_disk_full, is_out_of_memory

if TYPE_CHECKING:
    from torch import Tensor

_VERSION = 1  # raise it with any change to what a converter writes
_SOURCES = "sources.json"
_DIGEST = ".digest"
_WORKSPACE = ".workspace.partial"
_SHARD_BYTES = 2**29  # a shard is held in memory until it is written


def converted_folder(weights: Path, model_dir: Path | None) -> Path:
    """`weights` is the one file of a checkpoint that `is_foreign`."""
    settings = sorted(weights.parent.glob("*.json"))
    if weights.name in ADAPTER_WEIGHTS:
        base = adapter.base_weights(weights.parent, model_dir)
        return _entry([weights, *settings, *base], "an adapter", partial(adapter.convert, weights, base[0].parent))
    if weights.name == CTRANSLATE2_WEIGHTS:
        return _entry([weights, *settings], "CTranslate2's Whisper", partial(ctranslate2.convert, weights))
    return _entry([weights], "openai-whisper's checkpoint", partial(openai.convert, weights))


def _entry(sources: list[Path], form: str, convert: Callable[[], Converted]) -> Path:
    resolved = [str(path.resolve()) for path in sources]
    entry = cache_folder() / "converted" / _key(resolved)
    remove_unused(entry.parent, _is_current)
    if _is_intact(entry):
        return entry
    try:
        with writers_lock(entry.parent):
            if not _is_intact(entry):  # another process may have made it while this one waited
                _make(entry, resolved, convert)
    except Exception as error:  # neither torch, peft nor safetensors has one type for a damaged file or a full disk
        if isinstance(error, ModelError) or is_out_of_memory(error):
            raise
        if is_disk_full(error) or not os.access(entry.parent, os.W_OK):
            advice = "Set WHISPER_SPEC_CACHE to a folder with room for the converted model."
            raise ModelError(f"Cannot write in {entry.parent}: {first_line(error)}. {advice}") from error
        cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise ModelError(f"Cannot convert {sources[0]} as {form}: {cause}.") from error
    return entry


def _make(entry: Path, sources: list[str], convert: Callable[[], Converted]) -> None:
    """The caller holds the lock."""
    workspace = entry.with_name(_WORKSPACE)
    for folder in (entry, workspace):
        shutil.rmtree(folder, ignore_errors=True)
    workspace.mkdir(parents=True)
    try:
        _write(convert(), workspace)
        (workspace / _SOURCES).write_text(json.dumps(sources))
        (workspace / _DIGEST).write_bytes(_digest(workspace))
        workspace.rename(entry)
    finally:
        shutil.rmtree(workspace, ignore_errors=True)


def _is_intact(entry: Path) -> bool:
    try:
        return (entry / _DIGEST).read_bytes() == _digest(entry)
    except OSError:
        return False


def _digest(folder: Path) -> bytes:
    """Of the names and contents of all but its hidden files."""
    digest = xxhash.xxh3_128()
    for path in sorted(folder.glob("[!.]*")):
        digest.update(os.fsencode(path.name))
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    return digest.digest()


def _key(sources: list[str]) -> str:
    """A new mode or owner changes only a file's status, and is not worth a conversion."""
    contents = [(size, modified) for size, modified, _ in stamps(map(Path, sources))]
    return key_of(json.dumps([_VERSION, sources, contents]))


def _is_current(entry: Path) -> bool:
    return _key(json.loads((entry / _SOURCES).read_bytes())) == entry.name


def _write(converted: Converted, folder: Path) -> None:
    files = {
        "model.safetensors.index.json": {"metadata": {}, "weight_map": _write_shards(converted.tensors, folder)},
        "config.json": converted.config,
        "generation_config.json": converted.generation_config,
    }
    for name, content in files.items():
        if content is not None:
            (folder / name).write_text(json.dumps(content, indent=2))
    if converted.tokenizer_folder:
        copy_tokenizer(converted.tokenizer_folder, folder)


def _write_shards(tensors: Iterable[tuple[str, Tensor]], folder: Path) -> dict[str, str]:
    """Returns each tensor's file."""
    from safetensors.torch import save_file

    places: dict[str, str] = {}
    shard: dict[str, Tensor] = {}

    def flush() -> None:
        filename = f"model-{len(places):04}.safetensors"
        save_file(shard, folder / filename, {"format": "pt"})
        (folder / filename).chmod(folder.stat().st_mode & 0o666)  # safetensors makes it private
        places.update(dict.fromkeys(shard, filename))
        shard.clear()

    for name, tensor in tensors:
        if sum(held.nbytes for held in shard.values()) >= _SHARD_BYTES:
            flush()
        shard[name] = tensor.detach().contiguous()
    flush()
    return places
