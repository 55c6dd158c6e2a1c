"""Draft, verify, accept, roll back. Every token that the package decodes comes from `run_round`."""

from collections.abc import Sequence
from time import perf_counter
from typing import NamedTuple, Protocol

from whisper_spec.speculation.row import Choice, Guess, Pass, Row


class Model(Protocol):
    """A target or a draft, with its cache."""

    def verify(self, rows: Sequence[Row], proposals: Sequence[list[int]]) -> list[list[Choice]]:
        """Runs once over what the cache lacks of each row's tokens and proposal. Returns the model's own
        choice in place of each proposed token, and one more after them."""

    def extend(self, rows: Sequence[Row], proposals: Sequence[list[int]], most: int) -> list[list[Choice]]:
        """The model's next token after each row's proposal so far, or its next few, up to `most`."""

    def best_choices(self, beams: Sequence[Sequence[Row]], count: int) -> list[list[Choice]]:
        """One pass. `beams` are grouped by the cache row that they share. Returns each one's likeliest tokens."""

    def rollback(self, rows: Sequence[Row]) -> None:
        """Leaves at most each row's committed tokens but the last in the cache."""


class Proposer(Protocol):
    """A source of guesses for a batch. Nothing that it does can change the result."""

    def propose(self, rows: Sequence[Row]) -> list[list[int]]:
        """Tokens that may come next in each row: none, or up to its `room_for_proposal`."""

    def rollback(self, rows: Sequence[Row]) -> None:
        """Called once the rows have committed what the target chose."""


class Round(NamedTuple):
    """How one round went, for those that decide what to propose next."""

    seconds: float
    proposed: dict[Row, int]
    committed: dict[Row, int]
    read_a_prompt: bool  # and so was slower than others of its size


def accept(row: Row, proposal: list[int], choices: list[Choice]) -> int:
    """Commits the target's choices up to and including the first that the draft did not foresee.
    Returns how many."""
    for position, choice in enumerate(choices):
        was_proposed = position < len(proposal)
        foreseen = was_proposed and choice.token == proposal[position]
        row.commit(choice, from_draft=foreseen)
        if was_proposed:
            row.work.guesses.append(Guess(position, choice.token, foreseen))
        if row.finished or not foreseen:
            break
    return position + 1


def run_round(target: Model, draft: Proposer | None, rows: Sequence[Row]) -> Round:
    """Moves each of the unfinished `rows` on by at least one token. With no draft this is plain decoding."""
    read_a_prompt = any(not row.logprobs for row in rows)
    started = perf_counter()
    proposals = draft.propose(rows) if draft else [[] for _ in rows]
    drafted = perf_counter()
    choices = target.verify(rows, proposals)
    verified = perf_counter()

    proposed: dict[Row, int] = {}
    committed: dict[Row, int] = {}
    for row, proposal, own in zip(rows, proposals, choices, strict=True):
        proposed[row] = len(proposal)
        committed[row] = accept(row, proposal, own)
        own_token = None if row.from_draft[-1] else row.tokens[-1]
        n_accepted = committed[row] - (own_token is not None)
        seconds = (drafted - started) / len(rows), (verified - drafted) / len(rows)
        row.work.passes.append(Pass(proposal, n_accepted, own_token, *seconds))
        del row.states[len(row.chosen_logprobs) :]  # those after a rejected token
        if row.finished:
            row.states.clear()  # a trace keeps the row

    target.rollback(rows)
    if draft:
        draft.rollback(rows)
    return Round(perf_counter() - started, proposed, committed, read_a_prompt)


def decode(target: Model, draft: Proposer | None, rows: Sequence[Row]) -> None:
    while unfinished := [row for row in rows if not row.finished]:
        run_round(target, draft, unfinished)
