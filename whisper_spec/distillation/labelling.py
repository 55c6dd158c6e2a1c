"""The target transcribes the recordings, as in any other run, and its windows become examples."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.distillation.example_maker import ExampleMaker
from whisper_spec.distillation.examples import Example, examples_in
from whisper_spec.distillation.labels import write_index
from whisper_spec.drafts.model_pair import ModelPair
from whisper_spec.families.glossary import read_glossary
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.recording import Recording
from whisper_spec.pipeline.resuming import FinishedWindow, Resumable
from whisper_spec.system.atomic import atomic_file
from whisper_spec.system.progress import Progress


class LabelJournal:
    """A `Journal` that keeps only what later windows depend on. The segments are left out."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._pending: dict[Path, str] = {}

    @property
    def is_complete(self) -> bool:
        return (self.folder / "complete").exists()

    def find(self, audio: Excerpt) -> FinishedWindow | None:
        path = self._path(audio)
        return FinishedWindow.from_stored(json.loads(path.read_bytes())) if path.exists() else None

    def add(self, audio: Excerpt, finished: FinishedWindow) -> None:
        self._pending[self._path(audio)] = json.dumps(replace(finished, segments=[]).as_stored())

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


def label(
    engine: Engine, files: Sequence[str], options: DecodeOptions, folder: Path, progress: Progress
) -> list[Example]:
    """Returns the examples of all the files, with those that an earlier run left in the folder."""
    models = engine.models
    settings = _settings(models, options)
    distinct = {file_stamp(Path(file)): file for file in files}  # a link is not a second recording
    journals = {file: LabelJournal(folder / digest(stamp, settings)) for stamp, file in distinct.items()}
    waiting = [Resumable(file, journal) for file, journal in journals.items() if not journal.is_complete]
    n_done = len(journals) - len(waiting)
    if n_earlier := sum(len(examples_in(journal.folder)) for journal in journals.values()):
        progress.say(f"Going on with {n_earlier} windows that are labelled already.")

    if waiting:
        maker = ExampleMaker(models, engine.new_batch(options).shape)
        in_order = (journals[str(file)] for file, _ in waiting)
        journal = next(in_order)
        for recording, _, done in engine.run(waiting, options, trace=True, keep_encodings=True):
            while recording.trace:
                maker.write(recording.trace.pop(), journal.folder)
            journal.commit(is_complete=done and not recording.error)
            if done and recording.error:
                progress.report_error(recording.error)
            if done:
                n_done += 1
                journal = next(in_order, journal)
            progress.advance("Labelling", n_done + (0 if done else _share_done(recording)), len(journals))
    write_index(folder, {file: journal.folder for file, journal in journals.items()})
    return [example for journal in journals.values() for example in examples_in(journal.folder)]


def _settings(models: ModelPair, options: DecodeOptions) -> tuple[object, ...]:
    """All that labels depend on, besides their recording."""
    release = version("whisper-spec")  # another may cut or encode otherwise
    checkpoints = [model.checkpoint for model in (models.target, models.named_draft) if model]
    weights = [[file_stamp(path) for path in checkpoint.weight_files] for checkpoint in checkpoints]
    terms = tuple(read_glossary(options))  # the file's name does not say what is in it
    decoding = replace(options, glossary=terms or None, batch_size=None)
    return release, weights, models.backend_name, models.backend.precision, models.prune, decoding


def _share_done(recording: Recording) -> float:
    total_seconds = recording.source.declared_seconds
    return min(recording.assembler.position_seconds / total_seconds, 1.0) if total_seconds else 0.0


def file_stamp(path: Path) -> tuple[str, int, int]:
    """Changes when the file does."""
    try:
        status = path.stat()
    except OSError:  # reading it will say why
        return str(path), 0, 0
    return os.path.realpath(path), status.st_size, status.st_mtime_ns


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]
