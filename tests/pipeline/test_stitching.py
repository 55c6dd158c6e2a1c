import random

import pytest

from tests.support.speech import silence
from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.families.whisper.segments import split_segments
from whisper_spec.pipeline.stitching import stitch
from whisper_spec.transcript.decoded import DecodedSegment, DecodedWord


def segment(start, end, text):
    return DecodedSegment(start, end, [DecodedWord([], f" {word}") for word in text.split()], None)


def joined(before, after):
    segments = stitch([segment(26, 30, before)], [segment(27, 33, after)], 27, 30)
    assert segments[0].end <= segments[-1].start or len(segments) == 1
    return "".join(p.text for p in segments).strip()


def test_words_cut_at_either_edge_give_way_to_their_whole_twins():
    assert (
        joined("he wrote down the wind and the wet.", "Own the wind, and the weather too")
        == "he wrote down the wind and the weather too"
    )


def test_texts_with_nothing_in_common_are_both_kept():
    assert joined("one two the three", "four the five six") == "one two the three four the five six"


@pytest.mark.parametrize("seed", range(20))
def test_an_exact_overlap_is_kept_once(seed):
    rng = random.Random(seed)
    spoken = [f"w{rng.randrange(30)}" for _ in range(25)]
    assert joined(" ".join(spoken[:12]), " ".join(spoken[rng.randint(1, 9) :])) == " ".join(spoken)


def test_a_timestamp_inside_a_character_breaks_no_character(whisper):
    vocabulary = whisper.vocabulary
    text, time = vocabulary.encode("幽霊じゃない"), vocabulary.first_timestamp
    assert "\ufffd" in vocabulary.decode(text[:1])
    tokens = [time, text[0], time + 10, time + 10, *text[1:], time + 50]
    (whole,) = split_segments(tokens, vocabulary, Excerpt(80_000, silence(2), None), None)
    assert (whole.text, whole.start, whole.end, whole.tokens) == ("幽霊じゃない", 5.0, 6.0, tokens)


def test_a_chance_match_far_from_the_seam_deletes_nothing():
    before, after = "out in the woods stood a fir tree", "the orchard was sparkling in the sun"
    assert joined(before, after) == f"{before} {after}"


def test_an_overlap_heard_a_little_differently_is_kept_once():
    found = joined("and the name of each chip that passed in wind", "aim of each ship that passed in winter the storms")
    assert found.replace("chip", "ship") == "and the name of each ship that passed in winter the storms"
