import math

import pytest

from tests.support.speech import SAMPLES
from whisper_spec import WhisperSpecError
from whisper_spec.options import DecodeOptions


@pytest.mark.parametrize(
    ("text", "clips"),
    [
        (",0:30", [(0, 30)]),
        (" , 30,60,", [(0, 30), (60, math.inf)]),
        ("30,", [(30, math.inf)]),
        ("30,90,", [(30, 90)]),
    ],
)
def test_an_empty_first_or_last_time_is_the_recordings_own(text, clips):
    assert DecodeOptions(clip_timestamps=text).clips == clips


@pytest.mark.parametrize("text", [",", "10,,20", ",,30", "1:-5", "1:0:0:0"])
def test_any_other_gap_or_a_wrong_time_is_refused(text):
    with pytest.raises(WhisperSpecError, match="rising times"):
        DecodeOptions(clip_timestamps=text)


@pytest.mark.parametrize("to_folder", [False, True])
def test_speed_is_that_of_the_clips(cli, tmp_path, to_folder):
    flags = [
        "--model",
        "tiny",
        "--padding",
        "table",
        "--clip-timestamps",
        ",0:03,10,12",
        *(["-o", tmp_path] if to_folder else []),
    ]
    status, _, err = cli("transcribe", SAMPLES / "lighthouse.mp3", *flags)
    assert status == 0 and ": 5.0 s of audio in" in err
