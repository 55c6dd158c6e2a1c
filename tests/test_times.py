import pytest

from whisper_spec.times import clock, moment, parse_seconds, player_clock


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (clock(65.9), "0:01:05"),
        (clock(3599.9996, decimals=3, hour_digits=2), "01:00:00.000"),
        (player_clock(65), "1:05"),
        (player_clock(3665), "1:01:05"),
        (moment(59.96), "0:01:00.0 (60.0 s)"),
    ],
)
def test_a_time_is_written_with_its_carries(written, expected):
    assert written == expected


def test_every_millisecond_is_read_back_as_it_was_written():
    for milliseconds in range(0, 400_000_000, 99_991):
        assert round(1000 * parse_seconds(clock(milliseconds / 1000, decimals=3))) == milliseconds
