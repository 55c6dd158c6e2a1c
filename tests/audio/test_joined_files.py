from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from tests.support.media import read_with_notices, write_media
from tests.support.speech import RATE, sample
from whisper_spec.audio.source import open_audio

CODECS = {
    "wav": "pcm_s16le",
    "w64": "pcm_s16le",
    "aiff": "pcm_s16be",
    "caf": "pcm_s16be",
    "au": "pcm_s16be",
    "avi": "pcm_s16le",
    "m4a": "aac",
    "flac": "flac",
    "mp3": "libmp3lame",
    "mkv": "aac",
    "webm": "libopus",
    "ogg": "libopus",
    "flv": "aac",
    "nut": "aac",
    "tta": "tta",
    "wma": "wmav2",
}


@cache
def encode(name, suffix, muxing=(), **keywords):
    with TemporaryDirectory() as folder:
        path = Path(folder, f"{name}.{suffix}")
        write_media(path, [[(0, sample(name))]], CODECS[suffix], muxing=muxing, encoding={"b": "48000"}, **keywords)
        return path.read_bytes()


@cache
def read_alone(file):
    return read_with_notices(file)[0]


def assert_read_as_if_apart(*files):
    audio, notices = read_with_notices(b"".join(files))
    assert np.array_equal(audio, np.concatenate([read_alone(file) for file in files]))
    assert notices == []


@pytest.mark.parametrize("suffix", CODECS)
def test_files_joined_end_to_end_are_all_read(suffix):
    first = encode("hello.wav", suffix)
    second = encode("weather.flac", suffix, rate=48_000, layout="stereo")
    assert_read_as_if_apart(first, second, first)


@pytest.mark.parametrize("first", ["wav", "m4a", "mkv", "mp3", "flac", "ogg"])
@pytest.mark.parametrize("second", ["wav", "m4a", "mp3", "flac"])
def test_the_files_may_differ_in_format(first, second):
    assert_read_as_if_apart(encode("yes.wav", first), encode("hello.wav", second))


@pytest.mark.parametrize(
    ("suffix", "options"),
    [("webm", {"live": "1"}), ("m4a", {"movflags": "frag_keyframe+empty_moov"}), ("mp3", {"id3v2_version": "0"})],
)
def test_files_written_live_or_without_tags_are_all_read(suffix, options):
    assert_read_as_if_apart(*(encode(name, suffix, tuple(options.items())) for name in ("hello.wav", "yes.wav")))


def test_the_declared_length_is_that_of_all_the_files():
    with open_audio(encode("hello.wav", "wav") * 3) as reader:
        assert reader.declared_seconds == pytest.approx(3 * len(sample("hello.wav")) / RATE)


def test_a_file_after_a_truncated_one_is_read():
    first = encode("hello.wav", "wav")[:-40_000]
    audio, notices = read_with_notices(first + encode("weather.flac", "wav"))
    np.testing.assert_allclose(audio[len(sample("hello.wav")) - 20_000 :], sample("weather.flac"), atol=1e-4)
    assert len(notices) == 1 and "One of the files joined in this one is truncated" in notices[0]


def test_a_joined_file_that_cannot_be_read_is_reported_with_its_size():
    whole = encode("hello.wav", "m4a")
    audio, notices = read_with_notices(whole + whole[:9000])
    assert np.array_equal(audio, read_alone(whole))
    assert len(notices) == 1 and "9,000 bytes" in notices[0] and "not transcribed" in notices[0]


def test_a_wav_header_that_a_flac_keeps_in_its_metadata_is_not_a_joined_file():
    flac, wav = (encode("yes.wav", suffix) for suffix in ("flac", "wav"))
    application_block = b"\2\0\0\x60" + (b"riff" + wav[:44]).rjust(0x60)
    assert_read_as_if_apart(flac[:42] + application_block + flac[42:], wav)


@pytest.mark.parametrize("suffix", ["ogg", "flac", "mp3", "mkv"])
def test_a_truncated_stream_does_not_hide_the_file_after_it(suffix):
    whole = encode("hello.wav", suffix)
    second = read_alone(whole)
    audio, notices = read_with_notices(whole[: len(whole) // 2 - 50] + whole)
    assert len(audio) > 1.3 * len(second) and np.array_equal(audio[-len(second) :], second)
    assert any("One of the files joined in this one is truncated" in notice for notice in notices)
