"""int8 weights kept on disk, so that a process maps them rather than quantising again.

An entry is `KEY.bin`: the arrays' bytes, then their index as JSON, then a trailer. Beside it, `KEY.json` names the
files that it was made from, so that an entry which nothing can use is found without opening it.
"""

import json
import mmap
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xxhash

from whisper_spec.checkpoints.disk_cache import cache_folder, key_of, remove_unused, stamps, writers_lock
from whisper_spec.errors import FileError
from whisper_spec.system.atomic import atomic_file, write_text

Prepared = Mapping[str, Mapping[str, Any]]  # weights ready to load, by layer and then by name

LAYOUT_VERSION = 4  # raise it with any change to how weights are quantised, laid out, named or checked

_ALIGNMENT = 64
_TRAILER = struct.Struct("<Q16s")  # where the index starts, and the hash of all before the trailer
_HASHED_AT_ONCE = 2**20


def load_or_pack(weight_files: list[Path], part: str, pack: Callable[[], Prepared]) -> Prepared:
    """`part` names what `pack` makes of these files. One entry a checkpoint and part, replaced when it is stale."""
    sources = [path.resolve() for path in weight_files]
    entry = cache_folder() / "int8" / f"{key_of(repr([sources, part]))}.bin"
    stamp = _stamp(sources)
    remove_unused(entry.parent, _is_current)
    if stored := _read(entry, stamp):
        return stored
    prepared = pack()
    # A read-only or full disk only costs the next run this time again.
    with suppress(FileError, OSError), writers_lock(entry.parent):
        _write(entry, sources, stamp, prepared)
    return _read(entry, stamp) or prepared


def _stamp(sources: Iterable[Path]) -> str:
    return repr([LAYOUT_VERSION, *stamps(sources)])


def _is_current(path: Path) -> bool:
    record = json.loads(path.with_suffix(".json").read_bytes())
    return bool(record["stamp"] == _stamp(map(Path, record["sources"])))


def _read(entry: Path, stamp: str) -> Prepared | None:
    with suppress(OSError, ValueError, KeyError, struct.error), entry.open("rb") as file:  # it is built again
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        index_start, digest = _TRAILER.unpack(mapped[-_TRAILER.size :])
        if digest != _digest(file, len(mapped) - _TRAILER.size):
            return None
        index = json.loads(mapped[index_start : -_TRAILER.size])
        if index["stamp"] == stamp:
            prepared: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
            for layer, name, dtype, shape, offset in index["arrays"]:
                prepared[layer][name] = np.ndarray(shape, dtype, mapped, offset)
            return dict(prepared)
    return None


def _digest(file: BinaryIO, n_bytes: int) -> bytes:
    """XXH3 keeps up with memory. The file is read and not mapped, so that what a run never uses takes no memory."""
    digest = xxhash.xxh3_128()
    for start in range(0, n_bytes, _HASHED_AT_ONCE):
        digest.update(file.read(min(_HASHED_AT_ONCE, n_bytes - start)))
    return digest.digest()


def _write(entry: Path, sources: list[Path], stamp: str, prepared: Prepared) -> None:
    # The record is written first, because another process would remove an entry that has none.
    record = {"sources": [str(path) for path in sources], "stamp": stamp}
    write_text(entry.with_suffix(".json"), json.dumps(record))
    digest = xxhash.xxh3_128()
    with atomic_file(entry) as file:

        def append(data: bytes) -> int:
            offset = file.tell()
            padded = data + b" " * (-len(data) % _ALIGNMENT)
            file.write(padded)
            digest.update(padded)
            return offset

        arrays = []
        for layer, own in prepared.items():
            for name, array in own.items():
                arrays.append((layer, name, array.dtype.str, array.shape, append(array.tobytes())))
        index_start = append(json.dumps({"stamp": stamp, "arrays": arrays}).encode())
        file.write(_TRAILER.pack(index_start, digest.digest()))
