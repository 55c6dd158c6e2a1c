"""Draft, verify, accept, roll back."""

from collections.abc import Sequence
from time import perf_counter
from typing import Protocol, TypeVar

from whisper_spec.speculation.row import Choice, Row

RowT = TypeVar("RowT", bound=Row)
RowT_contra = TypeVar("RowT_contra", bound=Row, contravariant=True)


class Decoder(Protocol[RowT_contra]):
    """A model with a cache."""

    def choose(
        self, rows: Sequence[RowT_contra], proposals: Sequence[list[int]], *, last_only: bool = False
    ) -> list[list[Choice]]:
        """Runs once over what the cache lacks of each row's tokens and proposal. Returns the model's own
        choice in place of each proposed token, and one more after them; with `last_only`, just that one."""

    def rollback(self, rows: Sequence[RowT_contra]) -> None:
        """Leaves at most each row's committed tokens but the last in the cache."""


class Draft(Protocol[RowT_contra]):
    """A source of guesses. Nothing that it does can change the result."""

    def propose(self, rows: Sequence[RowT_contra]) -> list[list[int]]:
        """Tokens that may come next in each row: none, or up to its `room_for_proposal`."""

    def rollback(self, rows: Sequence[RowT_contra]) -> None:
        """Called once the rows have committed what the target chose."""


def accept(row: Row, proposal: list[int], choices: list[Choice]) -> None:
    """Commits the target's choices up to and including the first that the draft did not foresee."""
    for choice, proposed in zip(choices, [*proposal, None], strict=True):
        foreseen = choice.token == proposed
        row.commit(choice, from_draft=foreseen)
        row.work.accepted += foreseen
        if row.finished or not foreseen:
            return


def run_round(target: Decoder[RowT], draft: Draft[RowT] | None, rows: Sequence[RowT]) -> None:
    """Moves each unfinished row of `rows` on by at least one token. With no draft this is plain decoding."""
    started = perf_counter()
    proposals = draft.propose(rows) if draft else [[] for _ in rows]
    drafted = perf_counter()
    choices = target.choose(rows, proposals)
    verified = perf_counter()

    for row, proposal, own in zip(rows, proposals, choices, strict=True):
        accept(row, proposal, own)
        row.work.add_round(len(proposal), drafted - started, verified - drafted, len(rows))
    target.rollback(rows)
    if draft:
        draft.rollback(rows)


def decode(target: Decoder[RowT], draft: Draft[RowT] | None, rows: Sequence[RowT]) -> None:
    while unfinished := [row for row in rows if not row.finished]:
        run_round(target, draft, unfinished)
