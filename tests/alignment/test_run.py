"""`Transcriber.align` and `whisper-spec align`, with a real model."""

import json
from functools import partial

import pytest

from tests.support.speech import SAMPLES, sample, sample_text, silence
from tests.support.spoken_text import read_spoken_text
from whisper_spec import Transcript, WhisperSpecError, WhisperSpecWarning

TINY = ("--model", "tiny", "--draft", "none", "--device", "cpu", "--threads", "1", "--padding", "table")
WEATHER = SAMPLES / "weather.flac"


def words_of(transcript):
    return [word for segment in transcript.segments for word in segment.words]


@pytest.fixture(scope="module")
def align(tiny):
    return partial(tiny.align, padding="table")


@pytest.fixture(scope="module")
def transcript(tiny):
    return tiny.transcribe(sample("weather.flac"), word_timestamps=True, padding="table")


@pytest.mark.parametrize("case", [str, str.upper])
def test_a_script_takes_the_times_of_transcribing_in_fewer_passes(align, transcript, case):
    text = case(sample_text("weather.flac"))
    aligned = align(sample("weather.flac"), text)
    assert [word.word.strip() for word in words_of(aligned)] == text.split()
    assert [word.start for word in words_of(aligned)] == [word.start for word in words_of(transcript)]
    assert aligned.stats.target_passes < transcript.stats.target_passes / 2 and not aligned.warnings


def test_both_kinds_of_difference_are_warned_of(align):
    text = sample_text("weather.flac").partition(". ")[2] + " The committee meets on Tuesday."
    with pytest.warns(WhisperSpecWarning) as raised:
        aligned = align(sample("weather.flac"), text)
    speech, unspoken = aligned.warnings
    assert "start cold" in speech and "The committee" in unspoken and len(raised) == 2


def test_silence_gives_unspoken_words_that_can_be_saved(align, tmp_path):
    with pytest.warns(WhisperSpecWarning, match="was not heard"):
        aligned = align(silence(2), "Hello there.")
    aligned.save(tmp_path / "a.json")
    assert Transcript.load(tmp_path / "a.json") == aligned and aligned.text == "Hello there."


@pytest.mark.parametrize(("text", "cause"), [(" \n", "no words"), (SAMPLES / "weather.txt", "must be a string")])
def test_text_that_is_no_script_is_refused(align, text, cause):
    with pytest.raises(WhisperSpecError, match=cause):
        align(WEATHER, text)


def test_a_corrected_transcript_is_aligned_again_in_place(cli, tmp_path):
    assert cli("align", WEATHER, SAMPLES / "weather.txt", "-o", tmp_path, "-f", "json", *TINY)[0] == 0
    path = tmp_path / "weather.flac.json"
    stored = json.loads(path.read_text())
    stored["segments"][1]["text"] = stored["segments"][1]["text"].replace("coat", "cloak")
    stored["segments"][1]["speaker"] = "Ann"
    path.write_text(json.dumps(stored))

    status, _, _ = cli("align", WEATHER, path, "-o", tmp_path, "-f", "json", "-f", "srt", "--offset", "60", *TINY)
    assert status == 0 and json.loads((tmp_path / "weather.flac.json.bak").read_text()) == stored
    (named,) = [segment for segment in Transcript.load(path).segments if segment.speaker == "Ann"]
    assert named.text == stored["segments"][1]["text"]
    assert (tmp_path / "weather.flac.srt").read_text().startswith("1\n00:01:00,")


@pytest.mark.parametrize(
    ("audio", "text", "cause"),
    [
        (WEATHER, "missing.txt", "Cannot read"),
        (WEATHER, "empty.txt", "no words"),
        (WEATHER, "script.rtf", "is rich text"),
        (WEATHER, "edited.json", "line 2 column"),
        (SAMPLES / "weather.txt", WEATHER, "not UTF-8"),
        ("missing.wav", SAMPLES / "weather.txt", "missing.wav"),
        (SAMPLES, SAMPLES / "weather.txt", "is a folder"),
    ],
)
def test_bad_input_gets_one_line_before_any_model_loads(cli, tmp_path, audio, text, cause):
    (tmp_path / "empty.txt").write_text("\n")
    (tmp_path / "script.rtf").write_text("{\\rtf1\\ansi Hello}")
    (tmp_path / "edited.json").write_text('{\n"text": "He said "no"."}')
    status, output, errors = cli("align", audio, tmp_path / text, "--model", tmp_path / "no-model")
    assert status and not output and cause in errors and errors.count("\n") == 1


@pytest.mark.parametrize(
    ("name", "contents", "expected"),
    [
        ("a.txt", "No.\n\nNo.\n\n<sighs> R&amp;D", "No.\nNo.\n<sighs> R&amp;D"),
        ("a.srt", "1\n0:01,0 --> 0:02,0\n{\\an8}<i>No.</i>\n\n2\n0:03,0 --> 0:04,0\nNo.\n", "No.\nNo."),
        ("a.vtt", "WEBVTT\nKind: captions\n\nNOTE by Ann\n\n0:01.0 --> 0:02.0\n<v Ann>R&amp;D\n", "R&D"),
        (
            "a.srt",
            "0:01,0 --> 0:02,0\n<I>Yes.</I>\n0:03,0 --> 0:04,0\nNo.\n3\n0:05,0 --> 0:06,0\nSo.",
            "Yes.\nNo.\nSo.",
        ),
        ("a.vtt", "WEBVTT\n \nintro\n0:01.0 --> 0:02.0\n<ruby>Kyo<rt>kyou</rt></ruby>to\n", "Kyoto"),
        ("a.sbv", "0:00:01.000,0:00:02.000\nNo.\n", "No."),
        ("a.tsv", 'start\tend\ttext\n0\t1\t"""No,"" I"\n1\t2\t\'-5\n2\t3\t"So."\n', '"No," I\n-5\n"So."'),
    ],
)
def test_a_file_gives_every_word_and_no_markup(tmp_path, name, contents, expected):
    (tmp_path / name).write_text(contents)
    assert read_spoken_text(tmp_path / name, "\n") == expected


def test_what_opens_a_line_is_a_speaker_only_if_it_was_not_spoken(cli, tmp_path):
    script = "Ann: Welcome back.\nToday: we are talking about bread.\nHow Long: have you been baking?\nBob: About"
    script += sample_text("interview.mp3").partition("About")[2]
    (tmp_path / "a.txt").write_text(script)
    status, _, _ = cli("align", SAMPLES / "interview.mp3", tmp_path / "a.txt", "-o", tmp_path, "-f", "json", *TINY)
    aligned = Transcript.load(tmp_path / "interview.mp3.json")
    assert status == 0 and aligned.text.split() == [word for word in script.split() if word not in ("Ann:", "Bob:")]
    assert [segment.speaker for segment in aligned.segments[:4]] == ["Ann", "Ann", "Ann", "Bob"]


def test_the_script_of_another_recording_is_told_by_the_command_and_the_api(cli, align, tmp_path):
    other = SAMPLES / "weather.txt"
    status, _, err = cli("align", SAMPLES / "hello.wav", other, *TINY, "--output-file", tmp_path / "a.srt")
    assert status == 0 and "does not match the recording" in err.splitlines()[0]  # a release promised that status
    with pytest.warns(WhisperSpecWarning):
        assert "does not match" in align(SAMPLES / "hello.wav", sample_text("weather.flac")).warnings[0]
        whole_book = sample_text("lighthouse.mp3") * 3 + sample_text("hello.wav")
        assert "does not match" not in align(SAMPLES / "hello.wav", whole_book).warnings[0]


@pytest.mark.parametrize(
    "script",
    [
        "Here is the whole idea: Welcome back. Today we are talking about bread.",
        "Welcome back.\nFirstly: today we are talking about bread.\nSecondly: how long have you been baking?",
    ],
)
def test_an_unspoken_opening_in_prose_stays_text(cli, tmp_path, script):
    (tmp_path / "a.txt").write_text(script)
    flags = ("--clip-timestamps", "0,6", "--beam-size", 2, "--output-file", tmp_path / "a.json")
    status, _, err = cli(
        "align", SAMPLES / "interview.mp3", tmp_path / "a.txt", *flags, "--model", "tiny", "--padding", "table"
    )
    assert status == 0 and Transcript.load(tmp_path / "a.json").text.split() == script.split()
    assert "--draft-text" not in err  # the user gave none
