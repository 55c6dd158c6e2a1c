"""Which tokens may come next: suppression and the timestamp grammar, as pure functions of the prefix.

The one rule that needs the logits, that timestamps win when together they outweigh the best text token,
is part of the `pick` operation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from whisper_spec.whisper.vocabulary import Vocabulary


class Allowed(NamedTuple):
    is_first: bool  # chooses the row of `suppression_biases`
    text_start: int
    text_end: int
    time_start: int
    time_end: int


def suppression_biases(vocabulary: Vocabulary) -> Tensor:
    """What to add to the logits, after the first token and at it: (2, vocab)."""
    biases = torch.zeros(2, vocabulary.size, dtype=torch.float32)
    biases[:, vocabulary.suppressed] = -torch.inf
    biases[1, vocabulary.suppressed_first] = -torch.inf
    return biases


def allowed_after(generated: Sequence[int], vocabulary: Vocabulary, timestamps: bool, speech_until: int = 0) -> Allowed:
    """A segment after the first that opens before the timestamp `speech_until` must get text."""
    size, first = vocabulary.size, vocabulary.first_timestamp
    if not timestamps:
        return Allowed(not generated, 0, size, size, size)
    if not generated:
        latest = vocabulary.max_first_timestamp
        return Allowed(True, 0, 0, first, size if latest is None else min(first + latest + 1, size))

    text_end = vocabulary.no_timestamps
    if generated[-1] < first:  # inside a segment, which must end after it began
        opened = next((token for token in reversed(generated) if token >= first), first - 1)
        return Allowed(False, 0, text_end, opened + 1, size)
    if len(generated) == 1 or generated[-2] >= first:  # a segment has just opened
        must_go_on = len(generated) > 1 and generated[-1] < speech_until
        return Allowed(False, 0, vocabulary.end_of_text if must_go_on else text_end, size, size)
    return Allowed(False, vocabulary.end_of_text, text_end, generated[-1], size)  # one has just closed
