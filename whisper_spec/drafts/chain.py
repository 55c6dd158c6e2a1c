"""Every kind of draft as one. The loop sees a single proposer; behind it each row has its own kinds, or none."""

import pkgutil
from collections.abc import Sequence
from itertools import takewhile

from whisper_spec.backends.interface import BatchShape
from whisper_spec.drafts import DRAFT_KINDS
from whisper_spec.drafts.kind import DraftKind
from whisper_spec.drafts.model_pair import ModelPair
from whisper_spec.speculation.loop import Round
from whisper_spec.speculation.row import Row
from whisper_spec.window import Window


def draft_kinds() -> list[type[DraftKind]]:
    return [pkgutil.resolve_name(name) for name in DRAFT_KINDS]


class DraftChain:
    def __init__(self, models: ModelPair, shape: BatchShape) -> None:
        self._max_proposal = shape.max_proposal
        self._vocabulary = range(models.family.rules.biases.shape[1])
        self._rows_of: dict[DraftKind, set[int]] = {kind(models, shape): set() for kind in draft_kinds()}

    def assign_row(self, index: int, window: Window) -> None:
        for indices in self._rows_of.values():
            indices.discard(index)
        if window.options.speculate == "never" or window.options.n_beams > 1:
            return
        has_fallback = False
        for kind, indices in reversed(self._rows_of.items()):
            if name := kind.assign_row(index, window, has_fallback):
                indices.add(index)
                if window.stats.draft is None or not has_fallback:
                    window.stats.draft = name
                has_fallback = True

    def start(self, row: Row) -> None:
        for kind, indices in self._rows_of.items():
            if row.index in indices:
                kind.start(row)

    def propose(self, rows: Sequence[Row]) -> list[list[int]]:
        proposals: dict[Row, list[int]] = {row: [] for row in rows}
        for kind, indices in self._rows_of.items():
            if wanting := [row for row in rows if row.index in indices and not proposals[row]]:
                proposals.update(zip(wanting, kind.propose(wanting, len(rows)), strict=True))
        return [self._usable(row, proposal) for row, proposal in proposals.items()]

    def _usable(self, row: Row, proposal: list[int]) -> list[int]:
        """What fits the row and the vocabulary, so that no kind can make the target fail."""
        fitting = proposal[: min(row.room_for_proposal, self._max_proposal)]
        return list(takewhile(self._vocabulary.__contains__, fitting))

    def rollback(self, rows: Sequence[Row]) -> None:
        for kind, indices in self._rows_of.items():
            if own := [row for row in rows if row.index in indices]:
                kind.rollback(own)

    def record(self, round_: Round) -> None:
        for kind in self._rows_of:
            kind.record(round_)
