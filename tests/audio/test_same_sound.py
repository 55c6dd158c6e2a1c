import numpy as np
import pytest
import soundfile

from tests.support.speech import RATE, sample, silence
from whisper_spec import WhisperSpecWarning
from whisper_spec.audio.channels import BLOCK, ChannelWatch, even_blocks

TALK = sample("interview.mp3")
HOST = np.append(TALK[: 5 * RATE], silence(6))
GUEST = np.append(silence(6), TALK[6 * RATE :][: 5 * RATE])
SPLIT = {"split_channels": True, "padding": "table"}


def only_channel(*channels):
    hiss = np.random.default_rng(0).normal(0, 0.002, (len(channels), len(channels[0])))
    watch = ChannelWatch()
    list(watch.watched(even_blocks([(np.stack(channels) + hiss).astype(np.float32)], BLOCK)))
    return watch.only_channel()


@pytest.mark.parametrize("copy", [0.9 * TALK, -0.9 * TALK, 0.3 * TALK, 0.9 * np.roll(TALK, 32)])
def test_a_copy_is_known_whatever_its_gain_phase_or_delay(copy):
    assert only_channel(TALK, copy) == 0
    assert only_channel(copy, TALK, np.zeros_like(TALK)) == 1


@pytest.mark.parametrize("leak", [0, 0.1, 0.5])
def test_two_microphones_are_not_one_sound(leak):
    assert only_channel(HOST + leak * GUEST, GUEST + leak * HOST) is None


def test_a_long_shared_opening_or_a_silent_side_does_not_make_one_sound():
    opening = np.tile(TALK, 20)
    assert only_channel(np.append(opening, HOST), np.append(opening, GUEST)) is None
    assert only_channel(HOST, np.zeros_like(HOST)) is None


@pytest.mark.parametrize("gains", [[1], [1, 1], [0.4, 1]])
def test_one_sound_is_written_once_with_no_labels(tiny, gains):
    talk = HOST + GUEST
    sound = np.outer(gains, talk).astype(np.float32)
    with pytest.warns(WhisperSpecWarning, match="cannot tell who speaks"):
        transcript = tiny.transcribe(sound, **SPLIT)
        assert list(tiny.stream(sound, **SPLIT)) == transcript.segments
    assert [(segment.id, segment.channel) for segment in transcript.segments] == [
        (number, None) for number in range(len(transcript.segments))
    ]
    assert transcript.text.count("bread") == transcript.text.count("shop") == 1


def test_text_that_waited_for_the_channels_to_differ_is_streamed_whole(tiny):
    opening = np.append(sample("hello.wav"), silence(12))
    sound = np.stack([np.append(opening, HOST), np.append(opening, GUEST)])
    streamed = list(tiny.stream(sound, **SPLIT))
    assert streamed == tiny.transcribe(sound, **SPLIT).segments
    assert streamed[0].start < 2 and {segment.channel for segment in streamed} == {0, 1}


def test_a_channel_that_has_all_the_speech_keeps_its_label_with_a_warning(tiny):
    with pytest.warns(WhisperSpecWarning, match="Only channel 1 has speech"):
        transcript = tiny.transcribe(np.stack([np.zeros_like(HOST), HOST]), **SPLIT)
    assert {segment.channel for segment in transcript.segments} == {1}


def test_a_mono_call_gets_no_name_and_fails_alone_where_speakers_are_needed(cli, tmp_path):
    soundfile.write(tmp_path / "a-mono.wav", HOST + GUEST, RATE)
    soundfile.write(tmp_path / "b-stereo.wav", np.stack([HOST, GUEST], axis=1), RATE)
    flags = ("--model", "tiny", "--padding", "table", "--split-channels", "--channel-names", "Agent,Caller")
    status, out, err = cli("transcribe", tmp_path / "a-mono.wav", *flags)
    assert status == 0 and "bread" in out and "Agent" not in out and "--diarize" in err

    status, _, err = cli("transcribe", tmp_path, "-o", tmp_path / "out", "-f", "rttm", *flags)
    assert status == 1 and "1 transcribed, 0 already done, 1 failed" in err
    assert "Caller" in (tmp_path / "out/b-stereo.wav.rttm").read_text()
