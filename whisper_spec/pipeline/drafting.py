"""Giving each window of a batch its draft."""

from collections.abc import Callable, Sequence

from torch import Tensor

from whisper_spec.drafts.model import ModelDraft
from whisper_spec.models.lineup import Lineup
from whisper_spec.models.loading import Model
from whisper_spec.models.runner import WhisperRunner
from whisper_spec.pipeline.job import Job
from whisper_spec.pipeline.task import Task
from whisper_spec.speculation.length import DraftLength
from whisper_spec.whisper.row import WhisperRow


class Drafting:
    """The loop sees one draft. Behind it, rows of different languages may use different models, or none."""

    def __init__(self, lineup: Lineup, n_rows: int, draft_window: int | None) -> None:
        self._lineup = lineup
        self._n_rows = n_rows
        self._draft_window = draft_window
        self._runners: dict[Model, WhisperRunner] = {}
        self._runner_of: dict[int, WhisperRunner | None] = {}
        self._length = DraftLength()

    def listen(self, index: int, job: Job, task: Task, mel: Callable[[int], Tensor], encoded: Tensor) -> None:
        """Gives a row to a new window. `encoded` is the target's encoder output: (frames, width)."""
        self._runner_of[index] = None
        model = (
            self._lineup.draft_for(str(task.language), job.options.task) if job.options.speculate != "never" else None
        )
        if model is None:
            return
        if model not in self._runners:
            self._runners[model] = WhisperRunner(
                model.decoder, self._lineup.vocabulary, self._n_rows, self._draft_window
            )
        with job.timed("draft_encoder_seconds"):
            if model.encoder is not self._lineup.target.encoder:
                encoded = model.encoder(mel(model.encoder.shape.num_mel_bins))
                job.stats.encoder_passes += 1
            self._runners[model].listen(index, encoded)
        self._runner_of[index], job.stats.draft = self._runners[model], model.label

    def start(self, row: WhisperRow) -> None:
        if runner := self._runner_of[row.index]:
            runner.start(row)

    def propose(self, rows: Sequence[WhisperRow]) -> list[list[int]]:
        proposals: dict[WhisperRow, list[int]] = {}
        for runner in self._runners.values():
            own = [row for row in rows if self._runner_of[row.index] is runner]
            proposals.update(zip(own, ModelDraft(runner, self._length).propose(own), strict=True))
        return [proposals.get(row, []) for row in rows]

    def rollback(self, rows: Sequence[WhisperRow]) -> None:
        for runner in self._runners.values():
            runner.rollback(rows)
