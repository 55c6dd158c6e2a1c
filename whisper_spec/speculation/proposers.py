"""The two general proposers: a smaller model, and a user's own `Draft`."""

import operator
from collections.abc import Sequence
from itertools import islice
from typing import Generic, Protocol, runtime_checkable

from whisper_spec.speculation.length import DraftLength
from whisper_spec.speculation.loop import RowT, RowT_contra
from whisper_spec.speculation.row import Choice, Row


class DraftModel(Protocol[RowT_contra]):
    """A model with a cache, as a draft uses it."""

    def extend(self, rows: Sequence[RowT_contra], proposals: Sequence[list[int]], most: int) -> list[list[Choice]]:
        """The model's next token after each row's proposal so far, or its next few, up to `most`."""

    def rollback(self, rows: Sequence[RowT_contra]) -> None:
        """Leaves at most each row's committed tokens but the last in the cache."""


class ModelProposer(Generic[RowT]):
    def __init__(self, model: DraftModel[RowT], length: DraftLength) -> None:
        self._model = model
        self._length = length

    def propose(self, rows: Sequence[RowT]) -> list[list[int]]:
        # A rejected proposal's rest is not reused: it stopped at a doubtful token, so little is left.
        # One chain, not a tree: second choices would add about 6% to a pass's tokens, for a tree mask and a position.
        proposals: dict[RowT, list[int]] = {row: [] for row in rows}
        logprob_sums = dict.fromkeys(rows, 0.0)

        def wants_more(row: RowT) -> bool:
            proposal = proposals[row]
            has_ended = bool(proposal) and proposal[-1] in row.end_tokens
            has_room = len(proposal) < row.room_for_proposal
            return has_room and not has_ended and self._length.wants_more(len(proposal), logprob_sums[row])

        while going := [row for row in rows if wants_more(row)]:
            so_far = [proposals[row] for row in going]
            most = self._length.max_tokens - len(so_far[0])
            for row, choices in zip(going, self._model.extend(going, so_far, most), strict=True):
                for choice in choices:
                    if wants_more(row):
                        proposals[row].append(choice.token)
                        logprob_sums[row] += choice.logprob
        return list(proposals.values())

    def rollback(self, rows: Sequence[RowT]) -> None:
        self._model.rollback(rows)


@runtime_checkable
class Draft(Protocol):
    """Your own source of guesses. Whatever it returns, the result stays the target's."""

    def propose(self, tokens: list[int], limit: int) -> list[int]:
        """Up to `limit` tokens that may follow `tokens`, or none.

        `tokens` is one sequence's prompt and committed ids, in the target's vocabulary. The calls for the
        sequences of a batch are interleaved. What was accepted shows in that sequence's next `tokens`."""


class UserProposer:
    """Asks a `Draft` for each row, for as many tokens as its recent guesses deserve."""

    def __init__(self, draft: Draft, length: DraftLength, vocab_size: int) -> None:
        self._draft = draft
        self._length = length
        self._vocab_size = vocab_size

    def propose(self, rows: Sequence[Row]) -> list[list[int]]:
        return [self._proposal(row) for row in rows]

    def rollback(self, rows: Sequence[Row]) -> None:
        """A `Draft` is told nothing: it sees the next tokens."""

    def _proposal(self, row: Row) -> list[int]:
        limit = min(self._length.at_confidence(_recent_acceptance(row)), row.room_for_proposal)
        if limit < 1:
            return []
        guesses = self._draft.propose(list(row.tokens), limit)
        proposal = []
        for guess in islice(() if guesses is None else guesses, limit):
            try:
                token = operator.index(guess)
            except TypeError:
                break
            if not 0 <= token < self._vocab_size:
                break
            proposal.append(token)
        return proposal


def _recent_acceptance(row: Row) -> float:
    """Of its last few guesses, as if nine of ten before those had stood."""
    recent = row.work.guesses[-32:]
    return (sum(guess.accepted for guess in recent) + 9) / (len(recent) + 10)
