import random

import numpy as np
import pytest

from whisper_spec.audio.excerpt import FRAME_SECONDS, Excerpt, to_frames
from whisper_spec.audio.speech import FRAME
from whisper_spec.families.pauses import parts_between_pauses
from whisper_spec.families.words import split_words
from whisper_spec.transcript.boundaries import offsets


def excerpt(*seconds):
    """Speech and pauses in turn."""
    speech = np.concatenate([np.full(to_frames(own), place % 2 == 0) for place, own in enumerate(seconds)])
    return Excerpt(0, np.ones(len(speech) * FRAME, np.float32), speech)


def texts(pieces, audio):
    return ["".join(pieces[part.words]) for part in parts_between_pauses(pieces, audio)]


def test_punctuation_near_a_pause_decides_where_the_text_is_cut():
    pieces = [" One", " two", " three.", " Four", " five", " six", " seven."]
    assert texts(pieces, excerpt(2, 0.8, 2)) == [" One two three.", " Four five six seven."]


def test_a_short_pause_cuts_only_a_long_segment():
    pieces = [" word"] * 12
    assert texts(pieces, excerpt(3, 0.3, 3)) == [" word" * 12]
    assert texts(pieces, excerpt(4, 0.3, 8)) == [" word" * 4, " word" * 8]


def test_digits_take_longer_to_say_than_letters():
    pieces = [" 1234", " and", " then", " some", " more", " text"]
    assert texts(pieces, excerpt(2, 0.8, 2))[0] == " 1234"


@pytest.mark.parametrize("seconds", [(0.1, 0.8, 3), (3, 0.8, FRAME_SECONDS)])
def test_a_click_takes_no_word(seconds):
    assert texts([" Hello", " there,", " how", " are", " you?"], excerpt(*seconds)) == [" Hello there, how are you?"]


def test_one_short_word_is_a_segment():
    assert texts([" Yes.", " How", " are", " you", " today?"], excerpt(0.3, 0.8, 2))[0] == " Yes."


@pytest.mark.parametrize(
    "words",
    [
        ["今日", "は", "コンピューター", "の", "授業", "です"],
        ["วัน", "นี้", "อากาศ", "ดี"],
        [" Tu", " viens", " demain ?"],
        ["他", "说：“我们", "明天", "去。”"],
        ["我们", "都", "来了。", "鑫", "鑫", "很", "高兴。"],
    ],
)
def test_text_is_cut_between_words_wherever_the_pause_lies(whisper, words):
    text = "".join(words)
    pieces = [word.text for word in split_words(whisper.tokenize(text), whisper.detokenize)]
    found = set()
    for seconds in np.arange(0.3, 3, 0.1):
        before, after = texts(pieces, excerpt(seconds, 0.8, 3.3 - seconds))
        assert before + after == text
        found.add(len(before))
    assert found <= set(offsets(words))


def test_a_segment_may_begin_with_a_character_of_several_tokens(whisper):
    assert len(whisper.tokenize("鑫")) > 1
    words = split_words(whisper.tokenize("我们都来了。鑫鑫很高兴。"), whisper.detokenize)
    assert texts([word.text for word in words], excerpt(1.5, 0.8, 1.5)) == ["我们都来了。", "鑫鑫很高兴。"]


@pytest.mark.parametrize("seed", range(20))
def test_every_word_is_in_one_part_and_parts_are_in_order_inside_the_window(seed):
    rng = random.Random(seed)
    audio = excerpt(*(rng.choice([FRAME_SECONDS, 0.2, 0.9, 3]) for _ in range(rng.randint(1, 15))))
    pieces = rng.choices([" a", "b", ".", "", " ", " 7", "語"], k=rng.choice([0, 1, 3, 60]))
    parts = list(parts_between_pauses(pieces, audio))
    assert [place for part in parts for place in range(len(pieces))[part.words]] == list(range(len(pieces)))
    times = [0, *(time for part in parts for time in (part.start, part.end)), audio.end_seconds]
    assert times == sorted(times)
