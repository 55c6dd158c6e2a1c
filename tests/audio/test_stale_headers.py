import io
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from tests.support.media import read_with_notices, write_media
from tests.support.speech import RATE, sample, silence
from whisper_spec.audio.source import open_audio

LIST_CHUNK = b"LIST\x10\0\0\0INFOINAM\4\0\0\0tea\0"
ID3_TAG = b"ID3\4\0\0\0\0\x10\0" + bytes(range(256)) * 8
TRAILERS = {
    "list": LIST_CHUNK,
    "id3 chunk": b"id3 " + len(ID3_TAG).to_bytes(4, "little") + ID3_TAG + LIST_CHUNK,
    "id3v2": ID3_TAG,
    "id3v1": b"TAG" + b"tea".ljust(125),
}
PADDINGS = {"zeros": bytes(50_000), "ones": b"\xff" * 50_000, "chunk": b"JUNK\x40\0\0\0" + b"x" * 64, "line": b"\r\n"}
FORMATS = [("WAV", "LITTLE"), ("WAV", "BIG"), *[(name, "FILE") for name in ("RF64", "W64", "AIFF", "CAF", "AU")]]


def encode(samples, container="WAV", endian="FILE", subtype="PCM_16"):
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, subtype, endian, container)
    return file.getvalue()


def with_stale_header(samples, declared_seconds, *form):
    """The file under the header that it had when it was shorter."""
    whole = encode(samples, *form)
    n_declared = declared_seconds * RATE
    earlier = encode(samples[:n_declared], *form)
    header_bytes = len(earlier) - 2 * n_declared
    return earlier[:header_bytes] + whole[header_bytes:]


@pytest.fixture
def speech():
    return sample("hello.wav")[: 4 * RATE]


@pytest.mark.parametrize("declared_seconds", [0, 2])
@pytest.mark.parametrize("form", FORMATS)
def test_sound_past_the_declared_size_is_read(speech, form, declared_seconds):
    audio, notices = read_with_notices(with_stale_header(speech, declared_seconds, *form))
    np.testing.assert_allclose(audio, speech, atol=1e-4)
    assert notices == []


@pytest.mark.parametrize(("container", "codec"), [("wav", "pcm_s16le"), ("w64", "pcm_s16le"), ("aiff", "pcm_s16be")])
def test_a_file_written_to_a_pipe_is_read(speech, container, codec):
    written = []
    write_media(
        SimpleNamespace(write=lambda data: written.append(bytes(data))), [[(0, speech)]], codec, container=container
    )
    audio, notices = read_with_notices(b"".join(written))
    np.testing.assert_allclose(audio, speech, atol=1e-4)
    assert notices == []


def test_the_true_length_is_declared(speech):
    with open_audio(with_stale_header(speech, 2)) as reader:
        assert reader.declared_seconds == 4


def test_silence_at_the_declared_end_is_not_taken_for_padding(speech):
    paused = np.concatenate([speech, silence(20), speech])
    np.testing.assert_allclose(read_with_notices(with_stale_header(paused, 5))[0], paused, atol=1e-4)


@pytest.mark.parametrize("declared_seconds", [0, 2, 4])
@pytest.mark.parametrize("trailer", TRAILERS)
def test_tags_after_the_sound_are_not_sound(speech, trailer, declared_seconds):
    audio, notices = read_with_notices(with_stale_header(speech, declared_seconds) + TRAILERS[trailer])
    np.testing.assert_allclose(audio, speech, atol=1e-4)
    assert notices == []


@pytest.mark.parametrize("padding", PADDINGS)
def test_padding_is_not_sound(speech, padding):
    assert len(read_with_notices(encode(speech) + PADDINGS[padding])[0]) == len(speech)


@pytest.mark.parametrize("codec", ["adpcm_ima_wav", "libmp3lame", "pcm_mulaw"])
def test_compressed_sound_past_the_declared_size_is_read(tmp_path, speech, codec):
    whole = write_media(tmp_path / "a.wav", [[(0, speech)]], codec).read_bytes()
    size_field = whole.index(b"data") + 4
    stale = whole[:size_field] + (2160).to_bytes(4, "little") + whole[size_field + 4 :]
    assert np.array_equal(read_with_notices(stale)[0], read_with_notices(whole)[0])


@pytest.mark.parametrize("form", FORMATS[:5])
def test_a_header_that_declares_too_much_is_truncation(speech, form):
    data = encode(speech, *form)
    _, notices = read_with_notices(data[: len(data) // 2])
    assert any("The file is truncated" in notice for notice in notices)
