"""Which tokens may come next: suppression and the timestamp grammar.

The grammar is stated once, in operations that Python's integers and torch's tensors both have. The one rule that
needs the logits, that timestamps win when together they outweigh the best text token, is part of `pick`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from whisper_spec.backends.interface import Allowed
from whisper_spec.families.whisper.row import WhisperRow
from whisper_spec.families.whisper.vocabulary import Vocabulary
from whisper_spec.options import Suppression

if TYPE_CHECKING:
    from torch import Tensor

Value = Any  # an integer or a bool, or a tensor of them with one for each row and position


class Prefix(NamedTuple):
    """All that the grammar asks of the tokens generated so far."""

    count: Value
    last: Value
    before_last: Value
    latest_timestamp: Value  # the token before the first timestamp, if there is none


def _choose(condition: bool, then: int, otherwise: int) -> int:
    return then if condition else otherwise


class WhisperRules:
    def __init__(self, vocabulary: Vocabulary, suppression: Suppression) -> None:
        self._vocabulary = vocabulary
        suppressed = vocabulary.suppressed if -1 in suppression.tokens else vocabulary.controls
        self.biases = np.zeros((2, vocabulary.size), np.float32)  # after the first token, and at it
        self.biases[:, [*suppressed, *suppression.tokens - {-1}]] = -np.inf
        if suppression.blank:
            self.biases[1, vocabulary.suppressed_first] = -np.inf
        self._first_time_end = vocabulary.size
        if vocabulary.max_first_timestamp is not None:
            latest_first = vocabulary.first_timestamp + vocabulary.max_first_timestamp
            self._first_time_end = min(latest_first + 1, vocabulary.size)

    def settings(self, row: WhisperRow) -> tuple[int]:
        return (row.timestamps,)

    def allowed(self, row: WhisperRow, generated: Sequence[int]) -> Allowed:
        first = self._vocabulary.first_timestamp
        *_, before_last, last = (0, 0, *generated[-2:])
        latest_timestamp = next((token for token in reversed(generated) if token >= first), first - 1)
        prefix = Prefix(len(generated), last, before_last, latest_timestamp)
        return self._grammar(prefix, row.timestamps, _choose)

    def allowed_on_device(self, tokens: Tensor, prompt_length: Tensor, settings: Tensor, positions: Tensor) -> Tensor:
        """See `DeviceRules`."""
        import torch

        places = torch.arange(tokens.shape[1], device=tokens.device)
        generated = tokens.where(places >= prompt_length, 0)
        last_place = (positions - 1).clamp(0, len(places) - 1)
        highest = generated.cummax(1).values.gather(1, last_place)  # timestamps only rise
        prefix = Prefix(
            count=positions - prompt_length,
            last=generated.gather(1, last_place),
            before_last=generated.gather(1, (last_place - 1).clamp(min=0)),
            latest_timestamp=highest.clamp(min=self._vocabulary.first_timestamp - 1),
        )
        return torch.stack(self._grammar(prefix, settings > 0, torch.where), dim=2)  # type: ignore[arg-type]

    def _grammar(self, prefix: Prefix, timed: Value, where: Callable[..., Value]) -> Allowed:
        """Text comes in segments, each between two timestamps."""
        vocabulary = self._vocabulary
        size, first = vocabulary.size, vocabulary.first_timestamp
        is_first = prefix.count == 0
        after_timestamp = prefix.last >= first
        just_opened = after_timestamp & ((prefix.count == 1) | (prefix.before_last >= first))
        just_closed = after_timestamp & (prefix.count > 1) & (prefix.before_last < first)

        text_start = where(just_closed, vocabulary.end_of_text, 0)
        text_end = where(is_first, 0, vocabulary.no_timestamps)
        # A segment ends after it began, and the next may begin where it ended.
        time_start = where(just_closed, prefix.latest_timestamp, prefix.latest_timestamp + 1)
        time_start = where(just_opened, size, time_start)
        time_end = where(is_first, self._first_time_end, size)
        return Allowed(
            bias=where(is_first, 1, 0),
            text_start=where(timed, text_start, 0),
            text_end=where(timed, text_end, size),
            time_start=where(timed, time_start, size),
            time_end=where(timed, time_end, size),
        )
