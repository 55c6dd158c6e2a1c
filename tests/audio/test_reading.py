import io

import librosa
import numpy as np
import pytest
import soundfile
import torch

from tests.support.media import likeness, read_with_notices, write_media
from tests.support.speech import RATE, SAMPLES, corpus, read, sample
from whisper_spec import WhisperSpecError


def test_every_ordinary_format_is_read_whole_and_as_libsndfile_reads_it():
    for row in corpus("formats"):
        audio = read(row["audio"])
        assert audio.shape[1] / RATE == pytest.approx(row["duration"], abs=0.01), row["audio"]
        assert np.abs(audio).max() <= 1.15 * row["peak"] + 0.001, row["audio"]
        if row["audio"].suffix in (".wav", ".aiff", ".sph") and "libsndfile" in row["decoded"] and row["peak"] > 0.01:
            other, rate = soundfile.read(row["audio"], always_2d=True)
            channel = other.std(axis=0).argmax()
            assert likeness(audio[channel], librosa.resample(other[:, channel], orig_sr=rate, target_sr=RATE)) > 0.95


@pytest.mark.parametrize("subtype", ["PCM_16", "FLOAT"])
@pytest.mark.parametrize("channels", [1, 2, 9])
@pytest.mark.parametrize("endian", ["BIG", "LITTLE"])
def test_wav_is_read_in_either_byte_order(tmp_path, subtype, channels, endian):
    soundfile.write(tmp_path / "a.wav", np.tile(sample("hello.wav"), (channels, 1)).T, RATE, subtype, endian)
    np.testing.assert_allclose(read(tmp_path / "a.wav"), np.tile(sample("hello.wav"), (channels, 1)), atol=1e-4)


def test_bytes_and_files_read_as_the_path_does():
    data = (SAMPLES / "weather.flac").read_bytes()
    for audio in (data, io.BytesIO(data), str(SAMPLES / "weather.flac")):
        assert np.array_equal(read(audio)[0], sample("weather.flac"))


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: (x * 32768).astype(np.int16),
        lambda x: (x * 32768).astype(np.int64),
        lambda x: (x.astype(np.float64) * 2**31).astype(np.int32),
        lambda x: (x * 127 + 128).astype(np.uint8),
        lambda x: x * 32768,
        lambda x: x.astype(np.float64),
        lambda x: np.stack([x, x]),
        lambda x: np.stack([x, x], axis=1),
        lambda x: torch.tensor(x, requires_grad=True)[None].bfloat16(),
        lambda x: x.tolist(),
    ],
)
def test_arrays_of_any_type_and_orientation_give_the_same_samples(convert):
    np.testing.assert_allclose(read(convert(sample("hello.wav")))[0], sample("hello.wav"), atol=0.02)


@pytest.mark.parametrize("rate", [22_050, 48_000])
def test_an_array_at_another_rate_is_resampled_without_seams(rate):
    def chord(own_rate):
        times = np.arange(45 * own_rate) / own_rate
        return sum(0.2 * np.sin(2 * np.pi * hertz * times) for hertz in (211, 1303, 3701)).astype(np.float32)

    found, expected = read(chord(rate), sample_rate=rate)[0], chord(RATE)
    assert len(found) == len(expected)
    np.testing.assert_allclose(found[100:-100], expected[100:-100], atol=1e-4)  # the filter rings at either end


@pytest.mark.parametrize("rate", [22_050, 48_000])
def test_an_array_is_resampled_as_its_file_is(tmp_path, rate):
    audio = librosa.resample(sample("lighthouse.mp3"), orig_sr=RATE, target_sr=rate)
    soundfile.write(tmp_path / "a.wav", audio, rate, "FLOAT")
    assert np.array_equal(read(audio, sample_rate=rate), read(tmp_path / "a.wav"))


@pytest.mark.parametrize(
    ("audio", "cause"),
    [
        (np.array([0.0, np.nan]), "NaN"),
        (np.zeros((100, 100)), "ambiguous"),
        (np.zeros((2, 2, 900)), "ambiguous"),
        (None, "not audio"),
        (io.StringIO("x"), "text mode"),
        (b"", "empty"),
        (b"Dear diary, this is not a song.\n" * 50, "not audio"),
        (b"\0\0\0\x20ftypisom", "not audio"),
        ("no/such/file.wav", "no such file"),
    ],
)
def test_what_is_not_audio_is_named(audio, cause):
    with pytest.raises(WhisperSpecError, match=cause):
        read(audio)


def test_a_video_without_sound_is_named(tmp_path):
    with pytest.raises(WhisperSpecError, match=r"mute\.mp4: it has no audio track"):
        read(write_media(tmp_path / "mute.mp4", [], "aac", video_seconds=1))


def test_late_sound_and_gaps_keep_the_players_clock(tmp_path):
    speech = sample("hello.wav")
    audio = read(write_media(tmp_path / "a.mkv", [[(3, speech), (15, speech)]], "pcm_s16le", video_seconds=22))[0]
    for start in (3, 15):
        np.testing.assert_allclose(audio[start * RATE :][: len(speech)], speech, atol=1e-3)


def test_a_change_of_rate_and_channels_in_mid_file_keeps_the_speed(tmp_path):
    speech = sample("hello.wav")
    for name, rate, layout in (("a.aac", 16_000, "mono"), ("b.aac", 44_100, "stereo")):
        write_media(tmp_path / name, [[(0, speech)]], "aac", container="adts", rate=rate, layout=layout)
    joined, _ = read_with_notices((tmp_path / "a.aac").read_bytes() + (tmp_path / "b.aac").read_bytes())
    first, second = read(tmp_path / "a.aac")[0], read(tmp_path / "b.aac")[0]
    assert len(joined) == pytest.approx(len(first) + len(second), abs=100)
    assert likeness(joined[-len(second) :], second) > 0.95


def test_a_bad_packet_is_skipped_with_its_time_and_later_times_hold():
    data = bytearray((SAMPLES / "weather.flac").read_bytes())
    data[len(data) // 2 : len(data) // 2 + 3000] = bytes(range(250)) * 12
    audio, notices = read_with_notices(bytes(data))
    np.testing.assert_allclose(audio[-2 * RATE :], sample("weather.flac")[len(audio) - 2 * RATE :], atol=1e-4)
    assert any("damaged" in notice and ("0:00:03" in notice or "0:00:04" in notice) for notice in notices)


@pytest.mark.parametrize("name", ["hello.wav", "weather.flac", "lighthouse.mp3"])
def test_a_truncated_file_gives_what_is_there_and_a_notice(name):
    data = (SAMPLES / name).read_bytes()
    audio, notices = read_with_notices(data[: len(data) // 2])
    assert len(audio) / len(sample(name)) == pytest.approx(0.5, abs=0.08)
    assert any("truncated" in notice and f"({len(audio) / RATE:.1f} s)" in notice for notice in notices)
    assert read_with_notices(data)[1] == []


def test_a_track_can_be_chosen_and_several_are_announced(tmp_path):
    path = write_media(tmp_path / "a.mkv", [[(0, sample("hello.wav"))], [(0, sample("weather.flac"))]], "pcm_s16le")
    assert "2 audio tracks" in read_with_notices(path)[1][0]
    audio, notices = read_with_notices(path, track=1)
    assert likeness(audio, sample("weather.flac")) > 0.99 and not notices
    with pytest.raises(WhisperSpecError, match="no audio track 2"):
        read(path, track=2)


@pytest.mark.parametrize("name", ["concat:a|b.wav", "-é a: b.wav", "file:x.wav", "pipe:0"])
def test_a_name_is_only_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes((SAMPLES / "hello.wav").read_bytes())
    assert np.array_equal(read(name)[0], sample("hello.wav"))


@pytest.mark.parametrize(
    "playlist",
    ["ffconcat version 1.0\nfile a.mp3\n", "#EXTM3U\n#EXT-X-TARGETDURATION:50\n#EXTINF:42,\na.mp3\n#EXT-X-ENDLIST\n"],
)
def test_a_playlist_is_not_followed(tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.mp3").write_bytes((SAMPLES / "lighthouse.mp3").read_bytes())
    (tmp_path / "list.m3u8").write_text(playlist)
    with pytest.raises(WhisperSpecError, match="not audio"):
        read("list.m3u8")


def test_tags_that_are_not_utf8_do_not_matter():
    file = io.BytesIO()
    with soundfile.SoundFile(file, "w", RATE, 1, format="WAV") as sound:
        sound.title = "cafe"
        sound.write(sample("hello.wav"))
    assert b"cafe" in file.getvalue()
    latin1 = file.getvalue().replace(b"cafe", "café".encode("latin-1"))
    np.testing.assert_allclose(read(latin1)[0], sample("hello.wav"), atol=1e-4)


def test_ogg_files_joined_end_to_end_are_read_through_a_change_of_channels(tmp_path):
    speech = [[(0, sample("hello.wav"))]]
    links = [
        write_media(tmp_path / f"{n}.ogg", speech, "libopus", rate=48_000, layout=n)
        for n in ("stereo", "mono", "stereo")
    ]
    audio, notices = read_with_notices(b"".join(link.read_bytes() for link in links))
    assert (len(audio), notices) == (pytest.approx(3 * len(sample("hello.wav")), abs=800), [])


@pytest.mark.parametrize(("name", "video_seconds"), [("a.mkv", 9), ("a.webm", 0), ("a.ogg", 0)])
def test_a_truncated_container_is_noticed_and_a_late_start_is_not_taken_for_one(tmp_path, name, video_seconds):
    stretches = [[(3, sample("weather.flac"))]]
    data = write_media(tmp_path / name, stretches, "libopus", rate=48_000, video_seconds=video_seconds).read_bytes()
    assert read_with_notices(data)[1] == []
    assert any("truncated" in notice for notice in read_with_notices(data[: len(data) // 2])[1])


def test_the_track_flagged_default_is_read_unless_another_is_chosen(tmp_path):
    tracks = [[(0, sample("hello.wav"))], [(0, sample("weather.flac"))]]
    data = write_media(tmp_path / "a.mkv", tracks, "pcm_s16le").read_bytes()
    before, flag_off, after = data[:1000].rpartition(b"\x88\x81\x00")  # Matroska's FlagDefault
    assert flag_off
    flagged = before + b"\x88\x81\x01" + after + data[1000:]

    audio, notices = read_with_notices(flagged)
    assert likeness(audio, sample("weather.flac")) > 0.99
    assert notices == ["There are 2 audio tracks. Using track 1; --audio-track chooses another."]
    assert likeness(read(flagged, track=0)[0], sample("hello.wav")) > 0.99


@pytest.mark.parametrize("start", [5, 12])
@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "aac"), ("a.mkv", "flac"), ("a.mp4", "aac"), ("a.nut", "aac")])
def test_sound_that_starts_late_and_ends_before_the_picture_is_not_truncated(tmp_path, name, codec, start):
    speech = sample("hello.wav")
    path = write_media(tmp_path / name, [[(start, speech)]], codec, video_seconds=25)
    audio, notices = read_with_notices(path)
    assert notices == []
    assert len(audio) == pytest.approx(start * RATE + len(speech), abs=0.2 * RATE)


@pytest.mark.parametrize(("name", "options"), [("a.mkv", {}), ("a.mp4", {"movflags": "faststart"})])
def test_truncation_is_noticed_though_the_sound_starts_late(tmp_path, name, options):
    path = write_media(tmp_path / name, [[(12, sample("hello.wav"))]], "aac", video_seconds=25, muxing=options)
    data = path.read_bytes()
    _, notices = read_with_notices(data[: len(data) // 2])
    assert any("The file is truncated" in notice for notice in notices)


def test_an_array_too_large_for_float32_is_scaled():
    speech = sample("hello.wav")
    np.testing.assert_allclose(read(speech.astype(np.float64) * 1e300)[0], speech / np.abs(speech).max(), atol=1e-6)
