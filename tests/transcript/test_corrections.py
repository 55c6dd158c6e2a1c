import json
import random
from dataclasses import replace
from itertools import pairwise

import pytest
import srt

from tests.support.spoken_text import read_spoken_text
from tests.support.transcripts import segment_of, spoken, times_of, transcript_with
from whisper_spec import Transcript
from whisper_spec.transcript.corrections import with_text


@pytest.mark.parametrize(
    ("heard", "text", "expected"),
    [
        ("each chip sails", "Each ship sails.", [(" Each", 0, 1), (" ship", 1, 2), (" sails.", 2, 3)]),
        ("a light house here", "a lighthouse here", [(" a", 0, 1), (" lighthouse", 1, 3), (" here", 3, 4)]),
        ("go onto it", "go on to it", [(" go", 0, 1), (" on", 1, 1.5), (" to", 1.5, 2), (" it", 2, 3)]),
        ("um we go", "we go", [(" we", 1, 2), (" go", 2, 3)]),
        ("we go", "we do go", [(" we", 0, 0.667), (" do", 0.667, 1.333), (" go", 1.333, 2)]),
        (
            " a| well|-known| chip",
            "a well-known ship",
            [(" a", 0, 1), (" well", 1, 2), ("-known", 2, 3), (" ship", 3, 4)],
        ),
        ("今日|は|東大|です。", "今日は灯台です。", [("今日", 0, 1), ("は", 1, 2), ("灯台", 2, 3), ("です。", 3, 4)]),
        ("all gone", " ", []),
    ],
)
def test_words_that_stayed_keep_their_times(heard, text, expected):
    assert times_of(with_text(segment_of(spoken(heard, 1)), text)) == expected


def test_a_new_sentences_first_word_is_put_after_the_pause():
    segment = segment_of(spoken("Done.", 1) + spoken("we go", 1, start=5))
    assert times_of(with_text(segment, "Done. Now we go"))[1] == (" Now", 4.72, 5)


@pytest.mark.parametrize("seed", range(20))
def test_any_edit_gives_ordered_words_that_spell_the_text(seed):
    rng = random.Random(seed)
    vocabulary = [" a", " the", " lamp.", "-lit", " —", "灯台", "です。", "「", " x y", " ", "ไป", ""]
    for _ in range(30):
        segment = segment_of(spoken("|".join([" so", *rng.choices(vocabulary, k=rng.randint(1, 9))])))
        edited = with_text(segment, "".join(rng.choices(vocabulary, k=rng.randint(0, 9))))
        assert "".join(word.word for word in edited.words) == edited.text
        times = [segment.start, *(time for word in edited.words for time in (word.start, word.end)), segment.end]
        assert all(a <= b for a, b in pairwise(times))


TALK = transcript_with(segment_of(spoken("Each chip sails.", 1)), segment_of(spoken("We wait here.", 1, start=5)))


@pytest.fixture
def edit(tmp_path):
    def write(change, transcript=TALK):
        stored = transcript.to_dict()
        change(stored)
        (tmp_path / "a.json").write_text(json.dumps(stored))
        return tmp_path / "a.json"

    return write


def test_a_corrected_segment_moves_no_cue_and_needs_no_warning(cli, edit):
    path = edit(lambda stored: stored["segments"][0].update(text="Each ship sails."))
    assert cli("convert", path, "-f", "srt") == (0, TALK.render("srt").replace("chip", "ship"), "")
    assert read_spoken_text(path) == Transcript.load(path).text == "Each ship sails. We wait here."


@pytest.mark.parametrize(
    "text", ["Now each chip sails.", "Each good chip sails.", "Each chip sails. Then all of the others follow it out."]
)
@pytest.mark.parametrize("pause_seconds", [0, 4])
def test_added_words_get_time_enough_to_be_said(edit, text, pause_seconds):
    starts = [0, 3 + pause_seconds, 6 + 2 * pause_seconds]
    talk = transcript_with(*(segment_of(spoken("Each chip sails.", 1, start)) for start in starts))
    corrected = Transcript.load(edit(lambda stored: stored["segments"][1].update(text=text), talk))
    words = [word for segment in corrected.segments for word in segment.words]
    assert all(word.end - word.start >= 0.029 * len(word.word) for word in words)
    assert all(word.end <= following.start for word, following in pairwise(words))
    assert corrected.segments[::2] == talk.segments[::2]
    if pause_seconds and "good" not in text:  # they go in the pause, and the other words stay
        assert {word.start for word in talk.segments[1].words} < {word.start for word in words}
    cues = srt.parse(corrected.render("srt", max_words_per_line=1))
    assert min((cue.end - cue.start).total_seconds() for cue in cues) > 0.08


@pytest.mark.filterwarnings("ignore::whisper_spec.WhisperSpecWarning")
@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("text", ["We wait here.", "We wade here."])
def test_a_segment_retyped_without_its_space_stays_apart(edit, timed, text):
    talk = TALK.with_segments([replace(segment, words=segment.words if timed else []) for segment in TALK.segments])
    path = edit(lambda stored: stored["segments"][1].update(text=text), talk)
    assert read_spoken_text(path) == Transcript.load(path).text == f"Each chip sails. {text}"


@pytest.mark.parametrize(
    ("times", "expected"),
    [({"start": 6, "end": 9}, [6, 7, 8, 9]), ({"end": 10}, [5, 6, 7, 10]), ({"end": 6.5}, [5, 5.5, 6, 6.5])],
)
def test_a_segments_times_are_followed(cli, edit, times, expected):
    status, out, err = cli("convert", edit(lambda stored: stored["segments"][1].update(times)), "-f", "json")
    words = json.loads(out)["segments"][1]["words"]
    assert status == 0 and [*(word["start"] for word in words), words[-1]["end"]] == expected
    assert "segments[1]" in err


def test_a_words_times_are_followed(cli, edit):
    path = edit(lambda stored: stored["segments"][0]["words"][1].update(start=1.5))
    _, out, err = cli("convert", path, "-f", "srt", "--max-words-per-line", 1)
    assert "00:00:01,500 -->" in out and not err


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda stored: stored.update(text="Each ship sails. We wait here."), 'top-level "text"'),
        (lambda stored: stored["segments"][0]["words"][1].update(word=" ship"), 'segments[0], "words"'),
    ],
)
def test_an_edit_that_does_not_count_is_named(cli, edit, change, named):
    status, out, err = cli("convert", edit(change))
    assert (status, out, len(err.splitlines())) == (0, TALK.render("txt"), 1)
    assert named in err and "is what counts" in err


@pytest.mark.parametrize("flag", ["--output-file", "-o"])
def test_convert_keeps_every_earlier_file_that_differs(cli, edit, tmp_path, flag):
    subtitles = tmp_path / "a.srt"
    command = ("convert", edit(lambda _: None), "-f", "srt", flag, tmp_path if flag == "-o" else subtitles)
    assert cli(*command) == cli(*command) == (0, "", "") and not list(tmp_path.glob("*.bak"))
    for text, backup in (("mine", "a.srt.bak"), ("mine too", "a.srt.2.bak"), ("mine", "a.srt.bak")):
        subtitles.write_text(text)
        assert f"kept as {backup}" in cli(*command)[2]
        assert subtitles.read_text() == TALK.render("srt")
    assert sorted(path.read_text() for path in tmp_path.glob("*.bak")) == ["mine", "mine too"]
