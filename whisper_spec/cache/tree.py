"""Several sequences in one row of the cache, each prefix stored once."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from whisper_spec.cache.timeline import Placement


class _Node(NamedTuple):
    row: int
    token: int
    path: list[int]  # the slots of its sequence, up to its own


class TreePass(NamedTuple):
    tokens: list[int]
    placement: Placement
    ends: list[int]  # for each sequence, which of the tokens is its last


class PrefixTrees:
    """Slots are never moved or reused, so along any sequence they rise as in a plain row, and give the same bits."""

    def __init__(self, n_rows: int) -> None:
        self._children: list[dict[tuple[int, int], int]] = [{} for _ in range(n_rows)]  # by parent slot and token
        self._last_paths: list[dict[tuple[int, ...], list[int]]] = [{} for _ in range(n_rows)]  # by sequence

    def restart(self, row: int) -> None:
        self._children[row].clear()
        self._last_paths[row].clear()

    def grow(self, sequences: Mapping[int, Sequence[Sequence[int]]]) -> TreePass:
        """Gives slots to what the rows lack of their sequences, each of which must end in something new."""
        nodes: list[_Node] = []
        counts, ends = {}, []
        for row, own in sequences.items():
            n_before = len(nodes)
            paths = {}
            for sequence in own:
                nodes += self._missing(row, sequence)
                ends.append(len(nodes) - 1)
                paths[tuple(sequence)] = nodes[-1].path
            self._last_paths[row] = paths
            counts[row] = len(nodes) - n_before

        slots = np.array([node.path[-1] for node in nodes], np.int64)
        visible = np.zeros((len(nodes), slots.max() + 1), np.bool_)
        for seen, node in zip(visible, nodes, strict=True):
            seen[node.path] = True
        rows = np.array([node.row for node in nodes], np.int64)
        positions = np.array([len(node.path) - 1 for node in nodes], np.int64)
        return TreePass([node.token for node in nodes], Placement(counts, rows, positions, slots, visible), ends)

    def _missing(self, row: int, sequence: Sequence[int]) -> list[_Node]:
        children = self._children[row]
        nodes = []
        path = list(self._last_paths[row].get(tuple(sequence[:-1]), ()))  # a beam mostly goes on from one of those
        for token in sequence[len(path) :]:
            edge = (path[-1] if path else -1, token)
            is_new = edge not in children
            path.append(children.setdefault(edge, len(children)))
            if is_new:
                nodes.append(_Node(row, token, path.copy()))
        return nodes
