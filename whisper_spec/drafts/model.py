"""A smaller model as the draft, used only where it saves time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import perf_counter

from whisper_spec.backends.hardware import wait_for
from whisper_spec.backends.interface import Array, BatchShape
from whisper_spec.backends.runner import Runner
from whisper_spec.drafts.chain import DraftKind
from whisper_spec.drafts.model_pair import Model, ModelPair
from whisper_spec.speculation.cost import CostModel, DraftCost
from whisper_spec.speculation.length import DraftLength
from whisper_spec.speculation.loop import Round
from whisper_spec.speculation.proposers import ModelProposer
from whisper_spec.speculation.row import Row
from whisper_spec.transcript.stats import spend
from whisper_spec.window import Window


@dataclass(frozen=True)
class _Assignment:
    """One row's draft. Rows with equal ones are drafted together."""

    runner: Runner
    length: DraftLength
    cost: DraftCost | None  # None with speculate="always"


class ModelDrafts(DraftKind):
    def __init__(self, models: ModelPair, shape: BatchShape) -> None:
        super().__init__(models, shape)
        self._runners: dict[Model, Runner] = {}
        self._costs = CostModel()
        self._assignments: dict[int, _Assignment] = {}
        self._accounts: dict[int, DraftCost] = {}  # undrafted rows too: their time pays for the next trial
        self._asked: set[Row] = set()  # the rows of this round for which no other kind had a proposal

    def assign_row(self, index: int, window: Window, has_fallback: bool) -> str | None:
        self._assignments.pop(index, None)
        self._accounts.pop(index, None)
        options = window.options
        model = self.models.draft_for(str(window.language), options.task)
        if model is None:
            return None
        if window.hypothesis and options.speculate == "auto":  # too little is new to repay the draft's encoder
            return None

        input_size = 1.0 if self._padding(model) == "full" else window.audio.seconds + 1
        cost = None
        if options.speculate == "auto":
            cost = self._accounts[index] = self._costs.accounts[model, window.language, options.task]
            n_rows = max(self._costs.recent_rows, index + 1)
            expected_tokens = window.audio.speech_seconds() * self.models.family.tokens_a_second
            if not cost.should_start(n_rows, expected_tokens, input_size):
                return None

        runner = self._runner_of(model)
        started = perf_counter()
        runner.write_cross_attention(index, self._encode(model, window))
        wait_for(self.models.backend.device)
        seconds = perf_counter() - started
        spend(window.stats, "draft_encoder_seconds", seconds)
        if cost:
            cost.record_start(seconds, input_size)
        self._assignments[index] = _Assignment(runner, DraftLength.of(options.draft_length), cost)
        return model.label

    def start(self, row: Row) -> None:
        self._assignments[row.index].runner.start(row)

    def propose(self, rows: Sequence[Row], n_rows: int) -> list[list[int]]:
        self._asked = set(rows)
        proposals: dict[Row, list[int]] = {row: [] for row in rows}
        must_time_plain = self._costs.plain.needs_timing(n_rows) and all(row.logprobs for row in rows)
        for assignment, group in self._grouped(rows).items():
            length, cost = assignment.length, assignment.cost
            if cost and (must_time_plain or not cost.should_propose(n_rows)):
                continue
            if cost and length.adapts:
                length = cost.length(n_rows)
            proposals.update(zip(group, ModelProposer(assignment.runner, length).propose(group), strict=True))
        return list(proposals.values())

    def rollback(self, rows: Sequence[Row]) -> None:
        for assignment, group in self._grouped(rows).items():
            assignment.runner.rollback(group)

    def record(self, round_: Round) -> None:
        accounts = {row: self._accounts[row.index] for row in round_.proposed if row.index in self._accounts}
        self._costs.record(round_, accounts, self._asked)
        self._asked = set()

    def _grouped(self, rows: Sequence[Row]) -> dict[_Assignment, list[Row]]:
        groups = defaultdict(list)
        for row in rows:
            groups[self._assignments[row.index]].append(row)
        return groups

    def _runner_of(self, model: Model) -> Runner:
        if model not in self._runners:
            shape = replace(
                self.shape,
                padding=self._padding(model),
                frame_stride=self.models.frame_stride(model),
                rough_logits=True,
            )
            rules = self.models.family.rules_with(shape.suppression)
            self._runners[model] = self.models.backend.new_runner(model.network, rules, shape)
        return self._runners[model]

    def _padding(self, model: Model) -> str:
        return self.shape.padding if model.shares_encoder else self.models.draft_padding

    def _encode(self, model: Model, window: Window) -> Array:
        assert window.encoding
        if model.shares_encoder:
            return window.encoding.states
        window.stats.encoder_passes += 1
        return self.models.draft_states(model, window.encoding.features, window.audio.heard_seconds)
