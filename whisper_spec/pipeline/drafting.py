"""Giving each window of a batch its drafts, and using them only where they save time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter

from torch import Tensor

from whisper_spec.audio.window import Window
from whisper_spec.drafts.model import ModelDraft
from whisper_spec.drafts.text import TextDraft
from whisper_spec.models.device_features import Features
from whisper_spec.models.hardware import wait_for
from whisper_spec.models.lineup import Lineup
from whisper_spec.models.loading import Model
from whisper_spec.models.runner import WhisperRunner
from whisper_spec.pipeline.job import Job
from whisper_spec.pipeline.task import Task
from whisper_spec.speculation.cost import DraftCost, PlainCost
from whisper_spec.speculation.length import DraftLength
from whisper_spec.speculation.loop import run_round
from whisper_spec.whisper.row import WhisperRow

_TOKENS_A_SECOND = 4.0  # of speech, in languages where a small draft is of any use
_FRAMES_A_SECOND = 50
_SILENCE_SECONDS = 1.0  # of the padding; the draft needs no more, and its encoder then costs by the second


@dataclass
class Drafts:
    """One window's."""

    job: Job
    text: TextDraft | None = None
    runner: WhisperRunner | None = None
    cost: DraftCost | None = None  # with speculate="auto"


class Drafting:
    """A batch's decoders. The loop sees one draft; behind it each row has its own: text, a model, both or neither."""

    def __init__(self, lineup: Lineup, n_rows: int, draft_window: int | None) -> None:
        self._lineup = lineup
        self._n_rows = n_rows
        self._draft_window = draft_window
        self._runners: dict[Model, WhisperRunner] = {}
        self._costs: dict[tuple[Model, str | None, str], DraftCost] = defaultdict(DraftCost)
        self._plain = PlainCost()
        self._drafts: dict[int, Drafts] = {}
        self._recent_rows = 1
        self._round_started = 0.0
        self._round: dict[WhisperRow, tuple[int, int, bool]] = {}  # length before, proposed, whether from text
        self.target = self._new_runner(lineup.target, None)

    def _new_runner(self, model: Model, window: int | None) -> WhisperRunner:
        return WhisperRunner(model.decoder, self._lineup.vocabulary, self._n_rows, window)

    def listen(self, index: int, job: Job, task: Task, mel: Features, encoded: Tensor) -> None:
        """Gives a row to a new window. `encoded` is the target's encoder output: (frames, width)."""
        drafts = self._drafts[index] = Drafts(job)
        if job.options.speculate == "never":
            return
        model = self._lineup.draft_for(str(task.language), job.options.task)
        if model and self._is_worth_starting(drafts, model, task, index):
            self._start_model(index, drafts, model, task.window, mel, encoded)
        if known_text := job.request.draft_text:
            drafts.text = TextDraft(
                known_text, self._lineup.vocabulary, 3 if drafts.runner else 1, job.draft_text_place
            )
            job.stats.draft = job.stats.draft or "text"

    def _frames(self, model: Model, window: Window) -> int:
        """How much of the padded window the draft hears."""
        shares = model.encoder is self._lineup.target.encoder
        most = model.encoder.shape.max_source_positions
        return most if shares else min(round((window.seconds + _SILENCE_SECONDS) * _FRAMES_A_SECOND), most)

    def _is_worth_starting(self, drafts: Drafts, model: Model, task: Task, index: int) -> bool:
        if drafts.job.options.speculate == "always":
            return True
        window, drafts.cost = task.window, self._costs[model, task.language, drafts.job.options.task]
        n_rows = max(self._recent_rows, index + 1)
        return drafts.cost.should_start(n_rows, window.speech_seconds() * _TOKENS_A_SECOND, self._frames(model, window))

    def _start_model(
        self, index: int, drafts: Drafts, model: Model, window: Window, mel: Features, encoded: Tensor
    ) -> None:
        if model not in self._runners:
            self._runners[model] = self._new_runner(model, self._draft_window)
        started, job, frames = perf_counter(), drafts.job, self._frames(model, window)
        if model.encoder is not self._lineup.target.encoder:
            encoded = model.encoder(mel(model.encoder.shape.num_mel_bins)[: 2 * frames])
            job.stats.encoder_passes += 1
        drafts.runner, job.stats.draft = self._runners[model], model.label
        drafts.runner.listen(index, encoded)
        wait_for(encoded.device)
        job.spend("draft_encoder_seconds", seconds := perf_counter() - started)
        if drafts.cost:
            drafts.cost.record_start(seconds, frames)

    def start(self, row: WhisperRow) -> None:
        self.target.start(row)
        if runner := self._drafts[row.index].runner:
            runner.start(row)

    def run_round(self, rows: Sequence[WhisperRow]) -> None:
        run_round(self.target, self, rows)

    def _from_text(self, row: WhisperRow) -> list[int]:
        text = self._drafts[row.index].text
        return text.propose([row])[0] if text else []

    def propose(self, rows: Sequence[WhisperRow]) -> list[list[int]]:
        self._round_started, n_rows = perf_counter(), len(rows)
        from_text = {row: self._from_text(row) for row in rows}
        groups: dict[tuple[WhisperRunner, DraftCost | None], list[WhisperRow]] = defaultdict(list)
        time_plain = self._plain.needs_timing(n_rows) and all(row.logprobs for row in rows)
        for row in (row for row in rows if not from_text[row]):
            runner, cost = self._drafts[row.index].runner, self._drafts[row.index].cost
            if runner and (cost is None or (not time_plain and cost.should_propose(n_rows))):
                groups[runner, cost].append(row)

        proposals = dict(from_text)
        for (runner, cost), group in groups.items():
            draft = ModelDraft(runner, cost.length(n_rows) if cost else DraftLength())
            proposals.update(zip(group, draft.propose(group), strict=True))
        self._round = {row: (len(row.tokens), len(proposals[row]), bool(from_text[row])) for row in rows}
        return [proposals[row] for row in rows]

    def rollback(self, rows: Sequence[WhisperRow]) -> None:
        for runner in self._runners.values():
            runner.rollback([row for row in rows if self._drafts[row.index].runner is runner])
        self._follow_text(rows)
        self._account(perf_counter() - self._round_started)

    def _follow_text(self, rows: Sequence[WhisperRow]) -> None:
        for row in rows:
            if (drafts := self._drafts[row.index]).text:
                drafts.text.rollback([row])
                drafts.job.draft_text_place = drafts.text.place

    def _account(self, seconds: float) -> None:
        n_rows = self._recent_rows = len(self._round)
        # A pass that also reads a prompt is slower than others of its size.
        typical = all(before > row.prompt_length for row, (before, _, _) in self._round.items())
        all_proposed = sum(proposed for _, proposed, _ in self._round.values())
        self._plain.record(n_rows, seconds if typical and not all_proposed else None)

        by_cost: dict[DraftCost, list[tuple[int, int]]] = defaultdict(list)
        for row, (before, proposed, from_text) in self._round.items():
            cost, committed = self._drafts[row.index].cost, len(row.tokens) - before
            if cost and from_text:
                cost.record_bypass(n_rows, committed)
            elif cost and proposed:
                by_cost[cost].append((proposed, committed))
            elif cost:
                cost.record_idle(seconds / n_rows)
        if typical and (plain_seconds := self._plain.seconds(n_rows)):
            for cost, counts in by_cost.items():
                proposed, committed = map(sum, zip(*counts, strict=True))
                own_seconds = plain_seconds + (seconds - plain_seconds) * proposed / all_proposed
                cost.record_round(n_rows, plain_seconds, own_seconds, proposed, committed - len(counts), committed)
