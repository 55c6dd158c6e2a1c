from functools import cache

import numpy as np
import pytest

from tests.support.media import likeness, read_with_notices, write_media
from tests.support.speech import RATE, sample

SHIFTED = "Later times may be shifted"
FILLINGS = {"zeros": bytes(9000), "ones": b"\xff" * 9000, "noise": np.random.default_rng(0).bytes(9000)}
TAGS = {
    "id3v2 alone": b"",
    "id3v1": b"TAG" + b"tea".ljust(125),
    "ape": b"APETAGEX\xd0\7\0\0\x28\0\0\0".ljust(72, b"\0"),
    "cover art": b"ID3\3\0\0\0\1\0\0" + FILLINGS["noise"].ljust(2**14, b"\0"),
}
BIT_RATES = {"constant": {"b": "64000"}, "variable": {"flags": "+qscale", "global_quality": "590"}}


@pytest.fixture(scope="module")
def encode(tmp_path_factory):
    @cache
    def encode(bit_rate, has_xing):
        options = {"encoding": BIT_RATES[bit_rate], "muxing": {"write_xing": str(int(has_xing))}}
        speech = [[(0, sample("lighthouse.mp3")[: 20 * RATE])]]
        path = tmp_path_factory.mktemp("holes") / "a.mp3"
        return write_media(path, speech, "libmp3lame", rate=44_100, **options).read_bytes()

    return encode


def overwrite(data, share, filling):
    start = round(share * len(data))
    return data[:start] + filling + data[start + len(filling) :]


@cache
def ending_of(whole):
    return read_with_notices(whole)[0][17 * RATE : 19 * RATE]


def assert_ending_is_on_time(audio, whole):
    """To a millisecond, where one frame lasts 26."""
    reference = ending_of(whole)
    assert max(likeness(audio[17 * RATE + lag :], reference) for lag in range(-16, 17)) > 0.7


@pytest.mark.parametrize("filling", FILLINGS)
@pytest.mark.parametrize(("bit_rate", "has_xing"), [("constant", True), ("constant", False), ("variable", True)])
def test_times_after_a_hole_stay_on_the_players_clock(encode, bit_rate, has_xing, filling):
    whole = encode(bit_rate, has_xing)
    audio, notices = read_with_notices(overwrite(whole, 0.475, FILLINGS[filling]))
    assert_ending_is_on_time(audio, whole)
    assert len(notices) == 1 and notices[0].startswith("Skipped damaged or truncated audio at 0:00:09")


def test_several_holes_at_a_constant_rate_are_each_filled(encode):
    damaged = whole = encode("constant", has_xing=False)
    for share, n_bytes in ((0.2, 300), (0.4, 9000), (0.6, 1234)):
        damaged = overwrite(damaged, share, bytes(n_bytes))
    audio, notices = read_with_notices(damaged)
    assert_ending_is_on_time(audio, whole)
    assert len(notices) == 3


@pytest.mark.parametrize("filling", FILLINGS)
def test_a_hole_whose_length_is_a_guess_says_so(encode, filling):
    whole = encode("variable", has_xing=False)
    audio, notices = read_with_notices(overwrite(whole, 0.5, FILLINGS[filling]))
    assert len(audio) / RATE == pytest.approx(20, abs=0.4)
    assert len(notices) == 1 and SHIFTED in notices[0]


@pytest.mark.parametrize("has_xing", [True, False])
@pytest.mark.parametrize("bit_rate", ["constant", "variable"])
def test_removed_bytes_are_said_to_shift_later_times(encode, bit_rate, has_xing):
    whole = encode(bit_rate, has_xing)
    middle = len(whole) // 2
    _, notices = read_with_notices(whole[:middle] + whole[middle + 9100 :])
    assert SHIFTED in notices[0]


@pytest.mark.parametrize("filling", FILLINGS)
def test_damage_that_runs_to_the_end_is_reported(encode, filling):
    whole = encode("constant", has_xing=False)
    _, notices = read_with_notices(whole[:-9000] + FILLINGS[filling])
    assert len(notices) == 1 and "0:00:18" in notices[0]


@pytest.mark.parametrize("tag", TAGS)
def test_a_tag_between_frames_is_not_a_hole(encode, tag):
    whole = encode("constant", has_xing=False)
    assert whole.startswith(b"ID3")
    audio, notices = read_with_notices(whole + TAGS[tag] + whole)
    assert len(audio) == pytest.approx(2 * len(read_with_notices(whole)[0]), abs=2)
    assert notices == []


@pytest.mark.parametrize("has_xing", [True, False])
@pytest.mark.parametrize("n_zeros", [1, 300])
def test_padding_before_a_last_tag_is_not_a_hole(encode, has_xing, n_zeros):
    whole = encode("constant", has_xing)
    audio, notices = read_with_notices(whole + bytes(n_zeros) + TAGS["id3v1"])
    assert np.array_equal(audio, read_with_notices(whole)[0]) and notices == []


def test_an_ending_of_zeros_is_reported_although_a_tag_follows(encode):
    _, notices = read_with_notices(encode("constant", has_xing=False)[:-9000] + FILLINGS["zeros"] + TAGS["id3v1"])
    assert len(notices) == 1 and "0:00:18" in notices[0]


def test_frames_beyond_those_that_the_header_counts_do_not_make_it_truncated(encode):
    audio, notices = read_with_notices(encode("constant", True) + TAGS["cover art"] + encode("constant", False))
    assert len(audio) / RATE == pytest.approx(40, abs=0.2) and notices == []


@pytest.mark.parametrize("filling", FILLINGS)
def test_a_long_damaged_opening_loses_none_of_the_sound_after_it(encode, filling):
    whole = encode("constant", has_xing=True)
    audio, notices = read_with_notices(12 * FILLINGS[filling] + whole)
    assert len(audio) / RATE == pytest.approx(20, abs=0.2)
    assert len(notices) == 1 and "damage" in notices[0] and "0:00:00" in notices[0]


@pytest.mark.parametrize("filling", FILLINGS)
@pytest.mark.parametrize(("codec", "container"), [("aac", "adts"), ("ac3", "ac3")])
def test_a_hole_in_another_stream_without_times_says_that_they_shift(tmp_path, codec, container, filling):
    path = write_media(tmp_path / "a", [[(0, sample("weather.flac"))]], codec, container=container, rate=48_000)
    _, notices = read_with_notices(overwrite(path.read_bytes(), 0.5, FILLINGS[filling]))
    assert any(SHIFTED in notice for notice in notices)
