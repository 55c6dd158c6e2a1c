"""The finished windows of a recording that is under way, a line of JSON each."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from whisper_spec.archive.plan import FORMAT_VERSION
from whisper_spec.archive.record import Record
from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.pipeline.resuming import FinishedWindow
from whisper_spec.transcript.passages import Passage, Piece, Scores, Timing


def _key(audio: Excerpt) -> str:
    return f"{audio.first_sample}+{len(audio.samples)}:{audio.channel}"


def _passage(stored: dict[str, Any]) -> Passage:
    pieces = [Piece(**piece | {"timing": piece["timing"] and Timing(*piece["timing"])}) for piece in stored["pieces"]]
    return replace(Passage(**stored), pieces=pieces, scores=Scores(**stored["scores"]))


class FileJournal:
    """Its first line says what the windows were made from. It only saves time, so a line that was torn,
    or could not be written, costs that window again and nothing else."""

    def __init__(self, record: Record, ran_as: list[str]) -> None:
        """`ran_as`: the precision and the kind of device, which `auto` may settle otherwise on another machine."""
        self._path, plan = record.journal_path, record.plan
        origin = {"format_version": FORMAT_VERSION, "input_sha256": record.input_digest, "ran_as": ran_as}
        first, *windows = self._lines() or [{}]
        is_usable = (
            origin.items() <= first.items()
            and plan.agrees_with(first["settings"])
            and (first["run"] == plan.run or not plan.overwrite)
        )
        self._windows = {line.pop("window"): line for line in windows} if is_usable else {}
        if not is_usable:
            self._write(origin | {"settings": plan.settings, "release": plan.release, "run": plan.run}, "w")

    def find(self, audio: Excerpt) -> FinishedWindow | None:
        line = self._windows.pop(_key(audio), None)
        return None if line is None else replace(FinishedWindow(**line), passages=list(map(_passage, line["passages"])))

    def add(self, audio: Excerpt, finished: FinishedWindow) -> None:
        self._write({"window": _key(audio), **asdict(finished)}, "a")

    def _lines(self) -> list[dict[str, Any]]:
        lines = []
        with suppress(OSError), self._path.open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    lines.append(json.loads(line))
        return lines

    def _write(self, line: dict[str, Any], mode: str) -> None:
        with suppress(OSError), self._path.open(mode, encoding="utf-8") as file:
            file.write("\n" * (mode == "a") + json.dumps(line))  # the break comes first, to end a torn line
