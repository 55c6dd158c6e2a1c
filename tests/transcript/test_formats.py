import csv
import errno
import json
from pathlib import Path

import pytest

from tests.support.spoken_text import read_spoken_text
from whisper_spec import Segment, Transcript, WhisperSpecError
from whisper_spec.transcript.stats import Stats


def transcript(*texts, start=3599.9996, channel=None):
    segments = [
        Segment(i, 0, start + i, start + i + 0.5, text, [], 0, 0, 1, 0, channel=channel) for i, text in enumerate(texts)
    ]
    return Transcript("en", 4000.0, segments, Stats())


def saved(transcript, path):
    transcript.save(path)
    return path.read_bytes().decode("utf-8")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a.txt", "[channel 1] Grüße 世界\n"),
        ("a.SRT", "1\n01:00:00,000 --> 01:00:00,700\n[channel 1] Grüße 世界\n\n"),
        ("a.vtt", "WEBVTT\n\n01:00:00.000 --> 01:00:00.700\n[channel 1] Grüße 世界\n\n"),
        ("a.tsv", "start\tend\ttext\n3600000\t3600500\t[channel 1] Grüße 世界\n"),
    ],
)
def test_each_format(tmp_path, name, expected):
    assert saved(transcript(" Grüße\n\n世界", channel=1), tmp_path / name) == expected


def test_text_stays_text(tmp_path):
    tricky = transcript(" <b>a</b> & b --> c", " =SUM(A1)", ' "Quoted,"\the said')
    assert "&lt;b&gt;a&lt;/b&gt; &amp; b --&gt; c" in saved(tricky, tmp_path / "a.vtt")
    srt = saved(tricky, tmp_path / "a.srt")
    assert all(" --> " not in line or line[0].isdigit() for line in srt.splitlines()) and "<b>" not in srt
    rows = list(csv.reader(saved(tricky, tmp_path / "a.tsv").splitlines(), delimiter="\t"))
    assert [row[2] for row in rows[2:]] == ["'=SUM(A1)", '"Quoted," he said']


def test_a_full_disk_leaves_the_earlier_file_and_nothing_else(tmp_path, monkeypatch):
    before = saved(transcript(" old"), tmp_path / "a.txt")

    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "replace", fail)
    with pytest.raises(WhisperSpecError, match="No space left"):
        transcript(" new").save(tmp_path / "a.txt")
    assert [path.read_text() for path in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize(
    ("content", "cause"),
    [("[]", "not a whisper-spec"), ("{", "not a whisper-spec"), ('{"format_version": 99}', "newer")],
)
def test_load_names_what_is_wrong(tmp_path, content, cause):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(WhisperSpecError, match=cause):
        Transcript.load(tmp_path / "a.json")


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[1] / "stored").glob("transcript-*.json")))
def test_what_a_release_stored_loads_whole(path):
    def assert_holds(loaded, stored):
        if isinstance(stored, dict):
            for key in stored.keys() - {"format_version"}:
                assert_holds(loaded[key], stored[key])
        elif isinstance(stored, list):
            for pair in zip(loaded, stored, strict=True):
                assert_holds(*pair)
        else:
            assert loaded == stored

    assert_holds(Transcript.load(path).to_dict(), json.loads(path.read_bytes()))


def edited(tmp_path, top=(), segment=()):
    stored = transcript(" one", start=1, channel=1).to_dict() | dict(top)
    stored["segments"][0].update(segment)
    (tmp_path / "a.json").write_text(json.dumps(stored))
    return tmp_path / "a.json"


def test_quoted_numbers_are_read_as_numbers(tmp_path):
    quoted = edited(tmp_path, {"format_version": "1", "duration": "4000"}, {"start": "1", "end": "1.5", "channel": "1"})
    assert Transcript.load(quoted) == transcript(" one", start=1, channel=1)


def test_a_null_score_does_not_stop_a_transcript_from_loading(tmp_path):
    assert Transcript.load(edited(tmp_path, segment={"avg_logprob": None})).text == "one"


def test_a_word_with_a_null_probability_is_shown_in_subtitles(tmp_path):
    word = {"word": " one", "start": 1, "end": 1.5, "probability": None}
    assert " one\n" in Transcript.load(edited(tmp_path, segment={"words": [word]})).render("srt")


@pytest.mark.parametrize(
    ("segment", "cause"),
    [
        ({"channel": [1]}, "segments[0].channel must be a whole number, not [1]"),
        ({"channel": True}, "segments[0].channel must be a whole number"),
        ({"start": "soon"}, "segments[0].start must be a number"),
        ({"start": "nan"}, "runs from nan to 1.5"),
        ({"end": 10**400}, "segments[0].end must be a number"),
        ({"text": None}, "segments[0].text must be text"),
        ({"words": [{"word": " one"}]}, "lacks segments[0].words[0].start"),
    ],
)
def test_convert_names_a_wrong_value_in_one_line(cli, tmp_path, segment, cause):
    status, out, err = cli("convert", edited(tmp_path, segment=segment), "-f", "srt")
    assert (status, out, len(err.splitlines())) == (1, "", 1) and cause in err


@pytest.mark.parametrize("read", [Transcript.load, read_spoken_text])
def test_deeply_nested_json_is_refused(tmp_path, read):
    (tmp_path / "a.json").write_text("[" * 200_000)
    with pytest.raises(WhisperSpecError, match="JSON transcript"):
        read(tmp_path / "a.json")
