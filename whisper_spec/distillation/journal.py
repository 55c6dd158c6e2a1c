"""Which windows of a recording are labelled, so that a run that was killed does not decode them again."""

import json
from dataclasses import asdict, replace
from pathlib import Path

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.distillation.examples import Example
from whisper_spec.pipeline.resuming import FinishedWindow
from whisper_spec.system.atomic import atomic_file


class LabelJournal:
    """A `Journal` that keeps only what later windows depend on. Nobody reads the transcript."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._pending: dict[Path, str] = {}

    @property
    def is_complete(self) -> bool:
        return (self.folder / "complete").exists()

    def find(self, audio: Excerpt) -> FinishedWindow | None:
        path = self._path(audio)
        return FinishedWindow(**json.loads(path.read_bytes())) if path.exists() else None

    def add(self, audio: Excerpt, finished: FinishedWindow) -> None:
        self._pending[self._path(audio)] = json.dumps(asdict(replace(finished, passages=[])))

    def commit(self, is_complete: bool) -> None:
        """Called once the examples of the added windows are on disk."""
        if is_complete:
            self._pending[self.folder / "complete"] = ""
        for path, text in self._pending.items():
            with atomic_file(path, sole_writer="journal") as file:
                file.write(text.encode())
        self._pending.clear()

    def _path(self, audio: Excerpt) -> Path:
        return Example.of(self.folder, audio).path.with_suffix(".json")
