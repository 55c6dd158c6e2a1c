"""The folder that a draft is written to, and the work that waits inside it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.checkpoints.draft_note import DraftNote, read_note
from whisper_spec.errors import FileError, ModelError, OptionError, first_line
from whisper_spec.system.atomic import check_writable, file_digest, may_hold_work, replacing, write_text

_WORK_NAME = ".distill"
_LABELS_ARE_A_RESULT = "keep-labels"


class Work(NamedTuple):
    labels: Path
    drafts: Path  # those in training and on trial


def labels_folder(folder: Path) -> Path:
    return folder / _WORK_NAME / "labels"


def keep_labels_for_good(folder: Path) -> None:
    """Labels that the user asked for are a result, which a later training in the same folder must not delete."""
    write_text(folder / _WORK_NAME / _LABELS_ARE_A_RESULT, "")


def check_name_is_free(folder: Path) -> None:
    """A checkpoint in the current folder is found before the stock model of its name."""
    name = folder.name
    is_here = folder.parent.resolve() == Path.cwd().resolve()
    if is_here and (name.lower() in ("auto", "none") or _is_stock_name(name)):
        raise OptionError(
            f"This folder would hide the draft called {name}. Give -o another name, such as {name}-draft."
        )


def _is_stock_name(name: str) -> bool:
    try:
        return parse_model_name(Path(name)).hub_id is not None
    except ModelError:
        return False


def check_is_ours(folder: Path) -> None:
    """It must be new or empty, or hold a draft or the work for one. Hidden files, such as Finder's, do not count."""
    try:
        if not folder.exists():
            return
        has_files = any(not path.name.startswith(".") for path in folder.iterdir())
    except OSError as error:
        raise FileError(f"Cannot write in {folder}: {first_line(error)}. Choose another folder.") from error
    if has_files and read_note(folder) is None:
        raise FileError(f"{folder} holds files that distill did not write. Give -o a new or empty folder.")


@contextmanager
def work_folder(folder: Path, keeps_labels: bool) -> Iterator[Work]:
    """For one run at a time. After a failure it stays, for the next run to go on from."""
    root = folder / _WORK_NAME
    work = Work(labels_folder(folder), root / "drafts")
    check_writable(root)
    try:
        lock = FileLock(root / "lock").acquire(blocking=False)
    except Timeout:
        raise FileError(f"Another distill is writing {folder}. Wait for it, or give -o another folder.") from None
    with lock:
        yield work
    keeps_labels = keeps_labels or (root / _LABELS_ARE_A_RESULT).exists()
    shutil.rmtree(work.drafts if keeps_labels else root, ignore_errors=True)


def publish(checkpoint: Path, note: DraftNote, folder: Path) -> None:
    """Copies the checkpoint in. The note comes first, to mark the folder as ours, and config.json last, so that
    a half-copied draft does not load."""
    earlier = read_note(folder)
    our_digests = earlier.digests if earlier else []
    try:
        if not may_hold_work(folder / "config.json", our_digests):
            (folder / "config.json").unlink(missing_ok=True)
        paths = sorted(checkpoint.iterdir(), key=lambda path: path.name == "config.json")
        replace(note, digests=list(map(file_digest, paths))).write(folder)
        for path in paths:
            with path.open("rb") as new, replacing(folder / path.name, our_digests) as file:
                shutil.copyfileobj(new, file)
    except OSError as error:
        raise FileError(f"Cannot write in {folder}: {first_line(error)}.") from error
