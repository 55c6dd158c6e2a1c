"""A job's state as it is stored: each input's record and journal, and the list of failures.

What an earlier release wrote is understood here, so that a finished job never starts again."""

import json
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from whisper_spec.archive.plan import Input, Outcome, Plan, text_digest
from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.errors import FileError
from whisper_spec.options import DecodeOptions, ModelOptions, SubtitleOptions
from whisper_spec.pipeline.resuming import FinishedWindow
from whisper_spec.system.atomic import atomic_file, write_text
from whisper_spec.system.text_file import read_text

Stored = dict[str, Any]

FORMAT_VERSION = 1  # of everything in the state folder

# An option that an earlier release did not have was at its default there.
_DEFAULTS = vars(ModelOptions()) | vars(DecodeOptions()) | vars(SubtitleOptions())
# A release took these, to no effect, and so did not store them. Its outputs stand, whatever they are now.
_ONCE_IGNORED = ("hallucination_silence_threshold", "script")


def read_record(path: Path, plan: Plan, given: Input) -> tuple[Stored, bool]:
    """Empty if it cannot be read, and then no file may be replaced. Also returns whether it needs saving again."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise FileError(f"{plan.output_dir} was written by a newer whisper-spec. Upgrade to resume that job.")
        record = {name: dict(stored[name]) for name in ("input", "outputs", "replacing")}
        upgraded = [_upgrade_output(made, plan, given) for made in record["outputs"].values()]
        return record, any(upgraded)
    return {"input": {}, "outputs": {}, "replacing": {}}, False


def _upgrade_output(made: Stored, plan: Plan, given: Input) -> bool:
    """An earlier release stored the digest of the whole file of turns, which holds only until that file grows.
    Returns whether `made` had that, and now has the digest of the recording's own turns."""
    settings, turns_path = made["settings"], plan.options.speaker_turns
    made["ran_as"].setdefault("prune", "off")
    made.setdefault("warnings", [])
    if not turns_path or settings.get("speaker_turns") != _whole_file_digest(Path(turns_path), plan.run):
        return False
    settings["speaker_turns"] = plan.settings_for(given)["speaker_turns"]
    return True


@lru_cache(maxsize=1)
def _whole_file_digest(path: Path, run: str) -> str:
    """`run` is in the cache's key, so that the file is read once in each run."""
    return text_digest(read_text(path))


def output_settings(made: Stored, plan: Plan, given: Input, suffix: str) -> Stored:
    """Those that an output on record counts as made with."""
    planned = plan.settings_for(given, suffix)
    return _DEFAULTS | {name: planned[name] for name in _ONCE_IGNORED} | made["settings"]


def write_record(path: Path, given: Input, record: Stored) -> None:
    stored = {"format_version": FORMAT_VERSION, "name": given.output_name.as_posix(), **record}
    with atomic_file(path, sole_writer=path.stem) as file:
        file.write(json.dumps(stored).encode())


def write_failures(path: Path, failed: list[Outcome]) -> None:
    failures = []
    for outcome in failed:
        source = outcome.given.source if isinstance(outcome.given.source, str) else "-"
        failures.append({"input": source, "name": outcome.given.output_name.as_posix(), "error": outcome.error})
    write_text(path, json.dumps({"format_version": FORMAT_VERSION, "failures": failures}, indent=1) + "\n")


def _window_key(audio: Excerpt) -> str:
    return f"{audio.first_sample}+{len(audio.samples)}:{audio.channel}"


class FileJournal:
    """The finished windows of a recording that is under way, a line of JSON each, below a line that says what they
    were made from. It only saves time, so a line that was torn, or could not be written, costs only that window."""

    def __init__(self, path: Path, plan: Plan, given: Input, input_digest: str, model: str, ran_as: list[str]) -> None:
        """`ran_as`: the precision and the kind of device. `auto` may settle those and the model otherwise next time."""
        self._path = path
        self._windows: dict[str, Stored] = {}

        origin = {"format_version": FORMAT_VERSION, "input_sha256": input_digest, "ran_as": ran_as}
        header, *windows = self._lines() or [{}]
        is_usable = (
            origin.items() <= header.items()
            and (plan.model_options.model != "auto" or header.get("model", model) == model)
            and plan.agrees_with(_DEFAULTS | header["settings"], given)
            and (header["run"] == plan.run or not plan.overwrite)
        )
        if is_usable:
            for line in windows:
                key = line.pop("window")
                self._windows[key] = line
        else:
            settings = plan.settings_for(given)
            header = origin | {"model": model, "settings": settings, "release": plan.release, "run": plan.run}
            self._write(json.dumps(header), "w")

    def find(self, audio: Excerpt) -> FinishedWindow | None:
        line = self._windows.pop(_window_key(audio), None)
        return None if line is None else FinishedWindow.from_stored(line)

    def add(self, audio: Excerpt, finished: FinishedWindow) -> None:
        line = json.dumps({"window": _window_key(audio), **finished.as_stored()})
        self._write(f"\n{line}", "a")  # the break comes first, to end a torn line

    def _lines(self) -> list[Stored]:
        lines = []
        with suppress(OSError), self._path.open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    lines.append(json.loads(line))
        return lines

    def _write(self, text: str, mode: str) -> None:
        with suppress(OSError), self._path.open(mode, encoding="utf-8") as file:
            file.write(text)
