"""The cache folder, where packed and converted weights stay for as long as the files that they were made from do.

Each kind has a folder of its own there. An entry's name starts with its key, and what is still being written is
named `.*.partial`.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import platformdirs

_KEY_DIGITS = 24
_KEY = re.compile(rf"[0-9a-f]{{{_KEY_DIGITS}}}")


def cache_folder() -> Path:
    return Path(os.environ.get("WHISPER_SPEC_CACHE") or platformdirs.user_cache_dir("whisper-spec"))


def key_of(description: str) -> str:
    return hashlib.sha256(os.fsencode(description)).hexdigest()[:_KEY_DIGITS]


def stamps(sources: Iterable[Path]) -> list[tuple[int, int, int]]:
    """Each file's size, and the times at which its contents and its status last changed."""
    return [(status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in map(Path.stat, sources)]


def writers_lock(folder: Path, blocking: bool = True) -> AbstractContextManager[object]:
    """Held by whoever writes in one of the cache's folders. The system frees it when its holder is killed, so
    anything half written that the next holder finds there is abandoned."""
    from filelock import FileLock  # slow to import, and most runs write nothing

    return FileLock(folder.with_suffix(".lock"), blocking=blocking)


def remove_unused(folder: Path, is_current: Callable[[Path], bool]) -> None:
    """Removes what a killed writer left, and the entries that no longer match their sources. Entries need no lock:
    a process keeps a file that it has mapped, and one that finds no entry makes it again."""
    with suppress(OSError):  # there is no such folder yet
        for path in list(folder.iterdir()):
            with suppress(OSError):  # read-only, another user's, still being written, or gone already
                if path.match(".*.partial"):
                    with writers_lock(folder, blocking=False):
                        _remove(path)
                elif _KEY.fullmatch(path.stem) and _is_unused(path, is_current):
                    _remove(path)


def _is_unused(path: Path, is_current: Callable[[Path], bool]) -> bool:
    try:
        return not is_current(path)
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return True  # a source is gone, or the entry's record of its sources is gone or damaged


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
