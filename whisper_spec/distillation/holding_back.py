"""Which examples are kept out of training, to judge it by."""

import random
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from whisper_spec.distillation.examples import Example, total_seconds

_SHARE = 0.1
_MAX_SHARE = 0.5
_AMPLE_SECONDS = 1800


class Split(NamedTuple):
    training: list[Example]
    held_back: list[Example]


def hold_back(examples: Sequence[Example]) -> Split:
    """Whole recordings, since a voice that was trained on flatters the draft. Where one recording is nearly all
    the audio, its end. Takes two examples or more, recording after recording."""
    all_seconds = total_seconds(examples)
    wanted_seconds = min(_SHARE * all_seconds, _AMPLE_SECONDS)
    recordings = [list(own) for _, own in groupby(examples, lambda example: example.recording)]
    random.Random(0).shuffle(recordings)
    recordings.sort(key=lambda own: total_seconds(own) > 2 * wanted_seconds)  # a long one is missed in training

    held_back: list[Example] = []
    held_seconds = 0.0
    for own in recordings:
        if held_seconds < wanted_seconds and held_seconds + total_seconds(own) <= _MAX_SHARE * all_seconds:
            held_back += own
            held_seconds += total_seconds(own)
    for example in reversed(max(recordings, key=total_seconds)[1:]):
        if held_seconds < wanted_seconds:
            held_back.append(example)
            held_seconds += total_seconds([example])

    excluded = set(held_back)
    return Split([example for example in examples if example not in excluded], held_back)
