"""The rows of a batch as a CUDA graph sees them: at addresses that never change."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from whisper_spec.backends.interface import BatchShape
from whisper_spec.speculation.row import Row

_N_FIELDS = 4  # before a row's tokens


def upload(array: np.ndarray, buffer: Tensor) -> None:
    """From pinned memory, a copy does not wait for the device."""
    source = torch.from_numpy(array)
    buffer.copy_(source.pin_memory() if buffer.is_cuda else source, non_blocking=True)


class StaticBuffers:
    """Written once before a pass, or a run of a draft's steps, which append to it on the device."""

    def __init__(self, shape: BatchShape, vocab_size: int, device: torch.device) -> None:
        self._max_length = shape.max_length
        self._table = torch.zeros(shape.n_rows, _N_FIELDS + shape.max_length, dtype=torch.int64, device=device)
        self.length = self._table[:, 0:1]  # with the proposal
        self.first_choice = self._table[:, 1:2]  # the position of the first token to choose
        self.prompt_length = self._table[:, 2:3]
        self.settings = self._table[:, 3:_N_FIELDS]  # of the token rules
        self.tokens = self._table[:, _N_FIELDS:]
        self.noise = torch.zeros(shape.n_rows, shape.max_proposal + 1, vocab_size, dtype=torch.float32, device=device)
        self._noisy_rows: set[int] = set()
        self._idle_table = np.zeros(self._table.shape, np.int64)
        # A pass covers whole rows. An idle row writes to its last slot, which no sequence uses.
        self._idle_table[:, :2] = 2 * shape.max_length

    def write(self, rows: Sequence["BufferedRow"], n_choices: int) -> None:
        table = self._idle_table.copy()
        for row, tokens, first_choice, settings in rows:
            values = [len(tokens), first_choice, row.prompt_length, *settings, *tokens]
            table[row.index, : len(values)] = values
            self._write_noise(row, first_choice - row.prompt_length, n_choices)
        upload(table, self._table)

    def _write_noise(self, row: Row, first_position: int, n_choices: int) -> None:
        if row.temperature:
            noise = [row.noise(first_position + step, self.noise.shape[2]) for step in range(n_choices)]
            upload(np.stack(noise), self.noise[row.index, :n_choices])
            self._noisy_rows.add(row.index)
        elif row.index in self._noisy_rows:
            self.noise[row.index].zero_()
            self._noisy_rows.remove(row.index)


class BufferedRow(NamedTuple):
    row: Row
    tokens: list[int]  # with the proposal
    first_choice: int
    settings: tuple[int]
