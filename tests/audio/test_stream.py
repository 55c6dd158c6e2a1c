import random
from itertools import pairwise

import numpy as np
import pytest

from tests.support.speech import RATE, sample, silence
from whisper_spec.audio.cutter import ExcerptStream
from whisper_spec.audio.source import open_audio
from whisper_spec.options import DecodeOptions


def windows(audio, **options):
    with open_audio(audio) as reader:
        return list(ExcerptStream(reader, DecodeOptions(**options)))


@pytest.mark.parametrize("vad", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_windows_cover_all_speech_in_order_and_fit_the_encoder(seed, vad):
    rng = random.Random(seed)
    parts = [rng.choice([sample("lighthouse.mp3"), sample("hello.wav"), silence(rng.uniform(0, 40))]) for _ in range(8)]
    audio, covered = np.concatenate(parts), np.zeros(sum(map(len, parts)), bool)
    found = windows(audio, vad=vad)
    for window in found:
        assert 0 < window.seconds <= 30
        assert np.array_equal(window.samples, audio[window.first_sample :][: len(window.samples)])
        covered[window.first_sample :][: len(window.samples)] = True
    assert all(a.first_sample < b.first_sample for a, b in pairwise(found))
    assert covered[np.abs(audio) > 0.02].all() if vad else covered.all()


@pytest.mark.parametrize("vad", [True, False])
def test_long_speech_is_cut_in_pauses_into_full_windows(vad):
    audio = np.tile(sample("lighthouse.mp3"), 3)
    for window, following in pairwise(windows(audio, vad=vad)):
        assert window.seconds > 22 and window.end_seconds == following.start_seconds
        assert np.abs(audio[following.first_sample - 400 :][:800]).max() < 0.03


def test_thirty_seconds_are_one_window_and_one_more_sample_is_not_dropped():
    audio = sample("lighthouse.mp3")
    assert len(windows(audio[: 30 * RATE], vad=False)) == 1
    assert windows(audio[: 30 * RATE + 1], vad=False)[-1].end_seconds == (30 * RATE + 1) / RATE


def test_clips_select_their_parts():
    found = windows(sample("lighthouse.mp3"), vad=False, clip_timestamps="1,2.5,3,0:08,40")
    assert [(w.start_seconds, w.end_seconds) for w in found] == [
        (1, 2.5),
        (3, 8),
        (40, len(sample("lighthouse.mp3")) / RATE),
    ]
