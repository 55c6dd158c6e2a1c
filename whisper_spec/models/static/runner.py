"""A Whisper decoder whose passes have fixed shapes and take their input from the board."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from whisper_spec.models.float_backend import full_plan
from whisper_spec.models.network import Decoder
from whisper_spec.models.runner import WhisperRunner
from whisper_spec.models.static.board import Board, upload
from whisper_spec.models.static.rules import allowed_at
from whisper_spec.speculation.length import MAX_PROPOSAL
from whisper_spec.whisper.row import WhisperRow
from whisper_spec.whisper.vocabulary import Vocabulary

DRAFT_REACH = 2  # a draft lacks two tokens after a round that accepted all, so its step always feeds two


class StaticRunner(WhisperRunner):
    """A pass covers whole rows and a fixed number of positions. What it writes past a row's length is never
    seen, and what would fall past the end goes to the last slot, whose token is never fed."""

    def __init__(self, decoder: Decoder, vocabulary: Vocabulary, board: Board, window: int | None = None) -> None:
        super().__init__(decoder, vocabulary, len(board.tokens))
        self._board, self._window = board, window
        self._places = torch.arange(decoder.shape.max_target_positions, device=board.tokens.device)
        self._feeding = self._places.new_zeros(1, 3 + len(self._places))  # see `_feed`

    def probe(self, index: int, prefix: Sequence[int]) -> Tensor:
        self.cache.restart(index, 0)
        return self._feed(index, prefix, len(prefix))[0].float().log_softmax(0).cpu().exp()

    def lags(self, row: WhisperRow, reach: int) -> bool:
        return self.cache.lengths[row.index] < len(row.tokens) - reach

    def catch_up(self, row: WhisperRow, reach: int) -> None:
        """Leaves at most `reach` of the row's tokens for the next step to feed."""
        if self.lags(row, reach):
            self._feed(row.index, row.tokens[:-1], row.prompt_length)

    def _feed(self, index: int, tokens: Sequence[int], prompt_length: int) -> Tensor:
        start, feeding = self.cache.lengths[index], np.zeros(self._feeding.shape, np.int64)
        feeding[0, : 3 + len(tokens)] = [start, len(tokens) - start - 1, prompt_length, *tokens]
        upload(feeding, self._feeding)
        steps = next(steps for steps in (4, 64, len(self._places)) if steps >= len(tokens) - start)
        self.cache.hold({index: len(tokens)})
        return self._board.graphs.run(self.feed_step, index, steps)

    def feed_step(self, index: int, steps: int) -> Tensor:
        """One row alone. Returns the logits after its last token: (1, vocab)."""
        start, last_step, prompt_length = self._feeding[:, :3].split(1, dim=1)
        states = self._states(index, self._feeding[:, 3:], start + self._places[:steps], prompt_length)
        return self.decoder.logits(states.index_select(0, last_step[0]))

    def draft_step(self, n_rows: int, number: int) -> Tensor:
        """Appends one token on the board to each row whose drafter is `number`, unless it has ended."""
        board = self._board
        tokens, length = board.tokens[:n_rows], board.length[:n_rows]
        positions = length - DRAFT_REACH + self._places[:DRAFT_REACH]
        states = self._states(0, tokens, positions, board.prompt_length[:n_rows])
        chosen, _ = self._pick(states[DRAFT_REACH - 1 :: DRAFT_REACH], length)
        has_ended = tokens.gather(1, (length - 1).clamp(min=0)) == self._vocabulary.end_of_text
        goes_on = (board.drafter[:n_rows] == number) & ~has_ended & (length < len(self._places) - 1)
        tokens.scatter_(1, length, chosen * goes_on)
        return length.add_(goes_on)

    def verify_step(self, n_rows: int, steps: int) -> Tensor:
        """For each row, how many tokens were proposed and how many stand, then the choice at each step and its
        log-probability: (rows, 2 + 2 * steps). All is float32, which holds any token id, so one copy fetches it."""
        board = self._board
        tokens, positions = board.tokens[:n_rows], board.committed[:n_rows] + self._places[:steps]
        states = self._states(0, tokens, positions - 1, board.prompt_length[:n_rows])
        chosen, logprobs = self._pick(states, positions)
        foreseen = chosen == tokens.gather(1, positions.clamp(max=len(self._places) - 1))
        accepted = (foreseen & (positions < board.length[:n_rows])).cumprod(1).sum(1, keepdim=True)
        proposed = board.length[:n_rows] - board.committed[:n_rows]
        return torch.cat([torch.cat([proposed, accepted, chosen], dim=1).float(), logprobs], dim=1)

    def _states(self, first_row: int, tokens: Tensor, positions: Tensor, prompt_length: Tensor) -> Tensor:
        """tokens: (rows, max length), positions: (rows, steps). Returns (rows * steps, width)."""
        positions = positions.clamp(0, len(self._places) - 1)
        visible = self._places <= positions[..., None]
        if self._window:
            visible &= (self._places > positions[..., None] - self._window) | (self._places < prompt_length[..., None])
        plan = full_plan(first_row, positions, visible, self.decoder.backend.dtype)
        return self.decoder.states(tokens.gather(1, positions).flatten(), positions.flatten(), self.cache, plan)

    def _pick(self, states: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """states: (rows * steps, width). The tokens and their log-probabilities have the shape of `positions`."""
        board, rows = self._board, torch.arange(len(positions), device=states.device)[:, None]
        noise = board.noise[rows, (positions - board.committed[: len(positions)]).clamp(0, MAX_PROPOSAL)]
        allowed = allowed_at(board, positions, self._vocabulary).flatten(0, 1)
        picked = self.decoder.backend.pick(self.decoder.logits(states), self._biases, allowed, noise.flatten(0, 1))
        return picked[0].view(positions.shape), picked[1].view(positions.shape)
