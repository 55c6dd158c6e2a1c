"""Where each position's keys and values are stored, and which of them a query may see."""

import numpy as np
from numpy.typing import NDArray

from whisper_spec.errors import OptionError

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


class FullLayout:
    """Position p lives in slot p."""

    window = None

    def __init__(self, max_length: int) -> None:
        self.n_slots = self.max_write = max_length

    def place(self, rows: Ints, positions: Ints) -> tuple[Ints, Mask]:
        """The slot of each new token, and the slots that it sees: (tokens,) and (tokens, width)."""
        width = int(positions.max()) + 1
        if width > self.n_slots:
            raise OptionError(f"The cache holds {self.n_slots} tokens a row, not {width}. Give it a larger max_length.")
        return positions, np.arange(width) <= positions[:, None]


class RingLayout:
    """A sliding window in a ring of `window + max_rollback` slots, each recording its position.

    A row may pin its first tokens, which then stay in view, in slots of their own before the ring.
    """

    def __init__(self, n_rows: int, window: int, max_rollback: int, max_pinned: int) -> None:
        self.window = window
        self.ring_size = window + max_rollback
        self.max_write = max_rollback + 1  # more would overwrite what the first of them still sees
        self.n_slots = max_pinned + self.ring_size
        self.pinned = np.zeros(n_rows, np.int64)
        self.held = np.full((n_rows, self.n_slots), -1, np.int64)

    def slots_of(self, rows: Ints, positions: Ints) -> Ints:
        pinned = self.pinned[rows]
        in_ring = pinned + (positions - pinned) % self.ring_size
        return np.where(positions < pinned, positions, in_ring)

    def place(self, rows: Ints, positions: Ints) -> tuple[Ints, Mask]:
        """The slot of each new token, and the slots that it sees: (tokens,) and (tokens, width)."""
        slots = self.slots_of(rows, positions)
        np.maximum.at(self.held, (rows, slots), positions)
        held = self.held[rows]
        position = positions[:, None]
        is_past = (held >= 0) & (held <= position)
        in_window = held > position - self.window
        is_pinned = held < self.pinned[rows, None]
        return slots, is_past & (in_window | is_pinned)

    def check_rollback(self, row: int, length: int) -> None:
        n_pinned = min(length, self.pinned[row])
        window_start = max(length - self.window + 1, n_pinned)
        needed = np.arange(window_start, length)
        slots = self.slots_of(np.full_like(needed, row), needed)
        if (self.held[row, slots] != needed).any():
            raise OptionError(
                f"Row {row} cannot roll back to {length} tokens: the ring has overwritten that window. "
                "Give the cache a larger max_rollback."
            )

    def select_rows(self, rows: list[int]) -> None:
        self.pinned = self.pinned[rows]
        self.held = self.held[rows]

    def rollback(self, row: int, length: int) -> None:
        dropped = self.held[row] >= length
        self.held[row, dropped] = -1
