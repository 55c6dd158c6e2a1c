"""The folder that a draft is written to, and the work that waits inside it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from whisper_spec.checkpoints.draft_note import NOTE_NAME, DraftNote, read_note
from whisper_spec.errors import FileError, first_line
from whisper_spec.system.atomic import check_writable

_WORK_NAME = ".distill"


def check_is_ours(folder: Path) -> None:
    """It must be new or empty, or hold a draft or the work for one."""
    try:
        if not folder.exists():
            return
        names = {path.name for path in folder.iterdir()}
    except OSError as error:
        raise FileError(f"Cannot write in {folder}: {first_line(error)}. Choose another folder.") from error
    is_under_way = names == {_WORK_NAME}
    if names and not is_under_way and read_note(folder) is None:
        raise FileError(f"{folder} holds files that distill did not write. Give -o a new or empty folder.")


@contextmanager
def work_folder(folder: Path, is_kept: bool) -> Iterator[Path]:
    """For one run at a time. After a failure it stays, for the next run to go on from."""
    work = folder / _WORK_NAME
    check_writable(work)
    try:
        lock = FileLock(work / "lock").acquire(blocking=False)
    except Timeout:
        raise FileError(f"Another distill is writing {folder}. Wait for it, or give -o another folder.") from None
    with lock:
        yield work
    if not is_kept:
        shutil.rmtree(work, ignore_errors=True)


def publish(checkpoint: Path, note: DraftNote, folder: Path) -> None:
    """Moves the checkpoint in. The note comes first, to mark the folder as ours, and config.json last, so that
    a half-moved draft never loads."""
    try:
        (folder / "config.json").unlink(missing_ok=True)
        note.write(checkpoint)
        for path in sorted(checkpoint.iterdir(), key=lambda path: (path.name != NOTE_NAME, path.name == "config.json")):
            path.replace(folder / path.name)
    except OSError as error:
        raise FileError(f"Cannot write in {folder}: {first_line(error)}.") from error
