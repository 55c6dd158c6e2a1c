import numpy as np
import pytest

from tests.support.sounds import chords, hiss, tone
from tests.support.speech import RATE, sample, silence
from whisper_spec.audio.channels import even_blocks, read_mono


def likeness(a, b):
    return abs(np.corrcoef(a, b)[0, 1])


@pytest.mark.parametrize("gains", [(1, 1), (1, -1), (0, 1), (0, 0, 1, 0, 0, 0), (1,) * 6])
def test_a_downmix_keeps_the_speech_at_its_level(gains):
    speech = sample("hello.wav")
    np.testing.assert_allclose(read_mono([np.float32(gains)[:, None] * speech]), speech, atol=1e-6)


LAYOUTS = {
    "hiss on one side": lambda voice, music, noise: [voice, noise],
    "hiss on the first side": lambda voice, music, noise: [noise, voice],
    "the voice again under hiss": lambda voice, music, noise: [voice + noise / 4, voice],
    "music around the centre": lambda voice, music, noise: [music, music, voice, 0 * voice, -music, music],
    "opposite phase with an offset": lambda voice, music, noise: [0.4 + voice, 0.4 - voice],
    "opposite phase with a shared hum": lambda voice, music, noise: [
        voice + 0.3 * tone(50, len(voice) / RATE),
        -voice + 0.3 * tone(50, len(voice) / RATE),
    ],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_channels_are_chosen_by_their_speech_and_not_by_loudness(layout):
    voice = sample("weather.flac")
    music, noise = (sound[: len(voice)] * 3 * voice.std() / sound.std() for sound in (chords(9), hiss(9)))
    mixed = read_mono([np.stack(LAYOUTS[layout](voice, music, noise))])
    assert likeness(mixed, voice) > 0.99


def test_both_sides_of_a_call_are_kept_whenever_they_speak():
    first, second = sample("weather.flac"), sample("hello.wav")
    for start in (3.9, 7.95, 9.0):  # over the other, at the very end of a block, and after it
        left = np.concatenate([first, silence(20)])[: 20 * RATE]
        right = np.concatenate([silence(start), second / 4, silence(20)])[: 20 * RATE]
        mixed = read_mono([np.stack([left, right]) + hiss(20) / 100])
        for block in range(0, 20 * RATE, RATE):
            sides = np.stack([left, right])[:, block : block + RATE]
            gains = np.linalg.lstsq(sides.T, mixed[block : block + RATE])[0]
            assert (np.abs(gains[sides.std(axis=1) > 0.005]) > 0.4).all()


def test_even_blocks_lose_nothing():
    parts = np.split(np.arange(100, dtype=np.float32)[None], [3, 3, 45, 50, 99], axis=1)
    blocks = list(even_blocks(parts, 16))
    assert [block.shape[1] for block in blocks] == [16] * 6 + [4]
    assert np.concatenate(blocks, axis=1).ravel().tolist() == list(range(100))


def test_a_noisy_line_is_muted_while_only_the_quiet_side_speaks():
    loud, quiet = sample("hello.wav"), sample("weather.flac") / 16
    left = np.concatenate([loud, silence(0.6), 0 * quiet, loud])
    right = np.concatenate([0 * loud, silence(0.6), quiet, 0 * loud])
    mixed = read_mono([np.stack([left + hiss(30)[: len(left)] / 4, right])])
    turn = slice(len(loud) + RATE, len(loud) + len(quiet))
    assert likeness(mixed[turn], right[turn]) > 0.9
