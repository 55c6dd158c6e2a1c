"""The rows of a batch as the device sees them."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from whisper_spec.models.static.graphs import Graphs
from whisper_spec.speculation.length import MAX_PROPOSAL
from whisper_spec.whisper.row import WhisperRow
from whisper_spec.whisper.vocabulary import Vocabulary

_FIELDS = 6


def upload(array: np.ndarray, buffer: Tensor) -> None:
    """From pinned memory, a copy does not wait for the device."""
    source = torch.from_numpy(array)
    buffer.copy_(source.pin_memory() if buffer.is_cuda else source, non_blocking=True)


class Board:
    """Written once a round. The drafts append their proposals to it, and the target reads them there."""

    def __init__(self, n_rows: int, max_length: int, vocabulary: Vocabulary, device: torch.device) -> None:
        self.graphs = Graphs(device)
        self._table = torch.zeros(n_rows, _FIELDS + max_length, dtype=torch.int64, device=device)
        fields = self._table[:, :_FIELDS].split(1, dim=1)  # each (rows, 1)
        self.length, self.committed, self.prompt_length, self.timestamps, self.speech_until, self.drafter = fields
        self.tokens = self._table[:, _FIELDS:]
        self.noise = torch.zeros(n_rows, MAX_PROPOSAL + 1, vocabulary.size, dtype=torch.float32, device=device)
        self._noisy: set[int] = set()

    def write(self, proposals: Mapping[WhisperRow, list[int]], drafters: Mapping[WhisperRow, int], steps: int) -> None:
        """`drafters` numbers, from 1, the model that is to propose for a row. `steps`: the positions to verify."""
        table = np.zeros(self._table.shape, np.int64)
        for row, proposal in proposals.items():
            tokens = row.tokens + proposal
            fields = [len(tokens), len(row.tokens), row.prompt_length, row.timestamps, row.speech_until]
            table[row.index, : _FIELDS + len(tokens)] = [*fields, drafters.get(row, 0), *tokens]
            self._write_noise(row, steps)
        upload(table, self._table)

    def _write_noise(self, row: WhisperRow, steps: int) -> None:
        if row.temperature:
            noise = [row.noise(len(row.logprobs) + step, self.noise.shape[2]) for step in range(steps)]
            upload(np.stack(noise), self.noise[row.index, :steps])
            self._noisy.add(row.index)
        elif row.index in self._noisy:
            self.noise[row.index].zero_()
            self._noisy.remove(row.index)
