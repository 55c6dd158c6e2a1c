"""The rows of the decoders, and the windows in them. A finished window gives its row to the next."""

from collections.abc import Container, Sequence
from dataclasses import replace
from functools import cached_property
from time import perf_counter
from typing import NamedTuple

from whisper_spec.backends.hardware import wait_for
from whisper_spec.backends.interface import BatchShape
from whisper_spec.backends.runner import Runner
from whisper_spec.drafts.chain import DraftChain
from whisper_spec.drafts.model_pair import ModelPair
from whisper_spec.families.family import Decoding
from whisper_spec.speculation.beam import BeamSearch, run_beam_round
from whisper_spec.speculation.loop import run_round
from whisper_spec.speculation.row import Row
from whisper_spec.transcript.stats import count_work, spend, timed
from whisper_spec.window import Detection, Encoding, Window

_ENCODED_TOGETHER = 8  # one window's 1,500 frames fill a CPU, but not a GPU


class _Occupant(NamedTuple):
    """A window in a row."""

    window: Window
    decoding: Decoding
    attempts: list[Row]  # so far
    search: BeamSearch | None = None  # for the present attempt


class Batch:
    def __init__(self, models: ModelPair, shape: BatchShape) -> None:
        self.models = models
        self.shape = shape
        self._rows: dict[Row, _Occupant] = {}
        self._encoded: dict[int, Window] = {}  # rows whose window is encoded but not started, the oldest first

    @property
    def size(self) -> int:
        return self.shape.n_rows

    @property
    def encodes_together(self) -> int:
        return 1 if self.models.backend.device.type == "cpu" else min(_ENCODED_TOGETHER, max(self.size // 2, 1))

    @cached_property
    def _target(self) -> Runner:
        shape = replace(self.shape, attention_window=None)  # only a draft may see less than everything
        rules = self.models.family.rules_with(shape.suppression)
        return self.models.backend.new_runner(self.models.target.network, rules, shape)

    @cached_property
    def _drafts(self) -> DraftChain:
        return DraftChain(self.models, self.shape)

    def encode(self, windows: Sequence[Window]) -> None:
        """Runs the encoder on the windows, and finds how likely each is to be silence, or in each language."""
        family, target, device = self.models.family, self.models.target, self.models.backend.device
        features, inputs = [], []
        for window in windows:
            with timed(window.stats, "read_seconds"):
                features.append(family.features(window.audio.audible(), device))
                length = family.input_length(window.audio.heard_seconds) if self.shape.padding != "full" else None
                inputs.append(features[-1](target.checkpoint, length))

        runner = self._target  # the first use measures the padding, which is loading and not encoding
        started = perf_counter()
        states = target.network.encode(inputs, self.shape.padding)
        wait_for(device)
        seconds = perf_counter() - started

        for window, own_features, own_states in zip(windows, features, states, strict=True):
            window.encoding = Encoding(own_features, own_states)
            window.stats.encoder_passes += 1
            spend(window.stats, "encoder_seconds", seconds / len(windows))
            window.detection = family.detect(window, runner, self._row_holding(window))

    def detect(self, window: Window) -> Detection:
        """Encodes a window that is not to be decoded."""
        self.encode([window])
        self.evict({window})
        return window.detection

    def start(self, window: Window) -> None:
        """Gives a row to an encoded window whose language is known, and begins its first attempt."""
        index = self._row_holding(window)
        del self._encoded[index]
        window.stats.windows += 1
        self._drafts.assign_row(index, window)
        if not window.request.keeps_encodings:
            window.encoding = None
        self._next_attempt(_Occupant(window, self.models.family.decode(window, self._target, index), []))

    def step(self) -> None:
        """One round for every window in a row. Those that it finishes are `decoded`, and have left."""
        rows = sorted(self._rows, key=lambda row: row.index)
        searches = {row: search for row in rows if (search := self._rows[row].search)}
        if searches:
            run_beam_round(self._target, list(searches.values()))
        if single_rows := [row for row in rows if row not in searches]:
            self._drafts.record(run_round(self._target, self._drafts, single_rows))
        for row in rows:
            if row.finished:
                occupant = self._rows.pop(row)
                count_work(occupant.window.stats, row, self.models.family.is_timestamp)
                self._next_attempt(occupant)

    def evict(self, windows: Container[Window]) -> None:
        self._rows = {row: occupant for row, occupant in self._rows.items() if occupant.window not in windows}
        self._encoded = {index: window for index, window in self._encoded.items() if window not in windows}

    def clear(self) -> None:
        """Gives up every window and buffer."""
        self._rows.clear()
        self._encoded.clear()
        vars(self).pop("_target", None)
        vars(self).pop("_drafts", None)

    def shrink(self) -> None:
        """Halves a batch that has been cleared."""
        self.shape = replace(self.shape, n_rows=self.size // 2)
        self.models.backend.max_batch_size = self.size  # so that later calls do not run out again

    def _next_attempt(self, occupant: _Occupant) -> None:
        try:
            row = next(occupant.decoding)
        except StopIteration as end:
            end.value.attempts = occupant.attempts
            occupant.window.finish(end.value)
            return
        occupant.attempts.append(row)
        self._target.start(row)
        self._drafts.start(row)
        options = occupant.window.options
        search = None
        n_beams = row.n_beams or options.n_beams
        if n_beams > 1 and not row.temperature:
            search = BeamSearch(row, n_beams, options.patience or 1.0, options.length_penalty)
        self._rows[row] = occupant._replace(search=search)

    def _row_holding(self, window: Window) -> int:
        """Writes the window's cross-attention into a free row, unless one still has it."""
        for index, held in self._encoded.items():
            if held is window:
                return index
        in_use = {row.index for row in self._rows}
        empty = [index for index in range(self.size) if index not in in_use and index not in self._encoded]
        index = (empty or list(self._encoded))[0]
        self._encoded.pop(index, None)
        self._encoded[index] = window

        assert window.encoding
        with timed(window.stats, "encoder_seconds"):
            self._target.write_cross_attention(index, window.encoding.states)
            wait_for(self.models.backend.device)
        return index
