"""A runner whose passes have fixed shapes and never wait for the host, so that CUDA can replay them as graphs."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, cast

import numpy as np
import torch
from torch import Tensor

from whisper_spec.backends.interface import BatchShape, TokenRules
from whisper_spec.backends.network.loading import WhisperNetwork
from whisper_spec.backends.runner import Runner
from whisper_spec.backends.torch.operations import TorchOperations, full_plan
from whisper_spec.speculation.row import Choice, Row
from whisper_spec.system.collector import collector_paused

_N_FIELDS = 4  # before a row's tokens

_DRAFT_REACH = 2  # a draft lacks two tokens after a round that accepted all, so its step always feeds two
_DRAFT_STEPS = 4  # queued between two waits for the device; those past a doubtful token are wasted
_VERIFY_STEPS = (1, 3, 5, 9, 13)  # few, since each is a graph of its own
_FEED_STEPS = (4, 64)
_FEED_FIELDS = 3


class Graphs:
    """Runs a step once, and replays it as a CUDA graph from then on. Off CUDA it is simply called. A step is a method
    that reads and writes only tensors that outlive it."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._captured: dict[Hashable, tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    @property
    def captures(self) -> bool:
        return self._stream is not None

    def run(self, step: Any, *sizes: Hashable) -> Tensor:
        """The result is good until the next call, since all graphs share their working memory."""
        if self._stream is None:
            return step(*sizes)
        # Not the method itself, which would tie its runner into a cycle and keep the buffers alive.
        key = (id(step.__self__), step.__name__, sizes)
        with torch.cuda.device(self._stream.device):
            if key not in self._captured:
                return self._capture(self._stream, key, partial(step, *sizes))
            graph, result = self._captured[key]
            graph.replay()
            return result

    def _capture(self, stream: torch.cuda.Stream, key: Hashable, step: Callable[[], Tensor]) -> Tensor:
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            result = step()  # does the work, and lets cuBLAS set itself up; capturing runs nothing
        stream.synchronize()
        graph = torch.cuda.CUDAGraph()
        pool = next((earlier.pool() for earlier, _ in self._captured.values()), None)
        # Collecting some other graph now would end the capture with an error.
        with collector_paused(), torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
            kept = step()
        self._captured[key] = graph, kept
        return result


def _upload(array: np.ndarray, buffer: Tensor) -> None:
    """From pinned memory, a copy does not wait for the device."""
    source = torch.from_numpy(array)
    buffer.copy_(source.pin_memory() if buffer.is_cuda else source, non_blocking=True)


class StaticBuffers:
    """The rows of a batch, at addresses that never change. They are written once before a pass, or before a run of
    a draft's steps, which append to them on the device."""

    def __init__(self, shape: BatchShape, vocab_size: int, device: torch.device) -> None:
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

    def write(self, rows: Sequence[tuple[Row, list[int], int]], rules: "DeviceRules", n_choices: int) -> None:
        """Each row comes with its tokens, proposal included, and the position of its first choice."""
        table = self._idle_table.copy()
        for row, tokens, first_choice in rows:
            values = [len(tokens), first_choice, row.prompt_length, *rules.settings(row), *tokens]
            table[row.index, : len(values)] = values
            self._write_noise(row, first_choice - row.prompt_length, n_choices)
        _upload(table, self._table)

    def _write_noise(self, row: Row, first_position: int, n_choices: int) -> None:
        if row.temperature:
            noise = [row.noise(first_position + step, self.noise.shape[2]) for step in range(n_choices)]
            _upload(np.stack(noise), self.noise[row.index, :n_choices])
            self._noisy_rows.add(row.index)
        elif row.index in self._noisy_rows:
            self.noise[row.index].zero_()
            self._noisy_rows.remove(row.index)


class DeviceRules(TokenRules, Protocol):
    """Token rules that can also be worked out on the device."""

    def settings(self, row: Any) -> tuple[int]: ...

    def allowed_on_device(self, tokens: Tensor, prompt_length: Tensor, settings: Tensor, positions: Tensor) -> Tensor:
        """tokens: (rows, length), positions: (rows, steps), of the tokens to choose. Returns (rows, steps, 5)."""


class GraphRunner(Runner):
    """A pass covers whole rows and a fixed number of positions. What it writes past a row's length is never
    seen, and what would fall past the end goes to the row's last slot, which neither a sequence nor beams reach."""

    def __init__(self, network: WhisperNetwork, rules: DeviceRules, shape: BatchShape) -> None:
        # With graphs, --draft-window masks the older tokens, and the cache is not a ring.
        decoder = network.new_decoder(replace(shape, attention_window=None))
        super().__init__(decoder, rules)
        self._operations = cast(TorchOperations, network.decoder.operations)
        device = self._operations.device
        self._layers = network.decoder
        self._cache = decoder.cache
        self._last_slot = decoder.cache.self_layers[0].layout.n_slots - 1
        self._device_rules = rules
        self._shape = shape
        self._graphs = Graphs(device)
        self.buffers = StaticBuffers(shape, network.decoder.shape.vocab_size, device)
        self._places = torch.arange(shape.max_length, device=device)
        self._feeding = self._places.new_zeros(1, _FEED_FIELDS + shape.max_length)
        self._verify_steps = [steps for steps in _VERIFY_STEPS if steps <= shape.max_proposal]
        self._verify_steps.append(shape.max_proposal + 1)
        self._captured: set[str] = set()
        sizes = (shape.n_rows, shape.max_proposal + 1, network.decoder.shape.d_model)
        self._verified_states = torch.zeros(sizes, dtype=self._operations.dtype, device=device)

    def write_cross_attention(self, index: int, encoded: Tensor) -> None:
        super().write_cross_attention(index, encoded)
        self._operations.make_room(self._cache, self._shape.n_rows - 1)  # no buffer may move once a graph has it

    def probe(self, index: int, prefix: Sequence[int]) -> np.ndarray:
        self._cache.restart(index, 0)
        (logits,) = self._feed(index, prefix, len(prefix))
        return logits.float().softmax(0).cpu().numpy()

    def verify(self, rows: Sequence[Row], proposals: Sequence[list[int]]) -> list[list[Choice]]:
        self._capture_all(self.verify_step, [(steps,) for steps in self._verify_steps])
        self._probe_apart(rows)
        longest = max(len(proposal) for proposal in proposals)
        steps = next(steps for steps in self._verify_steps if steps > longest)
        buffered = []
        for row, proposal in zip(rows, proposals, strict=True):
            self._catch_up(row, row.tokens, reach=1)
            buffered.append((row, row.tokens + proposal, len(row.tokens)))
        self.buffers.write(buffered, self._device_rules, steps)

        picked = self._graphs.run(self.verify_step, self._covering_rows(rows), steps).tolist()
        self._cache.hold({row.index: len(tokens) for row, tokens, _ in buffered})
        for row in rows:
            if row.keeps_states:
                self._offer_states(row, self._verified_states[row.index])
        return [_choices(picked[row.index])[: len(proposal) + 1] for row, proposal in zip(rows, proposals, strict=True)]

    def extend(self, rows: Sequence[Row], proposals: Sequence[list[int]], most: int) -> list[list[Choice]]:
        self._capture_all(self.draft_step, [()])
        steps = min(_DRAFT_STEPS, most)
        buffered = []
        for row, proposal in zip(rows, proposals, strict=True):
            tokens = row.tokens + proposal
            self._catch_up(row, tokens, reach=_DRAFT_REACH)
            buffered.append((row, tokens, len(tokens)))
        self.buffers.write(buffered, self._device_rules, steps)

        n_rows = self._covering_rows(rows)
        results = [self._graphs.run(self.draft_step, n_rows).clone() for _ in range(steps)]
        picked = torch.cat(results, dim=1).tolist()
        self._cache.hold({row.index: len(tokens) + steps - 1 for row, tokens, _ in buffered})
        return [_choices(picked[row.index]) for row in rows]

    def feed_step(self, index: int, steps: int) -> Tensor:
        """One row alone. Returns the logits after its last token: (1, vocab)."""
        start, last_step, prompt_length = self._feeding[:, :_FEED_FIELDS].split(1, dim=1)
        states = self._states(index, self._feeding[:, _FEED_FIELDS:], start + self._places[:steps], prompt_length)
        return self._layers.logits(states.index_select(0, last_step[0]))

    def draft_step(self, n_rows: int) -> Tensor:
        """Appends one token to each row in the buffers. Returns it as `_pick` does."""
        tokens, length = self.buffers.tokens[:n_rows], self.buffers.length[:n_rows]
        positions = length - _DRAFT_REACH + self._places[:_DRAFT_REACH]
        states = self._states(0, tokens, positions, self.buffers.prompt_length[:n_rows])
        picked = self._pick(states[_DRAFT_REACH - 1 :: _DRAFT_REACH], length)
        tokens.scatter_(1, length.clamp(max=len(self._places) - 1), picked[..., 0].long())
        length.add_(1)
        return picked

    def verify_step(self, n_rows: int, steps: int) -> Tensor:
        positions = self.buffers.first_choice[:n_rows] + self._places[:steps]
        states = self._states(0, self.buffers.tokens[:n_rows], positions - 1, self.buffers.prompt_length[:n_rows])
        self._verified_states[:n_rows, :steps] = states.unflatten(0, (n_rows, steps))
        return self._pick(states, positions)

    def _covering_rows(self, rows: Sequence[Row]) -> int:
        """A power of two, or all."""
        last_index = max(row.index for row in rows)
        return min(1 << last_index.bit_length(), self._shape.n_rows)

    def _capture_all(self, step: Any, sizes: list[tuple[int, ...]]) -> None:
        """At first use, on idle rows. If a later round captured, the cost model would blame the draft."""
        if step.__name__ in self._captured or not self._graphs.captures:
            return
        self._captured.add(step.__name__)
        self.buffers.write([], self._device_rules, 1)
        most = self._shape.n_rows
        for n_rows in {min(1 << power, most) for power in range(most.bit_length() + 1)}:
            for size in sizes:
                self._graphs.run(step, n_rows, *size)

    def _catch_up(self, row: Row, tokens: list[int], reach: int) -> None:
        """Leaves at most `reach` of the tokens for the next step to feed."""
        if self._cache.lengths[row.index] < len(tokens) - reach:
            self._feed(row.index, tokens[:-1], row.prompt_length)

    def _feed(self, index: int, tokens: Sequence[int], prompt_length: int) -> Tensor:
        start = self._cache.lengths[index]
        n_new = len(tokens) - start
        feeding = np.zeros(self._feeding.shape, np.int64)
        feeding[0, : _FEED_FIELDS + len(tokens)] = [start, n_new - 1, prompt_length, *tokens]
        _upload(feeding, self._feeding)
        steps = next(steps for steps in (*_FEED_STEPS, len(self._places)) if steps >= n_new)
        self._cache.hold({index: len(tokens)})
        return self._graphs.run(self.feed_step, index, steps)

    def _states(self, first_row: int, tokens: Tensor, positions: Tensor, prompt_length: Tensor) -> Tensor:
        """tokens: (rows, max length), positions: (rows, steps). Returns (rows * steps, width)."""
        positions = positions.clamp(0, len(self._places) - 1)
        visible = self._places <= positions[..., None]
        if window := self._shape.attention_window:
            is_recent = self._places > positions[..., None] - window
            is_prompt = self._places < prompt_length[..., None]
            visible &= is_recent | is_prompt
        slots = torch.where(positions < len(self._places) - 1, positions, self._last_slot)
        plan = full_plan(first_row, slots, visible, self._operations.dtype)
        return self._layers.states(tokens.gather(1, positions).flatten(), positions.flatten(), self._cache, plan)

    def _pick(self, states: Tensor, positions: Tensor) -> Tensor:
        """states: (rows * steps, width). Returns each token and its log-probability: (rows, steps, 2).
        Both are float32, which holds any token id, so that one copy fetches them."""
        buffers, n_rows = self.buffers, len(positions)
        rows = torch.arange(n_rows, device=states.device)[:, None]
        steps = (positions - buffers.first_choice[:n_rows]).clamp(0, self._shape.max_proposal)
        noise = buffers.noise[rows, steps]
        allowed = self._device_rules.allowed_on_device(
            buffers.tokens[:n_rows], buffers.prompt_length[:n_rows], buffers.settings[:n_rows], positions
        )
        logits = self._layers.logits(states)
        tokens, logprobs = self.decoder.pick(logits, self._biases, allowed.flatten(0, 1), noise.flatten(0, 1))
        return torch.stack([tokens.float(), logprobs], dim=1).unflatten(0, positions.shape)


def _choices(picked: list[list[float]]) -> list[Choice]:
    return [Choice(int(token), logprob) for token, logprob in picked]
