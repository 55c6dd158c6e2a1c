import random

import numpy as np
import pytest

from whisper_spec.audio.excerpt import FRAME_SECONDS, Excerpt, to_frames
from whisper_spec.audio.speech import FRAME
from whisper_spec.families.pauses import parts_between_pauses


def excerpt(*seconds):
    """Speech and pauses in turn."""
    speech = np.concatenate([np.full(to_frames(own), place % 2 == 0) for place, own in enumerate(seconds)])
    return Excerpt(0, np.ones(len(speech) * FRAME, np.float32), speech)


def texts(pieces, audio):
    return ["".join(pieces[part.tokens]) for part in parts_between_pauses(pieces, audio)]


def test_punctuation_near_a_pause_decides_where_the_text_is_cut():
    pieces = [" One", " two", " three", ".", " Four", " five", " six", " seven", "."]
    assert texts(pieces, excerpt(2, 0.8, 2)) == [" One two three.", " Four five six seven."]


def test_a_short_pause_cuts_only_a_long_segment():
    pieces = [" word"] * 12
    assert texts(pieces, excerpt(3, 0.3, 3)) == [" word" * 12]
    assert texts(pieces, excerpt(4, 0.3, 8)) == [" word" * 4, " word" * 8]


def test_digits_take_longer_to_say_than_letters():
    pieces = [" 12", "34", " and", " then", " some", " more", " text"]
    assert texts(pieces, excerpt(2, 0.8, 2))[0] == " 1234"


def test_text_without_spaces_is_cut_but_never_inside_a_character():
    pieces = ["今日", "は", "\ufffd", "\ufffd", "。", "明日", "も", "晴れ", "。"]
    assert texts(pieces, excerpt(2, 0.8, 2)) == ["今日は\ufffd\ufffd。", "明日も晴れ。"]


@pytest.mark.parametrize("seed", range(20))
def test_every_token_is_in_one_part_and_parts_are_in_order_inside_the_window(seed):
    rng = random.Random(seed)
    audio = excerpt(*(rng.choice([FRAME_SECONDS, 0.2, 0.9, 3]) for _ in range(rng.randint(1, 15))))
    pieces = rng.choices([" a", "b", ".", "", " ", " 7", "語"], k=rng.choice([0, 1, 3, 60]))
    parts = list(parts_between_pauses(pieces, audio))
    assert [place for part in parts for place in range(len(pieces))[part.tokens]] == list(range(len(pieces)))
    times = [0, *(time for part in parts for time in (part.start, part.end)), audio.end_seconds]
    assert times == sorted(times)
