import io

import numpy as np
import pytest
import soundfile

from tests.support.media import read_with_notices
from tests.support.speech import RATE, read, sample

FORMS = [("FLOAT", "LITTLE", "WAV"), ("DOUBLE", "LITTLE", "WAV"), ("FLOAT", "BIG", "WAV"), ("FLOAT", "FILE", "AIFF")]


def encode(samples, form=FORMS[0], rate=RATE):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, *form)
    return file.getvalue()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("gain", [100, 2**15, 2**23, 2**31, 1e20])
def test_values_far_past_one_are_scaled_as_an_array_is(form, gain):
    speech = sample("hello.wav")
    loud = np.concatenate([speech / 10_000, speech]) * np.float32(gain)
    audio, notices = read_with_notices(encode(loud, form))
    assert np.abs(audio).max() <= 1
    np.testing.assert_allclose(audio, read(loud)[0], rtol=1e-6)
    assert notices == []


@pytest.mark.parametrize("n_channels", [2, 6, 9])
def test_every_channel_is_scaled_by_the_same_factor(n_channels):
    channels = np.linspace(1e-5, 1, n_channels, dtype=np.float32)[:, None] * sample("hello.wav")
    np.testing.assert_allclose(read(encode(channels.T * 2**15)), channels, rtol=1e-6)


def test_a_slight_overshoot_is_left_alone():
    speech = sample("hello.wav")
    hot = 3 * speech / np.abs(speech).max()
    assert np.array_equal(read(encode(hot))[0], hot)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("gain", [1, 2**15])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30])
def test_a_bad_value_is_zeroed_before_resampling_with_its_time(form, gain, value):
    rate = 22_050
    zeroed = np.stack([sample("hello.wav")] * 2, axis=1)
    bad = zeroed * gain
    zeroed[round(2.5 * rate), 0] = 0
    bad[round(2.5 * rate), 0] = value
    audio, notices = read_with_notices(encode(bad, form, rate))
    assert np.array_equal(audio, read(encode(zeroed, form, rate))[0])
    assert len(notices) == 1 and "NaN" in notices[0] and "(2.5 s)" in notices[0]
