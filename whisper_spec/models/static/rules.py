"""`whisper.rules.allowed_after` on the device, for every row and position at once."""

import torch
from torch import Tensor

from whisper_spec.models.static.board import Board
from whisper_spec.whisper.vocabulary import Vocabulary


def allowed_at(board: Board, positions: Tensor, vocabulary: Vocabulary) -> Tensor:
    """positions: (rows, steps), of the tokens to choose in the board's first rows. Returns (rows, steps, 5)."""
    n_rows, size, first = len(positions), vocabulary.size, vocabulary.first_timestamp
    prompt_length, timed = board.prompt_length[:n_rows], board.timestamps[:n_rows] > 0
    places = torch.arange(board.tokens.shape[1], device=positions.device)
    generated = board.tokens[:n_rows].where(places >= prompt_length, 0)
    last_place = (positions - 1).clamp(0, len(places) - 1)
    last, before = generated.gather(1, last_place), generated.gather(1, (last_place - 1).clamp(min=0))
    latest_time = generated.cummax(1).values.gather(1, last_place).clamp(min=first - 1)  # timestamps only rise

    count = positions - prompt_length
    is_first = count == 0
    just_opened = (last >= first) & ((count == 1) | (before >= first))
    just_closed = (last >= first) & ~just_opened
    must_go_on = just_opened & (count > 1) & (last < board.speech_until[:n_rows])
    latest_first = size if vocabulary.max_first_timestamp is None else first + vocabulary.max_first_timestamp + 1

    text_start = (timed & just_closed) * vocabulary.end_of_text
    text_end = torch.where(must_go_on, vocabulary.end_of_text, vocabulary.no_timestamps) * ~is_first
    time_start = (latest_time + ~just_closed).where(timed & ~just_opened, size)
    time_end = torch.where(timed & is_first, min(latest_first, size), size)
    return torch.stack([is_first.long(), text_start, text_end.where(timed, size), time_start, time_end], dim=2)
