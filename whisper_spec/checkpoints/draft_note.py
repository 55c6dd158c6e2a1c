"""The file that says which target a distilled draft was trained for. It is a stored format."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from whisper_spec.checkpoints.catalog import stock_name_in
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.checkpoints.files import DRAFT_NOTE, read_json
from whisper_spec.errors import ModelError, warn
from whisper_spec.system.atomic import write_text

FORMAT_VERSION = 1


@dataclass(frozen=True)
class DraftNote:
    target: str  # see `target_name`
    kind: str
    is_trained: bool  # False where training gained nothing, and the weights are those that it started from
    training_seconds: float  # of audio
    held_back_seconds: float
    tokens_a_pass_before: float
    tokens_a_pass: float
    digests: list[str] = field(default_factory=list)  # SHA-256 of the draft's files, to tell an edited one

    def write(self, folder: Path) -> None:
        stored = {"format_version": FORMAT_VERSION, **asdict(self)}
        write_text(folder / DRAFT_NOTE, json.dumps(stored, indent=2) + "\n")


def read_note(folder: Path) -> DraftNote | None:
    """None for a checkpoint that `distill` did not make."""
    path = folder / DRAFT_NOTE
    if not path.is_file():
        return None
    stored = read_json(path)
    stored.setdefault("digests", [])
    version = stored.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ModelError(f"{folder} is a draft in format {version}, from a later release. Upgrade whisper-spec.")
    try:
        return DraftNote(**{known.name: stored[known.name] for known in fields(DraftNote)})
    except KeyError as missing:
        raise ModelError(f"{path} lacks {missing}. Delete that file, or run distill again.") from None


def target_name(target: Checkpoint) -> str:
    """A hub id or a folder's own name: both stay the same when the draft is moved to another machine."""
    return target.name.hub_id or target.source.resolve().name


def check_note(draft: Checkpoint, target: Checkpoint) -> None:
    note = read_note(draft.folder)
    if note is None:
        return
    made_for, given = str(note.target), target_name(target)
    if (stock_name_in(made_for) or made_for) != (stock_name_in(given) or given):
        warn(f"{draft.label} was trained for {made_for}, not {target.label}, so it may save less time.")
