"""The target transcribes the recordings, as in any other run, and its windows become examples."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import cast

import numpy as np

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.backends.hardware import computing
from whisper_spec.backends.interface import BatchShape
from whisper_spec.backends.network.calibration import padding_states
from whisper_spec.backends.network.loading import WhisperNetwork
from whisper_spec.checkpoints.disk_cache import key_of
from whisper_spec.distillation.labels import (
    DRAFT_ENCODER,
    TARGET_DECODER,
    TARGET_ENCODER,
    Example,
    Labels,
    examples_in,
    rule_biases,
    write_index,
)
from whisper_spec.drafts.model_pair import Model, ModelPair
from whisper_spec.families.glossary import read_glossary
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.recording import Recording
from whisper_spec.pipeline.resuming import FinishedWindow, Resumable
from whisper_spec.speculation.row import Row
from whisper_spec.system.atomic import atomic_file
from whisper_spec.system.progress import Progress
from whisper_spec.window import Encoding, Window

_N_CHOICES = 32  # enough for the spread of a timestamp


class ExampleMaker:
    """Runs the encoders on the back end that will serve the draft, so that training sees the states of real runs."""

    def __init__(self, models: ModelPair, shape: BatchShape) -> None:
        self._models = models
        self._draft = models.named_draft
        with computing(models.threads):
            self._decoder = models.target.network.new_decoder(replace(shape, n_rows=1))
        self._decoder.keeps_states = True

    def write(self, window: Window, recording: Path) -> None:
        """Leaves out a window that was silence, or that only sampling got through: a draft cannot learn noise."""
        row, encoding = window.result.kept, window.encoding
        window.encoding = None
        if row is None or encoding is None or row.temperature or not row.has_end_token:
            return
        with computing(self._models.threads):
            labels = self._labels(row, encoding)
            target_states = self._models.target.network.by_frame(encoding.states, window.request.padding)
            states = {
                TARGET_ENCODER: self._decoder.numpy(target_states),
                TARGET_DECODER: self._decoder.numpy(self._decoder.last_hidden(self._decoder.states)),
            }
            if self._draft and not self._draft.shares_encoder:
                own = self._models.draft_states(self._draft, encoding.features, window.audio.heard_seconds)
                states[DRAFT_ENCODER] = self._decoder.numpy(own)
        Example.of(recording, window.audio).write(labels, window.audio.samples, states)

    def _labels(self, row: Row, encoding: Encoding) -> Labels:
        """One more pass gives the target's runners-up, which teach far more than its choices alone."""
        rules, generated = self._models.family.rules, row.generated
        self._decoder.write_cross_attention(0, encoding.states)
        self._decoder.restart(0, row.prompt_length)
        logits = self._decoder.numpy(self._decoder.logits({0: row.tokens[:-1]}, [len(generated)]))
        allowed = np.array([rules.allowed(row, generated[:step]) for step in range(len(generated))], np.int64)

        scores = logits + rule_biases(allowed, rules.biases)
        likeliest = np.argpartition(-scores, _N_CHOICES, axis=1)[:, :_N_CHOICES].copy()
        best = np.take_along_axis(scores, likeliest, axis=1)
        weights = np.exp(best - best.max(axis=1, keepdims=True))
        return Labels(np.array(row.tokens, np.int64), allowed, likeliest, weights / weights.sum(axis=1, keepdims=True))


def padding_of(model: Model, models: ModelPair) -> np.ndarray | None:
    """The encoder's output that the padding's table stands for: (frames / stride, width), if there is a table."""
    if not models.backend.can_skip_padding:
        return None
    with computing(models.threads):
        _, output = padding_states(cast(WhisperNetwork, model.network).encoder)
    stride = models.frame_stride(model)
    return output.reshape(-1, stride, output.shape[1]).mean(axis=1)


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
    distinct = {_file_stamp(Path(file)): file for file in files}  # a link is not a second recording
    journals = {file: LabelJournal(folder / key_of(ascii((stamp, settings)))) for stamp, file in distinct.items()}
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
    weights = [[_file_stamp(path) for path in checkpoint.weight_files] for checkpoint in checkpoints]
    terms = tuple(read_glossary(options))  # the file's name does not say what is in it
    decoding = replace(options, glossary=terms or None, batch_size=None)
    return release, weights, models.backend_name, models.backend.precision, models.prune, decoding


def _share_done(recording: Recording) -> float:
    total_seconds = recording.source.declared_seconds
    return min(recording.assembler.position_seconds / total_seconds, 1.0) if total_seconds else 0.0


def _file_stamp(path: Path) -> tuple[str, int, int]:
    """Changes when the file does."""
    try:
        status = path.stat()
    except OSError:  # reading it will say why
        return str(path), 0, 0
    return os.path.realpath(path), status.st_size, status.st_mtime_ns
