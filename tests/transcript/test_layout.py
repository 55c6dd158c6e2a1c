import html
import json
from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.support.transcripts import segment_of, spoken, transcript_of, transcript_with
from whisper_spec import Transcript, WhisperSpecError, WhisperSpecWarning
from whisper_spec.archive.plan import Input, Plan
from whisper_spec.options import DecodeOptions, ModelOptions, SubtitleOptions
from whisper_spec.transcript.formats import FORMATS

CALL = transcript_with(
    segment_of(spoken("Hello there.", start=1), channel=0),
    segment_of(spoken("Welcome.", start=2), channel=0),
    segment_of(spoken("Thank you.", start=3), channel=1),
    segment_of(spoken("Well then.", start=65), channel=1),
)


def test_paragraphs_break_at_pauses_and_changes_of_channel():
    assert CALL.render("txt", paragraphs=True, channel_names="Host") == (
        "Host: Hello there. Welcome.\n\n[channel 1] Thank you.\n\n[channel 1] Well then.\n"
    )
    assert CALL.render("md", time_marks=True, channel_names=["Host", "Guest"], paragraph_pause=100, offset=3600) == (
        "[01:00:01] **Host:** Hello there. Welcome.\n\n[01:00:03] **Guest:** Thank you. Well then.\n"
    )


def test_a_pause_within_a_sentence_has_to_be_longer():
    words = spoken("We", 1) + spoken("wait.", 1, start=3) + spoken("Then", 1, start=6) + spoken("go.", 1, start=11)
    assert transcript_of(words).render("md") == "We wait.\n\nThen\n\ngo.\n"


def test_speech_without_pauses_is_divided_at_sentences():
    transcript = transcript_of(spoken("Dr. Hale lit the lamp again. " * 200))
    paragraphs = transcript.render("md").strip().split("\n\n")
    assert " ".join(paragraphs) == transcript.text
    assert all(200 < len(text) <= 900 and text.endswith("again.") for text in paragraphs)


@pytest.mark.parametrize(
    "text",
    ["# a", "- a", "+ a", "1. a", "2) a", "> a", "---", "```", "*a* _b_ ~~c~~", "![a](b) <b> &amp; \\*", "[a]: b"],
)
def test_text_and_names_stay_text_in_markdown(text):
    def shown(transcript, **layout):
        return html.unescape(MarkdownIt().enable("strikethrough").render(transcript.render("md", **layout)))

    assert shown(transcript_of(spoken(text))) == f"<p>{text}</p>\n"
    named = shown(transcript_of(spoken(text), channel=0), channel_names=[text], time_marks=True)
    assert named == f"<p>[00:00:00] <strong>{text}:</strong> {text}</p>\n"


@pytest.mark.parametrize(
    ("output_format", "expected"),
    [
        ("txt", "\n=A <b> -->: Thank you.\n"),
        ("tsv", "\t'=A <b> -->: Thank you.\n"),
        ("srt", "\n=A <\u2060b> --\u2060>: Thank you.\n"),
        ("vtt", "\n<v =A &lt;b&gt; --&gt;>Thank you.\n"),
        ("json", '"channel": 1, "speaker": "=A <b>\\n\\n-->"'),
    ],
)
def test_channel_names_label_every_format_as_text(output_format, expected):
    assert expected in CALL.render(output_format, channel_names=["Host", "=A <b>\n\n-->"])


def test_names_are_kept_in_the_json(tmp_path):
    CALL.save(tmp_path / "a.json", channel_names="Host, Guest")
    assert Transcript.load(tmp_path / "a.json").render("vtt") == CALL.render("vtt", channel_names="Host,Guest")
    assert "speaker" not in CALL.render("json")


def test_names_without_channels_are_not_dropped_in_silence(cli):
    with pytest.warns(WhisperSpecWarning, match="has no channels"):
        transcript_of(spoken("Hello.")).render("srt", channel_names="Host")
    status, _, err = cli("transcribe", "a.wav", "--channel-names", "Host")
    assert status == 2 and "--split-channels" in err


@pytest.mark.parametrize(("offset", "seconds"), [(2.5, 2.5), ("1:00:00", 3600), ("-0:00.5", -0.5), (-1, -1)])
def test_an_offset_shifts_all_times(offset, seconds):
    said = transcript_of(spoken("Hello there.", start=1))
    later = transcript_of(spoken("Hello there.", start=1 + seconds))
    for name in ("srt", "vtt", "tsv", "md"):
        assert said.render(name, offset=offset, time_marks=True) == later.render(name, time_marks=True)
    (segment,) = json.loads(said.render("json", offset=offset))["segments"]
    assert segment["words"] == later.to_dict()["segments"][0]["words"]


def test_speech_that_an_offset_puts_before_the_start_is_left_out_with_a_warning():
    with pytest.warns(WhisperSpecWarning, match=r"first 3\.4 s"):
        assert CALL.render("tsv", offset=-3.4).splitlines()[1] == "0\t200\t[channel 1] you."


@pytest.mark.parametrize("offset", ["soon", "--1", "nan", "inf", float("nan"), 1e30, True, [1]])
def test_an_offset_that_is_no_time_is_refused(offset):
    with pytest.raises(WhisperSpecError, match="offset must be"):
        CALL.render("srt", offset=offset)


def test_all_is_five_files_and_markdown_is_one_more(cli, tmp_path):
    CALL.save(tmp_path / "a.json")
    for flags, n_files in ((["-f", "all"], 5), (["-f", "all", "-f", "md"], 6)):
        assert cli("convert", tmp_path / "a.json", "-o", tmp_path / "out", *flags) == (0, "", "")
        assert len(list((tmp_path / "out").iterdir())) == n_files
    assert (tmp_path / "out/a.md").read_text() == CALL.render("MD")


GIVEN = Input("a.wav", Path("a.wav"))


@pytest.fixture
def plan(tmp_path):
    return Plan(tmp_path, ["txt"], ModelOptions("tiny"), DecodeOptions(), SubtitleOptions(), overwrite=False)


def redone(before, after):
    stored = json.loads(json.dumps({name: before.settings_for(GIVEN, name) for name in FORMATS}))
    return {name for name in FORMATS if not after.agrees_with(stored[name], GIVEN, name)}


@pytest.mark.parametrize(
    ("layout", "affected"),
    [
        ({"offset": "0"}, set()),
        ({"offset": 5}, {"srt", "vtt", "tsv", "json", "html", "rttm", "csv"}),
        ({"offset": -5}, set(FORMATS)),
        ({"channel_names": ("Host", "Guest")}, set(FORMATS)),
        ({"speaker_names": "Host,Guest"}, set(FORMATS)),
        ({"speaker_labels": False}, {"srt", "vtt"}),
        ({"paragraphs": True}, {"txt"}),
        ({"paragraph_pause": 3}, {"md", "html"}),
        ({"time_marks": True}, {"txt", "md"}),
    ],
)
def test_a_folder_job_rewrites_what_a_layout_affects(plan, layout, affected):
    changed = replace(plan, layout=SubtitleOptions(**layout))
    assert redone(plan, changed) == redone(changed, plan) == affected
    assert not redone(changed, changed)


def test_a_folder_job_knows_a_replacement_list_by_its_pairs(plan, tmp_path):
    def listing(name, text):
        (tmp_path / name).write_text(text)
        return replace(plan, options=DecodeOptions(replace=tmp_path / name))

    first = listing("a.txt", "a -> b\nc -> d")
    assert not redone(first, listing("b.csv", "wrong,right\nc,d\na,b\n"))
    assert redone(first, listing("a.txt", "a -> b")) == redone(first, plan) == set(FORMATS)
    assert plan.agrees_with(first.settings_for(GIVEN), GIVEN)  # a journal's windows are as decoded
