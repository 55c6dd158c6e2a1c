import numpy as np
import pytest

from whisper_spec.speculation.row import Row


def test_noise_samples_the_tempered_distribution():
    row, logits = Row(0, [0], 9, frozenset([9]), temperature=0.5, noise_key=(1,)), np.log([0.6, 0.3, 0.1])
    draws = [np.argmax(logits + row.noise(position, 3)) for position in range(3000)]
    assert np.bincount(draws) / 3000 == pytest.approx(np.array([0.36, 0.09, 0.01]) / 0.46, abs=0.025)
