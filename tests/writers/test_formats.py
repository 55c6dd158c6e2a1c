import csv
import errno
import json
from pathlib import Path

import pytest

from whisper_spec import Segment, Transcript, WhisperSpecError
from whisper_spec.transcript import Stats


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
