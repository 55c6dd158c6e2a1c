"""int8 weights kept on disk, so that a process maps them rather than quantising again."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs
import torch

from whisper_spec.atomic import atomic_file
from whisper_spec.errors import FileError
from whisper_spec.models.network import Prepared

LAYOUT_VERSION = 1  # raise it with any change to how weights are quantised, laid out or named


def cache_folder() -> Path:
    return Path(os.environ.get("WHISPER_SPEC_CACHE") or platformdirs.user_cache_dir("whisper-spec"))


def _checksum(prepared: Prepared) -> int:
    """A plain sum runs at the speed of memory, and it pages the weights in."""
    total = 0
    for tensors in prepared.values():
        for tensor in tensors.values():
            data = tensor.numpy().reshape(-1).view(np.uint8)
            whole = len(data) // 8 * 8
            total += int(data[:whole].view(np.uint64).sum()) + int(data[whole:].sum())
    return total % 2**63


def _read(path: Path, stamp: str) -> Prepared | None:
    with suppress(Exception):  # whatever is wrong with the file, it is built again
        stored = torch.load(path, weights_only=True, mmap=True)
        if stored["stamp"] == stamp and stored["checksum"] == _checksum(stored["prepared"]):
            return dict(stored["prepared"])
    return None


def load_or_pack(weight_files: list[Path], part: str, pack: Callable[[], Prepared]) -> Prepared:
    """`part` names what `pack` makes of these files. One entry a checkpoint and part, replaced when it is stale."""
    key = hashlib.sha256(os.fsencode(weight_files[0].resolve()) + part.encode()).hexdigest()[:24]
    path = cache_folder() / "int8" / f"{key}.pt"
    stamp = repr([LAYOUT_VERSION, *((s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, weight_files))])
    if stored := _read(path, stamp):
        return stored
    prepared = pack()
    # A read-only or full disk only costs the next run this time again. torch reports one as a RuntimeError.
    with suppress(FileError, RuntimeError), atomic_file(path) as file:
        torch.save({"stamp": stamp, "checksum": _checksum(prepared), "prepared": prepared}, file)
    return prepared
