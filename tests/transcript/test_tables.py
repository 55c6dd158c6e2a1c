"""-f csv, and a folder of transcripts as one table."""

import codecs
import csv
import io
import math
from dataclasses import replace

import pytest

from tests.support.transcripts import segment_of, spoken, transcript_of, transcript_with


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def saying(text, speaker=None):
    return transcript_with(replace(segment_of(spoken("a b"), timed=False), text=text, speaker=speaker))


@pytest.fixture
def folder(tmp_path):
    for name, text in (("a.mp3", " Привет, мир."), ("x/a.mp3", ' Say "你好".'), ("b.wav", "")):
        saying(text, "Zoë").save(tmp_path / "out" / f"{name}.json")
    (tmp_path / "out/.whisper-spec").mkdir()
    (tmp_path / "out/.whisper-spec/failures.json").write_text("{}")
    return tmp_path / "out"


def test_a_row_holds_a_segment_and_the_product_of_its_two_least_likely_words():
    words = [replace(word, probability=p) for word, p in zip(spoken("a b c d"), (0.9, 0.5, None, 0.4), strict=True)]
    transcript = replace(transcript_of(words, channel=1), audio_name="a.wav")
    assert (
        transcript.render("csv") == "file,start,end,speaker,text,confidence\na.wav,0.00,1.20,channel 1,a b c d,0.2000\n"
    )


@pytest.mark.parametrize(("avg_logprob", "cell"), [(math.log(0.75), "0.7500"), (0, ""), (None, "")])
def test_without_word_times_the_confidence_is_the_windows_or_unknown(avg_logprob, cell):
    segment = replace(segment_of(spoken("a b"), timed=False), avg_logprob=avg_logprob)
    assert rows_of(transcript_with(segment).render("csv"))[0]["confidence"] == cell


@pytest.mark.parametrize(
    "text", ["=1+1", "+49 30", "-Yes", "@home", "007", "3/4", "1e5", "50%", "$135", "TRUE", "March 5", "5 PM", "9:30"]
)
def test_what_excel_would_compute_or_convert_stays_text_in_every_column(text):
    (row,) = rows_of(replace(saying(f"\t {text}", text), audio_name=text).render("csv"))
    assert row["file"] == row["speaker"] == row["text"] == f"'{text}"


@pytest.mark.parametrize("text", ["Room 5.", "2 decades", 'He said "no", twice.', "May I?", "a; b", "...", "3人です"])
def test_other_text_is_unchanged(text):
    assert rows_of(saying(text).render("csv"))[0]["text"] == text


def test_no_formula_starts_where_the_separator_is_a_semicolon():
    assert ";=" not in saying("a;=1+1\nb").render("csv")


def test_a_folder_becomes_one_table_that_excel_reads_as_utf8(cli, folder, tmp_path):
    assert cli("convert", folder, "--output-file", tmp_path / "all.csv") == (0, "", "")
    data = (tmp_path / "all.csv").read_bytes()
    assert data.startswith(codecs.BOM_UTF8) and data.count(codecs.BOM_UTF8) == 1
    rows = [(row["file"], row["speaker"], row["text"]) for row in rows_of(data.decode())]
    assert rows == [("a.mp3", "Zoë", "Привет, мир."), ("x/a.mp3", "Zoë", 'Say "你好".')]
    assert cli("convert", folder, "-f", "csv")[1] == data.decode()


def test_recordings_of_one_name_are_told_apart_in_a_table(cli, folder):
    rows = rows_of(cli("convert", folder / "a.mp3.json", folder / "x", "-f", "csv")[1])
    assert [row["file"] for row in rows] == [f"{folder}/a.mp3", f"{folder}/x/a.mp3"]


def test_a_folder_becomes_a_file_each_in_its_own_tree(cli, folder, tmp_path):
    assert cli("convert", folder, "-o", tmp_path / "new", "-f", "csv")[0] == 0
    written = sorted(path.relative_to(tmp_path / "new").as_posix() for path in (tmp_path / "new").rglob("*.csv"))
    assert written == ["a.mp3.csv", "b.wav.csv", "x/a.mp3.csv"]
    assert (tmp_path / "new/a.mp3.csv").read_bytes().startswith(codecs.BOM_UTF8)


def test_a_bad_file_loses_no_other_rows_and_an_edited_table_is_kept(cli, folder, tmp_path):
    (folder / "0.json").write_text("{")
    (tmp_path / "all.csv").write_text("my notes")
    status, _, err = cli("convert", folder, "--output-file", tmp_path / "all.csv")
    assert status == 1 and "0.json" in err
    assert len(rows_of((tmp_path / "all.csv").read_text())) == 2
    assert (tmp_path / "all.csv.bak").read_text() == "my notes"


def test_what_cannot_be_one_file_is_refused(cli, folder, tmp_path):
    (tmp_path / "empty").mkdir()
    for arguments, cause in [
        ([folder, "--output-file", tmp_path / "all.srt"], "or a csv"),
        ([folder, "-f", "srt", "--output-file", tmp_path / "all.csv"], "ends in .csv"),
        ([tmp_path / "empty"], "no JSON transcripts"),
    ]:
        status, _, err = cli("convert", *arguments)
        assert status == 2 and cause in err


@pytest.mark.parametrize("output_format", ["srt", "vtt"])
def test_subtitles_without_labels_still_start_a_cue_for_each_speaker(output_format):
    first = replace(segment_of(spoken("Well so")), speaker="Ada")
    second = replace(segment_of(spoken("it is", start=0.6)), speaker="Ben")
    text = transcript_with(first, second).render(output_format, speaker_labels=False)
    assert "Ada" not in text and "Ben" not in text
    assert "\nWell so\n" in text and "\nit is\n" in text
