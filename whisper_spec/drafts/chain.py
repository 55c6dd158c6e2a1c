"""What a kind of draft is, and every kind as one."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from whisper_spec.backends.interface import BatchShape
from whisper_spec.drafts import DRAFT_KINDS
from whisper_spec.drafts.model_pair import ModelPair
from whisper_spec.families.family import Family
from whisper_spec.options import DecodeOptions
from whisper_spec.speculation.loop import Round
from whisper_spec.speculation.row import Row
from whisper_spec.window import Window


class DraftKind(ABC):
    """One kind's proposals for the rows of one batch."""

    def __init__(self, models: ModelPair, shape: BatchShape) -> None:
        self.models = models
        self.shape = shape

    @classmethod
    def prepare(cls, options: DecodeOptions, family: Family) -> Any:
        """Work that a call's windows share, such as reading a file. Each recording gets a shallow copy of the
        result, which its windows find in `request.draft_inputs` under this class."""
        return None

    @abstractmethod
    def assign_row(self, index: int, window: Window, has_fallback: bool) -> str | None:
        """A row has a new window. Returns the draft's name for `stats`, or None to propose nothing for it.
        `has_fallback`: a later kind will propose for this window when this one does not."""

    @abstractmethod
    def propose(self, rows: Sequence[Row], n_rows: int) -> list[list[int]]:
        """Guesses for those of its rows that have none yet, each within the row's `room_for_proposal` and its
        window's `DraftLength`. The round has `n_rows` in all."""

    def start(self, row: Row) -> None:  # noqa: B027 (optional)
        """One of its rows begins an attempt."""

    def rollback(self, rows: Sequence[Row]) -> None:  # noqa: B027 (optional)
        """Its rows have committed what the target chose, whoever proposed."""

    def record(self, round_: Round) -> None:  # noqa: B027 (optional)
        """How a round went, with all of the batch's rows."""


def draft_kinds() -> list[type[DraftKind]]:
    return [pkgutil.resolve_name(name) for name in DRAFT_KINDS]


class DraftChain:
    """The loop sees a single proposer. Behind it each row has its own kinds, or none."""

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
