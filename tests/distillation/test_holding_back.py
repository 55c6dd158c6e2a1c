from pathlib import Path

import pytest

from whisper_spec.distillation.labels import Example, hold_back

WINDOW = 480_000


def recordings(*sizes):
    return [Example(Path(str(name)), i * WINDOW, WINDOW, 0) for name, size in enumerate(sizes) for i in range(size)]


@pytest.mark.parametrize("sizes", [(1, 1), (10, 10), (5,) * 20, (50, 8, 8)])
def test_whole_recordings_are_held_back(sizes):
    training, held_back = hold_back(recordings(*sizes))
    assert 0.1 * sum(sizes) <= len(held_back) <= len(training)
    assert not {each.recording for each in training} & {each.recording for each in held_back}


@pytest.mark.parametrize(("size", "n_held_back"), [(2, 1), (40, 4), (2000, 60)])
def test_of_one_recording_the_end_is_held_back(size, n_held_back):
    examples = recordings(size)
    training, held_back = hold_back(examples)
    assert training + sorted(held_back) == examples
    assert len(held_back) == n_held_back
