"""Writing files: each appears whole or not at all, and one that may hold someone's work is never lost."""

import hashlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import BinaryIO

from whisper_spec.errors import FileError, first_line, warn


@contextmanager
def atomic_file(path: Path, sole_writer: str | None = None) -> Iterator[BinaryIO]:
    """A caller that holds a lock on the path gives its name, and so reuses the file that a killed run left."""
    partial = path.with_name(f".{sole_writer or secrets.token_hex(8)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.unlink(missing_ok=True)
            # It starts private, since a later change of mode would not stop a reader who already has it open.
            mode = 0o600 if path.is_file() else 0o666
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                _copy_permissions(path, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())  # or a power cut could leave it named and empty
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"Cannot write {path}: {first_line(error)}.") from error


def _copy_permissions(old: Path, new: Path) -> None:
    """As far as there is an old file, and the file system and our own rights allow."""
    with suppress(OSError, AttributeError):  # Windows has no owners of this kind
        status = old.stat()
        shutil.chown(new, group=status.st_gid)
        shutil.chown(new, user=status.st_uid)
    with suppress(OSError):
        shutil.copymode(old, new)


def check_writable(folder: Path) -> None:
    """Makes the folder. Better to fail before the work than after it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise FileError(f"Cannot write in {folder}: {first_line(error)}. Choose another folder.") from error


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as file:
        file.write(text.encode(errors="replace"))


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def may_hold_work(path: Path, our_digests: Collection[str]) -> bool:
    """Whether something stands there that is not on record as what we wrote."""
    with suppress(OSError):
        if _has_one_of(path, our_digests):
            return False
    return os.path.lexists(path)


@contextmanager
def replacing(path: Path, our_digests: Collection[str] = (), sole_writer: str | None = None) -> Iterator[BinaryIO]:
    """As `atomic_file`. If the old file may hold someone's work, and the new one differs, the old one is kept."""
    with atomic_file(path, sole_writer) as file:
        yield file
        if path.is_file() and path.stat().st_size and may_hold_work(path, our_digests):
            file.flush()
            os.fsync(file.fileno())  # a full disk may show only now, and must leave the old file in its place
            _keep(path, Path(file.name))


def replace_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="replace"))


def _keep(path: Path, new: Path) -> None:
    """As NAME.bak, or NAME.2.bak and so on if an earlier backup differs. Moved, it keeps its mode, owner and time."""
    contents = [file_digest(path)]
    if _has_one_of(new, contents):
        return
    names = chain([f"{path}.bak"], (f"{path}.{number}.bak" for number in count(2)))
    backup = next(name for name in map(Path, names) if not os.path.lexists(name) or _has_one_of(name, contents))
    path.replace(backup)
    warn(f"{path} differed from the new one, and is kept as {backup.name}.")


def _has_one_of(path: Path, digests: Collection[str]) -> bool:
    return bool(digests) and path.is_file() and file_digest(path) in digests
