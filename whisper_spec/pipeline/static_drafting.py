"""Rounds on a GPU: draft, verify and accept there, and wait for it once."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import cast

import torch

from whisper_spec.audio.window import Window
from whisper_spec.models.lineup import Lineup
from whisper_spec.models.loading import Model
from whisper_spec.models.static.board import Board
from whisper_spec.models.static.runner import DRAFT_REACH, StaticRunner
from whisper_spec.pipeline.drafting import Drafting, Drafts
from whisper_spec.pipeline.task import Task
from whisper_spec.speculation.length import MAX_PROPOSAL
from whisper_spec.speculation.loop import accept
from whisper_spec.speculation.row import Choice
from whisper_spec.speculation.width import WIDTHS, RoundWidth
from whisper_spec.whisper.row import WhisperRow


class StaticDrafting(Drafting):
    target: StaticRunner

    def __init__(self, lineup: Lineup, n_rows: int, draft_window: int | None) -> None:
        max_length = lineup.checkpoint.shape.max_target_positions
        self._board = Board(n_rows, max_length, lineup.vocabulary, lineup.backend.device)
        self._width = RoundWidth()
        super().__init__(lineup, n_rows, draft_window)

    def _new_runner(self, model: Model, window: int | None) -> StaticRunner:
        return StaticRunner(model.decoder, self._lineup.vocabulary, self._board, window)

    def _frames(self, model: Model, window: Window) -> int:
        return model.encoder.shape.max_source_positions

    def _is_worth_starting(self, drafts: Drafts, model: Model, task: Task, index: int) -> bool:
        return True  # here that costs less than one pass of the target

    def run_round(self, rows: Sequence[WhisperRow]) -> None:
        n_rows = min(1 << max(row.index for row in rows).bit_length(), self._n_rows)
        from_text = {row: self._from_text(row)[:MAX_PROPOSAL] for row in rows}
        runners = {
            row: cast(StaticRunner, runner)
            for row in rows
            if (runner := self._drafts[row.index].runner) and not from_text[row]
        }
        may_be_plain = all(self._drafts[row.index].job.options.speculate == "auto" for row in runners)
        width = self._width.choose(n_rows, len(runners) / len(rows), may_be_plain) if runners else 0
        runners = runners if width else {}
        longest = max(width, *map(len, from_text.values()))
        steps = 1 + next(fitting for fitting in (*WIDTHS, MAX_PROPOSAL) if fitting >= longest)

        started, is_typical = perf_counter(), not any(self.target.lags(row, 1) for row in rows)
        is_typical &= not any(runner.lags(row, DRAFT_REACH) for row, runner in runners.items())
        for row in rows:
            self.target.catch_up(row, 1)
        self._board.write(from_text, {row: self._number(runner) for row, runner in runners.items()}, steps)
        drafting_time = _timed(self._board.tokens.device, lambda: self._propose(runners, n_rows, width))
        results = self._board.graphs.run(self.target.verify_step, n_rows, steps).tolist()  # the round's one wait
        seconds, draft_seconds = perf_counter() - started, drafting_time()

        right = wrong = 0
        for row in rows:
            proposed, accepted = self._commit(row, results[row.index], runners.get(row))
            right, wrong = right + (row in runners) * accepted, wrong + (row in runners and accepted < proposed)
            row.work.add_round(proposed, draft_seconds, seconds - draft_seconds, len(rows))
        self._width.record(n_rows, width, seconds if is_typical else None, right, wrong)
        self._follow_text(rows)

    def _number(self, runner: StaticRunner) -> int:
        return list(self._runners.values()).index(runner) + 1

    def _propose(self, runners: dict[WhisperRow, StaticRunner], n_rows: int, width: int) -> None:
        for row, runner in runners.items():
            runner.catch_up(row, DRAFT_REACH)
        for runner in dict.fromkeys(runners.values()):
            for _ in range(width):
                self._board.graphs.run(runner.draft_step, n_rows, self._number(runner))

    def _commit(self, row: WhisperRow, result: list[float], draft: StaticRunner | None) -> tuple[int, int]:
        """Takes a row of `verify_step`'s result. Returns how many tokens were proposed, and how many stand."""
        proposed, accepted, *tokens = map(int, result[: len(result) // 2 + 1])
        choices = list(map(Choice, tokens[: accepted + 1], result[len(result) // 2 + 1 :]))
        fed_to_draft = len(row.tokens) + proposed - 1
        accept(row, tokens[:accepted], choices)
        self.target.cache.hold({row.index: len(row.tokens) - 1})
        if draft:
            draft.cache.hold({row.index: min(fed_to_draft, len(row.tokens) - 1)})
        return proposed, accepted


def _timed(device: torch.device, work: Callable[[], None]) -> Callable[[], float]:
    """Queues the work. The result gives its seconds, once the device has been waited for."""
    if device.type != "cuda":
        started = perf_counter()
        work()
        seconds = perf_counter() - started
        return lambda: seconds
    stream, (start, end) = torch.cuda.current_stream(device), (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record(stream)
    work()
    end.record(stream)
    return lambda: start.elapsed_time(end) / 1000
