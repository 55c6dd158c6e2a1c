"""int8 weights kept on disk, so that a process maps them rather than quantising again.

An entry is `KEY.pt`. Beside it, `KEY.json` names the files that it was made from, so that an entry
which nothing can use is found without opening it.
"""

import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import platformdirs
import torch
import xxhash
from torch import Tensor

from whisper_spec.errors import FileError
from whisper_spec.system.atomic import atomic_file, write_text

Prepared = Mapping[str, Mapping[str, Tensor]]  # weights ready to load, by layer and then by name

LAYOUT_VERSION = 2  # raise it with any change to how weights are quantised, laid out, named or checked

_KEY_DIGITS = 24
_ENTRY_FILE = re.compile(rf"[0-9a-f]{{{_KEY_DIGITS}}}\.(pt|json)")
_PARTIAL_FILE = re.compile(r"\.[0-9a-f]+\.partial")
_ABANDONED_SECONDS = 24 * 3600  # a partial file this old has lost its writer


def cache_folder() -> Path:
    return Path(os.environ.get("WHISPER_SPEC_CACHE") or platformdirs.user_cache_dir("whisper-spec"))


def load_or_pack(weight_files: list[Path], part: str, pack: Callable[[], Prepared]) -> Prepared:
    """`part` names what `pack` makes of these files. One entry a checkpoint and part, replaced when it is stale."""
    sources = [path.resolve() for path in weight_files]
    key = hashlib.sha256(os.fsencode(sources[0]) + part.encode()).hexdigest()[:_KEY_DIGITS]
    entry = cache_folder() / "int8" / f"{key}.pt"
    stamp = _stamp(sources)
    _prune(entry.parent)
    if stored := _read(entry, stamp):
        return stored
    prepared = pack()
    # A read-only or full disk only costs the next run this time again. torch reports one as a RuntimeError.
    with suppress(FileError, RuntimeError):
        _write(entry, sources, stamp, prepared)
    return prepared


def _stamp(sources: list[Path]) -> str:
    """Changes when the layout or any of the files does."""
    statuses = [path.stat() for path in sources]
    versions = [(status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in statuses]
    return repr([LAYOUT_VERSION, *versions])


def _digest(prepared: Prepared) -> str:
    """XXH3 keeps up with memory, so it costs little more than paging the weights in."""
    digest = xxhash.xxh3_128()
    for layer, tensors in prepared.items():
        for name, tensor in tensors.items():
            description = f"{layer} {name} {tensor.dtype} {tuple(tensor.shape)}"
            digest.update(description.encode())
            digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()


def _read(entry: Path, stamp: str) -> Prepared | None:
    with suppress(Exception):  # whatever is wrong with the file, it is built again
        stored = torch.load(entry, weights_only=True, mmap=True)
        if stored["stamp"] == stamp and stored["digest"] == _digest(stored["prepared"]):
            return dict(stored["prepared"])
    return None


def _write(entry: Path, sources: list[Path], stamp: str, prepared: Prepared) -> None:
    # The record comes first, or another process could prune the entry for want of one.
    record = {"sources": [str(path) for path in sources], "stamp": stamp}
    write_text(entry.with_suffix(".json"), json.dumps(record))
    with atomic_file(entry) as file:
        torch.save({"stamp": stamp, "digest": _digest(prepared), "prepared": prepared}, file)


def _prune(folder: Path) -> None:
    """Takes no lock: a process keeps a file that it has mapped, and one that finds none packs again."""
    try:
        paths = list(folder.iterdir())
    except OSError:
        return
    for path in paths:
        with suppress(OSError):  # read-only, another user's, or gone already
            if _is_unused(path):
                path.unlink()


def _is_unused(path: Path) -> bool:
    if _PARTIAL_FILE.fullmatch(path.name):
        return time.time() - path.stat().st_mtime > _ABANDONED_SECONDS
    if not _ENTRY_FILE.fullmatch(path.name):
        return False
    try:
        record = json.loads(path.with_suffix(".json").read_bytes())
        sources = [Path(source) for source in record["sources"]]
        return bool(record["stamp"] != _stamp(sources))
    except (FileNotFoundError, NotADirectoryError):  # the checkpoint is gone, or the layout is 1, with no record
        return True
    except (ValueError, KeyError, TypeError):  # a damaged record
        return True
