"""Any sequence of writes, rollbacks and row changes leaves the cache showing what a plain list would.

Every token's key is a number of its own, so a test can read off exactly which tokens a query sees.
"""

import itertools
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from whisper_spec import RollbackCache, WhisperSpecError
from whisper_spec.cache.rows import RowCache
from whisper_spec.cache.tree import PrefixTrees

FULL, SLIDING = "full_attention", "sliding_attention"
N_STEPS = 60


def config(layer_types, window, pinned=0):
    return SimpleNamespace(layer_types=layer_types, sliding_window=window, pinned_positions=pinned)


def in_view(history, window, pinned=0):
    """What the last token of `history` attends to."""
    start = len(history) - window if window else 0
    return [token for position, token in enumerate(history) if position < pinned or position >= start]


class StockCache:
    """A `RollbackCache` of a random shape, beside a list of tokens for each row."""

    def __init__(self, rng):
        self.rng = rng
        self.layer_types = rng.choices([FULL, SLIDING], k=rng.randint(1, 4))
        self.window = rng.randint(1, 7)
        self.max_rollback = rng.randint(0, 5)
        self.config = config(self.layer_types, self.window)
        n_layers, n_rows = len(self.layer_types), rng.randint(1, 4)
        self.written = sorted(rng.sample(range(n_layers), rng.randint(1, n_layers)))  # the others stay empty
        self.cache = RollbackCache(self.config, n_rows, max_length=12 * N_STEPS, max_rollback=self.max_rollback)
        self.histories = [[] for _ in range(n_rows)]
        self.furthest = [0] * n_rows
        self.memories = {}  # by row, the number that fills its cross-attention
        self.has_memories = False
        self.numbers = itertools.count(1)

    def write(self):
        steps = self.rng.choice([1, 1, 2, 3, 12])
        new = [list(itertools.islice(self.numbers, steps)) for _ in self.histories]
        masks = self.cache.positions_and_mask(torch.tensor(new))
        positions = [list(range(len(history), len(history) + steps)) for history in self.histories]
        assert masks["decoder_position_ids"].tolist() == positions
        for row, history in enumerate(self.histories):
            history += new[row]
            self.furthest[row] = max(self.furthest[row], len(history))
        states = torch.tensor(new, dtype=torch.float32)[:, None, :, None]
        for layer in self.written:
            keys, values = self.cache.self_attention_cache.update(states, -states, layer)
            assert torch.equal(values, -keys)
            self.check_view(self.layer_types[layer], keys, masks["decoder_attention_mask"], positions)

    def check_view(self, layer_type, keys, masks, positions):
        mask = masks[layer_type] if isinstance(masks, dict) else masks
        window = self.window if layer_type == SLIDING else None
        for row, history in enumerate(self.histories):
            for step, position in enumerate(positions[row]):
                seen = keys[row, 0, :, 0][mask[row, 0, step] == 0]
                assert seen.tolist() == in_view(history[: position + 1], window)

    def rollback(self):
        depth = self.rng.choice([1, self.max_rollback, 20])
        lengths = [max(len(history) - self.rng.randint(0, depth), 0) for history in self.histories]
        self.shorten(lengths, lambda: self.cache.rollback(lengths))

    def crop(self):
        count = self.rng.choice([0, 1, 2, 20])
        lengths = [max(len(history) - count, 0) for history in self.histories]
        self.shorten(lengths, lambda: self.cache.crop(-count))

    def shorten(self, lengths, operation):
        """Only a ring may refuse, and only past `max_rollback`. The next write shows that it changed nothing."""
        try:
            operation()
        except WhisperSpecError:
            depths = [furthest - length for furthest, length in zip(self.furthest, lengths, strict=True)]
            assert SLIDING in self.layer_types and max(depths) > self.max_rollback
        else:
            self.histories = [history[:length] for history, length in zip(self.histories, lengths, strict=True)]

    def replace_row(self):
        row, number = self.rng.randrange(len(self.histories)), next(self.numbers)
        source = RollbackCache(self.config)
        memory = torch.full((1, 1, 3, 1), float(number))
        for layer in range(len(self.layer_types)):
            source.cross_attention_cache.update(memory, -memory, layer)
        self.cache.replace_row(row, source, 3)
        self.histories[row], self.furthest[row], self.memories[row] = [], 0, number
        self.has_memories = True

    def select_rows(self):
        rows = self.rng.choices(range(len(self.histories)), k=self.rng.randint(1, 4))
        self.cache.batch_select_indices(torch.tensor(rows))
        self.histories = [list(self.histories[row]) for row in rows]
        self.furthest = [self.furthest[row] for row in rows]
        self.memories = {new: self.memories[old] for new, old in enumerate(rows) if old in self.memories}

    def reset(self):
        self.cache.reset()
        self.histories = [[] for _ in self.histories]
        self.furthest = [0] * len(self.histories)
        self.memories, self.has_memories = {}, False

    def check(self):
        assert self.cache.lengths == [len(history) for history in self.histories]
        cross_layers = self.cache.cross_attention_cache.layers
        assert len(cross_layers) == (len(self.layer_types) if self.has_memories else 0)
        for layer in cross_layers:
            assert layer.get_seq_length() == 3
            for row, number in self.memories.items():
                assert (layer.keys[row] == number).all() and (layer.values[row] == -number).all()


@pytest.mark.parametrize("seed", range(60))
def test_a_stock_decoder_sees_its_own_history_after_any_operations(seed):
    rng = random.Random(seed)
    stock = StockCache(rng)
    operations = [stock.write, stock.rollback, stock.crop, stock.replace_row, stock.select_rows, stock.reset]
    for operation in rng.choices(operations, weights=[14, 6, 3, 2, 2, 1], k=N_STEPS):
        operation()
        stock.check()
    stock.write()


@pytest.mark.parametrize("seed", range(60))
def test_packed_rows_see_their_window_and_their_prompt_after_any_operations(seed):
    rng = random.Random(seed)
    n_rows, max_rollback, max_pinned = rng.randint(1, 4), rng.randint(0, 5), rng.randint(0, 6)
    window = rng.choice([None, 1, 2, 5, 9])
    cache = RowCache(config([SLIDING if window else FULL], window, max_pinned), n_rows, 8 * N_STEPS, max_rollback)
    slots = np.zeros((n_rows, cache.self_layers[0].layout.n_slots), np.int64)
    histories, pinned, numbers = [[] for _ in range(n_rows)], [0] * n_rows, itertools.count(1)

    for _ in range(N_STEPS):
        if rng.random() < 0.15:
            row = rng.randrange(n_rows)
            histories[row], pinned[row] = [], rng.randint(0, max_pinned)
            cache.restart(row, pinned[row])

        rows = rng.sample(range(n_rows), rng.randint(1, n_rows))
        counts = {row: rng.randint(1, min(cache.max_write, 8)) for row in rows}
        placement = cache.advance(counts)
        tokens = list(itertools.islice(numbers, sum(counts.values())))
        slots[placement.rows, placement.slots] = tokens
        for token, row, position, visible in zip(
            tokens, placement.rows, placement.positions, placement.visible, strict=True
        ):
            assert position == len(histories[row])
            histories[row].append(token)
            assert sorted(slots[row, np.flatnonzero(visible)]) == in_view(histories[row], window, pinned[row])

        kept = {row: len(histories[row]) - rng.randrange(count) for row, count in counts.items()}
        cache.shorten(kept)
        for row, length in kept.items():
            del histories[row][length:]
        assert cache.lengths == [len(history) for history in histories]


@pytest.mark.parametrize("seed", range(20))
def test_each_beam_of_a_shared_row_sees_its_own_sequence_and_no_prefix_is_stored_twice(seed):
    rng, n_rows = random.Random(seed), 3
    trees, slots = PrefixTrees(n_rows), np.zeros((n_rows, 5 * N_STEPS), np.int64)
    beams, prefixes = {}, {}

    for _ in range(N_STEPS):
        growing = {}
        for row in rng.sample(range(n_rows), rng.randint(1, n_rows)):
            if row not in beams or rng.random() < 0.1:
                trees.restart(row)
                beams[row], prefixes[row] = [tuple(rng.choices(range(3), k=rng.randint(0, 4)))], set()
            longer = [(*beam, token) for beam in beams[row] for token in range(3)]
            growing[row] = beams[row] = rng.sample(longer, rng.randint(1, min(len(longer), 4)))

        tokens, placement, ends = trees.grow(growing)
        slots[placement.rows, placement.slots] = tokens
        sequences = [(row, beam) for row, own in growing.items() for beam in own]
        for (row, beam), end in zip(sequences, ends, strict=True):
            assert tuple(slots[row, np.flatnonzero(placement.visible[end])]) == beam
            assert placement.positions[end] == len(beam) - 1
            prefixes[row] |= {beam[:length] for length in range(1, len(beam) + 1)}
        for row in growing:
            assert placement.slots[placement.rows == row].max() + 1 == len(prefixes[row])
