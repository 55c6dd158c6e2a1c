"""What every kind of draft is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from whisper_spec.backends.interface import BatchShape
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
