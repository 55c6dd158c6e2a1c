"""Each row's length, kept once for all layers, and the placement of one forward pass's tokens."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from whisper_spec.cache.layouts import FullLayout, Ints, Mask, RingLayout
from whisper_spec.errors import OptionError

Layout = FullLayout | RingLayout


@dataclass(frozen=True)
class Placement:
    """A pass's new tokens, flattened row after row. Each array has one entry a token."""

    counts: Mapping[int, int]  # new tokens by row, in order
    rows: Ints
    positions: Ints
    slots: Ints
    visible: Mask  # (tokens, width), over the first `width` slots


class Timeline:
    def __init__(self, n_rows: int, layouts: list[Layout]) -> None:
        self.lengths = [0] * n_rows
        self._layouts = layouts
        self._rings = [layout for layout in layouts if isinstance(layout, RingLayout)]
        self._open_pass: dict[Layout, Placement] = {}
        self._writers: set[object] = set()

    def advance(self, counts: Mapping[int, int]) -> dict[Layout, Placement]:
        """Makes room for `counts[row]` more tokens in each of those rows."""
        rows, positions = self._next_positions(counts)
        placed = {}
        for layout in self._layouts:
            slots, visible = layout.place(rows, positions)
            placed[layout] = Placement(counts, rows, positions, slots, visible)
        for row, count in counts.items():
            self.lengths[row] += count
        return placed

    def placement_for(self, layer: object, layout: Layout, steps: int) -> Placement:
        """A stock decoder does not announce a pass: a new one starts when some layer writes a second time."""
        if not self._open_pass or layer in self._writers:
            every_row = range(len(self.lengths))
            self._open_pass = self.advance(dict.fromkeys(every_row, steps))
            self._writers.clear()
        self._writers.add(layer)
        return self._open_pass[layout]

    def longest_for(self, layer: object) -> int:
        """As a stock cache counts: without the tokens of an open pass that this layer has yet to write."""
        if self._open_pass and layer not in self._writers:
            return max(self.lengths) - next(iter(self._open_pass.values())).counts[0]
        return max(self.lengths)

    def select_rows(self, rows: list[int]) -> None:
        self.lengths = [self.lengths[row] for row in rows]
        for ring in self._rings:
            ring.select_rows(rows)
        self._open_pass = {}

    def rollback(self, lengths: list[int]) -> None:
        is_one_a_row = len(lengths) == len(self.lengths)
        none_is_longer = all(0 <= new <= old for new, old in zip(lengths, self.lengths, strict=False))
        if not (is_one_a_row and none_is_longer):
            raise OptionError(
                f"Cannot roll lengths {self.lengths} back to {lengths}. Give each row a length no longer than its own."
            )
        shortened = [row for row, old in enumerate(self.lengths) if lengths[row] < old]
        changes = list(product(self._rings, shortened))
        for ring, row in changes:  # check all first, so that a refusal changes nothing
            ring.check_rollback(row, lengths[row])
        for ring, row in changes:
            ring.rollback(row, lengths[row])
        self.lengths = lengths
        self._open_pass = {}

    def _next_positions(self, counts: Mapping[int, int]) -> tuple[Ints, Ints]:
        """The row and the position of each new token."""
        rows: list[int] = []
        positions: list[int] = []
        for row, count in counts.items():
            start = self.lengths[row]
            rows += [row] * count
            positions += range(start, start + count)
        return np.array(rows, np.int64), np.array(positions, np.int64)
