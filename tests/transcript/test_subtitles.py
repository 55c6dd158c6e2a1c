import html
import random
import re
from dataclasses import replace
from itertools import pairwise

import av
import pytest
import srt
import webvtt
from rich.cells import cell_len

from tests.support.speech import SAMPLES, corpus
from tests.support.spoken_text import read_spoken_text
from tests.support.transcripts import segment_of, spoken, transcript_of, transcript_with
from whisper_spec import Transcript, Word
from whisper_spec.transcript.stats import Stats

VOCABULARY = [
    " a",
    " the",
    " keeper,",
    " lamp.",
    " Mr.",
    " <b>",
    " &amp;",
    " -->",
    "灯台",
    "です。",
    " " + "x" * 60,
    " Straße?",
]


def cues_of(transcript, folder, **layout):
    """As two independent parsers read the two formats, which must agree."""
    for suffix in ("srt", "vtt"):
        transcript.save(folder / f"a.{suffix}", **layout)
    parsed = srt.parse((folder / "a.srt").read_text(encoding="utf-8"))
    cues = [(cue.start.total_seconds(), cue.end.total_seconds(), cue.content.replace("\u2060", "")) for cue in parsed]
    captions = webvtt.read(str(folder / "a.vtt"))
    assert [text for _, _, text in cues] == [html.unescape(caption.raw_text) for caption in captions]
    assert [int(start) for start, _, _ in cues] == [caption.start_in_seconds for caption in captions]
    return cues


def assert_cue_rules(cues, transcript, max_line_width=42, max_line_count=2):
    assert "".join("".join(text.split()) for _, _, text in cues) == "".join(transcript.text.split())
    assert all(a[1] <= b[0] for a, b in pairwise(cues))
    for start, end, text in cues:
        assert 0 < end - start <= 7.0001
        assert len(text.split("\n")) <= max_line_count and max(map(cell_len, text.split("\n"))) <= max_line_width
    words = [word for segment in transcript.segments for word in segment.words]
    for pause in ((a.end + b.start) / 2 for a, b in pairwise(words) if b.start - a.end > 0.8):
        for start, end, text in cues:
            needs_the_time = end - start <= 0.05 * cell_len(text.replace("\n", " ")) + 0.001
            assert needs_the_time or not start < pause < end
    assert not any(
        line[0] in "ぁぃぅぇぉっゃゅょァィゥェォッャュョー、。」" for _, _, text in cues for line in text.split("\n")
    )


@pytest.mark.parametrize("seed", range(40))
def test_the_cue_rules_hold_for_any_words(tmp_path, seed):
    rng, words, now = random.Random(seed), [], 0.0
    for _ in range(rng.randint(1, 120)):
        start = now + rng.choice([0] * 8 + [0.3, 1, 9])
        now = round(start + rng.choice([0, 0.02, 0.2, 0.3, 0.5, 2, 8]), 3)
        words.append(Word(rng.choice(VOCABULARY), start, now, 1))
    layout = rng.choice([{}, {"max_line_width": 12, "max_line_count": 3}, {"max_line_width": 20, "max_line_count": 1}])
    transcript = transcript_of(words, timed=seed % 4 > 0)
    assert_cue_rules(cues_of(transcript, tmp_path, **layout), transcript, **layout)


def test_cues_break_at_sentences_and_clauses(tmp_path):
    text = "Mr. Hale came home late. When spring came and the birds returned to the cliffs, "
    text += "the children brought him letters and fresh milk."
    assert [text for _, _, text in cues_of(transcript_of(spoken(text)), tmp_path)] == [
        "Mr. Hale came home late.",
        "When spring came and the\nbirds returned to the cliffs,",
        "the children brought him\nletters and fresh milk.",
    ]


def test_words_a_cue_and_highlighting(tmp_path):
    transcript = transcript_of(spoken("one two three four"))
    assert [text for _, _, text in cues_of(transcript, tmp_path, max_words_per_line=2)] == ["one two", "three four"]
    assert cues_of(transcript, tmp_path, highlight_words=True)[1] == (0.3, 0.6, "one <u>two</u> three four")


def test_overlapping_channels_take_turns(tmp_path):
    first, second = (
        transcript_of(spoken(text), channel=c).segments[0] for c, text in enumerate(["hello there you", "yes"])
    )
    cues = cues_of(Transcript("en", 1, [first, second], Stats()), tmp_path)
    assert [text for _, _, text in cues] == ["[channel 0] hello there you", "[channel 1] yes"] and cues[0][1] <= cues[
        1
    ][0]


def test_subtitles_use_word_times_by_default_and_convert_lays_them_out_again(cli, tmp_path):
    flags = ("--model", "tiny", "--padding", "table", "-f", "all")
    assert cli("transcribe", SAMPLES / "weather.flac", "-o", tmp_path, *flags)[0] == 0
    saved = tmp_path / "weather.flac.json"
    assert Transcript.load(saved).segments[0].words
    assert cli("convert", saved, "--output-format", "srt")[1] == saved.with_suffix(".srt").read_text(encoding="utf-8")
    status, narrow, _ = cli("convert", saved, "--output_format", "srt", "--max_line_width", "15")
    assert status == 0 and max(len(line) for cue in srt.parse(narrow) for line in cue.content.split("\n")) <= 15


@pytest.mark.slow
@pytest.mark.parametrize("name", ["librivox", "commonvoice-ja"])
def test_real_recordings_keep_the_cue_rules(tiny, tmp_path, name):
    recordings = [row["audio"] for row in corpus(name)]
    for transcript in tiny.transcribe_many(recordings, word_timestamps=True, padding="table", fallback=False):
        assert transcript.segments
        assert_cue_rules(cues_of(transcript, tmp_path), transcript)


def test_an_interjection_does_not_wipe_the_other_speakers_cue(tmp_path):
    sentence = transcript_of(spoken("Please send the signed contract to our office.", 0.6), channel=0).segments[0]
    interjection = transcript_of([Word(" Mhm.", 0.3, 0.6, 1)], channel=1).segments[0]
    first, second = cues_of(Transcript("en", 5, [sentence, interjection], Stats()), tmp_path)
    assert first[1] - first[0] > 2.5 and second[1] - second[0] > 0.7


def test_text_corrected_by_hand_wins_over_its_old_words(tmp_path):
    edited = replace(transcript_of(spoken("each chip")).segments[0], text=" each ship", end=25)
    ((_, end, text),) = cues_of(Transcript("en", 25, [edited], Stats()), tmp_path)
    assert text == "each ship" and end < 4


def lines_of(transcript, folder, **layout):
    return [line for _, _, text in cues_of(transcript, folder, **layout) for line in text.split("\n")]


@pytest.mark.parametrize("name", [" J.B.", " J|.B.", " J.| B.", " Prof.", " É.", " e.g."])
@pytest.mark.parametrize("n_lines", [1, 2, 3])
def test_no_line_ends_in_initials_or_an_abbreviation(tmp_path, name, n_lines):
    words = spoken(f" We| all| went| over| to| see|{name}| Priestley| at| his| home| in| the| north.", 0.5)
    for width in range(16, 44, 3):
        lines = lines_of(transcript_of(words), tmp_path, max_line_width=width, max_line_count=n_lines)
        assert any(f"{name.replace('|', '').strip()} Priestley" in line for line in lines)


@pytest.mark.parametrize(("before", "after"), [(0, 1), (1, 1), (1, 0)])
def test_a_pause_leaves_no_short_word_alone(tmp_path, before, after):
    words = spoken("We came.", 0.5) + spoken("To", 0.5, 1 + before) + spoken("see the lamp.", 0.5, 1.5 + before + after)
    assert lines_of(transcript_of(words), tmp_path) == ["We came.", "To see the lamp."]


def test_a_full_cue_leaves_no_short_word_over(tmp_path):
    words = spoken("We would have liked, to", 0.5) + spoken("Never mind.", 0.5, start=9)
    lines = lines_of(transcript_of(words), tmp_path, max_line_width=20, max_line_count=1)
    assert "to" not in lines and len(lines) == 3


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("width", range(8, 24, 2))
def test_japanese_lines_start_as_unicode_allows(tmp_path, timed, width):
    words = spoken(
        "ち|ょ|っと|「|コ|ー|ヒ|ー|」|を|シ|ャ|ッ|タ|ー|の|前|で|、|待|って|ちょっとずつコーヒーショップへ|。"
    )
    transcript = transcript_of(words, timed)
    assert_cue_rules(cues_of(transcript, tmp_path, max_line_width=width), transcript, width)
    assert not any(line.endswith("「") for line in lines_of(transcript, tmp_path, max_line_width=width))


def test_a_fast_cue_takes_its_reading_time_from_the_pauses(tmp_path):
    text = "Nevertheless everything changed overnight."  # 42 characters in 0.8 s
    for next_start, expected in ((9, (3, 5.1)), (4.8, (2.7, 4.8)), (4.55, (2.5, 4.55))):
        parts = [spoken("Yes.", 1), spoken(text, 0.2, start=3), spoken("No.", 1, start=next_start)]
        cues = cues_of(transcript_with(*map(segment_of, parts)), tmp_path)
        assert cues[1] == (*expected, text) and cues[2][0] == next_start


MARKUP = [
    "x <3 y> z",
    "a <> b",
    "a < b> c",
    "a {y:i} b",
    "a {\\an8} b",
    "a <br> </i> b",
    "C:\\New\\home",
    "a --> b & c",
]


def shown_by_ffmpeg(path):
    """The text of each cue, once FFmpeg's ASS markup is taken out as a player would."""
    with av.open(str(path)) as container:
        stream = container.streams.subtitles[0]
        events = [event for packet in container.demux(stream) if packet.size for event in packet.decode()]
        texts = [event.ass.decode().split(",", 8)[8] for event in events]
    texts = [re.sub(r"\{\\[^}]*\}", "", text) for text in texts]
    texts = [re.sub(r"\\[Nnh]", " ", text) for text in texts]
    texts = [re.sub(r"\\([{}])(\{\})?", r"\1", text) for text in texts]
    return [text.replace("\u2060", "") for text in texts]


@pytest.mark.parametrize("suffix", ["srt", "vtt"])
@pytest.mark.parametrize("highlight", [False, True])
@pytest.mark.parametrize("text", [*MARKUP, "a\0b \0 c"])
def test_text_that_looks_like_markup_survives_ffmpeg_and_drafts_as_spoken(tmp_path, suffix, highlight, text):
    path = tmp_path / f"a.{suffix}"
    transcript_of(spoken(text)).save(path, highlight_words=highlight)
    expected = " ".join(text.replace("\0", " ").split())
    assert set(shown_by_ffmpeg(path)) == {expected}
    assert read_spoken_text(path) == expected


def test_a_lone_angle_bracket_in_a_cue_does_not_take_the_text_up_to_the_next_tag(tmp_path):
    (tmp_path / "a.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nwe <3 the <i>sea</i>")
    assert read_spoken_text(tmp_path / "a.srt") == "we <3 the sea"


@pytest.mark.parametrize("text", ["أرسلت ملف PDF أمس.", "שלחתי קובץ PDF אתמול.", "PDF أرسلت أمس."])
@pytest.mark.parametrize("highlight", [False, True])
def test_each_right_to_left_line_is_marked_so_in_subtitles_alone(tmp_path, text, highlight):
    transcript = transcript_of(spoken(text))
    for suffix in ("srt", "vtt"):
        transcript.save(tmp_path / f"a.{suffix}", max_line_width=10, highlight_words=highlight)
        blocks = (tmp_path / f"a.{suffix}").read_text(encoding="utf-8").split("\n\n")
        lines = [line for block in blocks for line in block.partition("-->")[2].splitlines()[1:]]
        assert lines and all(line[0] == "\u202b" and line[-1] == "\u202c" for line in lines)
        assert read_spoken_text(tmp_path / f"a.{suffix}") == text
    assert not any("\u202b" in transcript.render(suffix) for suffix in ("txt", "tsv", "json", "md"))


def test_the_language_decides_the_direction_of_a_cue_that_is_mostly_latin():
    def is_marked(text, language):
        return "\u202b" in transcript_with(replace(segment_of(spoken(text)), language=language)).render("srt")

    assert is_marked("أرسلت Microsoft PowerPoint.", "ar")
    assert not is_marked("שלום means peace.", "en")
    assert not is_marked("He said the word سلام to me.", "ar")
    assert not is_marked("It was translated.", "ar")
