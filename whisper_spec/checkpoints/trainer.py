"""The folders that transformers' Trainer writes."""

import json
import re
from contextlib import suppress
from pathlib import Path, PureWindowsPath

_CHECKPOINT = re.compile(r"checkpoint-(\d+)")
_STATE = "trainer_state.json"  # which the Trainer writes last


def output_folder_of(folder: Path) -> Path | None:
    """If `folder` is one of its checkpoints."""
    return folder.resolve().parent if _CHECKPOINT.fullmatch(folder.resolve().name) else None


def chosen_checkpoint(folder: Path) -> tuple[Path, str] | None:
    """For an output folder that holds no weights of its own: a checkpoint, and whether it is the best or the latest."""
    if any(path for pattern in ("*.safetensors", "*model*.bin") for path in folder.glob(pattern)):
        return None
    by_step = {int(found[1]): path for path in folder.glob("*") if (found := _CHECKPOINT.fullmatch(path.name))}
    if not by_step:
        return None
    latest = by_step[max(by_step, key=lambda step: ((by_step[step] / _STATE).is_file(), step))]
    with suppress(OSError, ValueError, KeyError, TypeError):
        # The path is that of the machine that trained, with either kind of slash.
        best = folder / PureWindowsPath(json.loads((latest / _STATE).read_bytes())["best_model_checkpoint"]).name
        if best in by_step.values():
            return best, "best"
    return latest, "latest"
