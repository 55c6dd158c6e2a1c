"""A user's own draft: what it must offer, what it is shown, and how it is asked."""

import operator
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, Protocol, runtime_checkable

import numpy as np

from whisper_spec.errors import warn
from whisper_spec.speculation.length import DraftLength
from whisper_spec.speculation.row import Row


@runtime_checkable
class Draft(Protocol):
    """Your own source of guesses. Whatever it returns, the result stays the target's.

    To hear the audio or read the target's states, also give it `for_window(context)`, or give it only that. It is
    called once for each window, and returns the `Draft` for that window, or None to propose nothing for it."""

    def propose(self, tokens: list[int], limit: int) -> list[int]:
        """Up to `limit` tokens that may follow `tokens`, or none.

        `tokens` is one sequence's prompt and committed ids, in the target's vocabulary. The calls for the
        sequences of a batch are interleaved. What was accepted shows in that sequence's next `tokens`."""


@runtime_checkable
class DraftFactory(Protocol):
    def for_window(self, context: Any) -> Draft | None: ...


UserDraft = Draft | DraftFactory


def _nothing() -> None:
    return None


@dataclass(eq=False)
class WindowContext:
    """What `for_window` is shown. Each array is made when it is first read, so that one which a draft does not read
    costs nothing. Each is a copy, so that nothing a draft does to it can change the result."""

    tokenize: Callable[[str], list[int]]
    detokenize: Callable[[Sequence[int]], str]
    _encoder_states: Callable[[], Any] = field(repr=False)
    _samples: Callable[[], Any] = field(default=_nothing, repr=False)
    _input_ids: Callable[[], Any] = field(default=_nothing, repr=False)
    language: str | None = None
    start_seconds: float | None = None
    _row: Row | None = field(default=None, repr=False)  # the attempt that is being drafted

    @cached_property
    def samples(self) -> Any:
        return _copy(self._samples())

    @cached_property
    def input_ids(self) -> Any:
        return _copy(self._input_ids())

    @cached_property
    def encoder_states(self) -> Any:
        states = _copy(self._encoder_states())
        if hasattr(states, "flags"):  # a tensor cannot be made read-only
            states.flags.writeable = False
        return states

    @property
    def hidden_state(self) -> Any:
        return _copy(self._row.states[-1]) if self._row and self._row.states else None

    @property
    def hidden_states(self) -> Any:
        if not (self._row and self._row.states):
            return None
        states = self._row.states
        if isinstance(states[0], np.ndarray):
            return np.stack(states)
        import torch

        return torch.stack(states)


def _copy(array: Any) -> Any:
    if array is None:
        return None
    return array.clone() if hasattr(array, "clone") else array.copy()


class UserProposer:
    """Asks each row's draft for as many tokens as its recent guesses deserve."""

    def __init__(self, draft: UserDraft, vocab_size: int) -> None:
        self._draft = draft
        self._vocab_size = vocab_size
        self._assigned: dict[int, tuple[Draft, WindowContext, DraftLength]] = {}
        self._has_warned = False

    def assign_row(self, index: int, context: WindowContext, length: DraftLength) -> bool:
        """Returns whether the draft takes this window."""
        self._assigned.pop(index, None)
        own = self._draft.for_window(context) if isinstance(self._draft, DraftFactory) else self._draft
        if own is None:
            return False
        if not isinstance(own, Draft):
            raise TypeError(f"for_window must return None or an object with a propose method, not {own!r}")
        self._assigned[index] = own, context, length
        return True

    def start(self, row: Row) -> None:
        row.keeps_states = row.index in self._assigned and isinstance(self._draft, DraftFactory)

    def propose(self, rows: Sequence[Row]) -> list[list[int]]:
        return [self._proposal(row) if row.index in self._assigned else [] for row in rows]

    def rollback(self, rows: Sequence[Row]) -> None:
        """A `Draft` is told nothing: it sees the next tokens."""

    def _proposal(self, row: Row) -> list[int]:
        draft, context, length = self._assigned[row.index]
        limit = min(length.for_row(row).at_confidence(_recent_acceptance(row)), row.room_for_proposal)
        if limit < 1:
            return []
        context._row = row
        guesses = draft.propose(list(row.tokens), limit)
        proposal = []
        for guess in islice(() if guesses is None else guesses, limit):
            try:
                token = operator.index(guess)
            except TypeError:
                self._warn_once(guess)
                break
            if not 0 <= token < self._vocab_size:
                break
            proposal.append(token)
        return proposal

    def _warn_once(self, guess: object) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(f"A draft must propose a flat list of integers, but its list holds {reprlib.repr(guess)}.")


def _recent_acceptance(row: Row) -> float:
    """Of its last few guesses, as if nine of ten before those had been accepted."""
    recent = row.work.guesses[-32:]
    return (sum(guess.accepted for guess in recent) + 9) / (len(recent) + 10)
