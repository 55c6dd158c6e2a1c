import os
import subprocess
import sys

import numpy as np
import pytest

from tests.audio.test_stream import windows
from tests.support.sounds import chords, hiss, music, under
from tests.support.speech import RATE, corpus, read, sample, silence


@pytest.mark.parametrize("sound", [chords, music])
@pytest.mark.parametrize("decibels", [5, 10])
def test_a_voice_under_music_is_found_and_the_music_around_it_is_not(sound, decibels):
    voice = sample("weather.flac")
    speech = np.concatenate([silence(10), voice, silence(10)])
    (window,) = windows(under(sound(30), speech, decibels + 5))  # the silence lowers the speech's level by 5 dB
    assert 8.5 < window.start_seconds < 10.1
    assert -0.3 < window.end_seconds - 10 - len(voice) / RATE < 1.5
    assert window.speech_seconds() > 0.7 * len(voice) / RATE


@pytest.mark.parametrize(("decibels_down", "n_windows"), [(35, 2), (60, 1)])
def test_a_quiet_speaker_is_found_but_not_what_is_too_faint_to_be_part_of_the_talk(decibels_down, n_windows):
    voice = sample("hello.wav")
    found = windows(np.concatenate([voice, silence(5), voice * 10 ** (-decibels_down / 20)]))
    assert len(found) == n_windows
    assert found[-1].talker_level == pytest.approx(found[0].talker_level, rel=0.3)


def test_no_digit_is_lost_from_a_long_string_of_them():
    rows = corpus("digits")
    for speaker in sorted({row["speaker"] for row in rows}):
        digits = [read(row["audio"])[0] for row in rows if row["speaker"] == speaker][::2]
        ends = np.cumsum([len(digit) / RATE + 0.9 for digit in digits]) - 0.9
        found = windows(np.concatenate([part for digit in digits for part in (digit, silence(0.9))]))
        assert all(any(window.start_seconds < end - 0.2 < window.end_seconds for window in found) for end in ends)


@pytest.mark.parametrize(("sound", "decibels"), [(hiss, 0), (music, 10), (chords, 10), (chords, 13)])
def test_cutting_at_short_pauses_keeps_a_covered_voice(sound, decibels):
    voice = sample("lighthouse.mp3")
    kept = np.zeros(len(voice), bool)
    for window in windows(under(sound(43), voice, decibels), pause=0.5):
        kept[window.first_sample :][: len(window.samples)] = True
    assert kept[np.abs(voice) > 0.05].mean() > 0.98


@pytest.mark.parametrize("sound", [chords, music, hiss, silence])
@pytest.mark.parametrize("pause", [None, 0.5])
def test_sound_without_a_voice_gives_no_window(sound, pause):
    assert windows(sound(40), pause=pause) == []


@pytest.mark.parametrize(("given", "expected"), [(None, "None 1"), ("0", "0 0")])
def test_telemetry_is_turned_off_when_the_vad_loads_unless_the_user_chose(given, expected):
    """ONNX Runtime's import is stopped, so that it never runs with telemetry on."""
    program = """
import os, sys
import whisper_spec.audio.speech as speech
before = os.environ.get("ORT_DISABLE_TELEMETRY")
assert "onnxruntime" not in sys.modules
sys.modules["onnxruntime"] = None
try:
    speech._silero_session()
except ImportError:
    print(before, os.environ["ORT_DISABLE_TELEMETRY"])
"""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    if given:
        environment["ORT_DISABLE_TELEMETRY"] = given
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).strip() == expected
