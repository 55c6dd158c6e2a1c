"""Speakers from turns, their names, and corrections to them. No model runs."""

import json
import random
from dataclasses import replace

import pytest

from tests.support.speech import ROOT
from tests.support.transcripts import segment_of, spoken, transcript_of, transcript_with
from whisper_spec import Transcript, WhisperSpecError, WhisperSpecWarning
from whisper_spec.transcript.rttm import TurnsFile
from whisper_spec.transcript.segments import Turn
from whisper_spec.transcript.speakers import speakers_of, with_speakers

TEXT = "How are you today? Very well thank you."
TURNS = [Turn(0.0, 1.2, "A"), Turn(1.2, 2.4, "B")]


def rttm_line(start, duration, name, recording="talk"):
    return f"SPEAKER {recording} 1 {start} {duration} <NA> <NA> {name} <NA> <NA>\n"


def labelled():
    transcript = transcript_of(spoken(TEXT))
    return transcript.with_segments(with_speakers(transcript.segments, TURNS), TURNS)


def edited(tmp_path, edit):
    stored = labelled().to_dict()
    edit(stored["segments"])
    (tmp_path / "talk.json").write_text(json.dumps(stored))
    return Transcript.load(tmp_path / "talk.json")


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        (TURNS, "AAAABBBB"),
        ([Turn(0, 0.3, "A"), Turn(0.3, 0.6, "B"), Turn(0.6, 2.4, "A")], "AAAAAAAA"),  # a stray word
        ([Turn(0, 1.45, "A"), Turn(1.45, 2.4, "B")], "AAAABBBB"),  # a late edge moves to the sentence's end
        ([Turn(0, 2.4, "A"), Turn(0.5, 1.0, "B")], "AAAAAAAA"),  # a murmur under the talker
        ([Turn(0, 0.5, "A"), Turn(2.0, 2.4, "B")], "AAAABBBB"),  # words in nobody's turn
    ],
)
def test_a_change_of_speaker_needs_evidence(turns, expected):
    assert "".join(speakers_of(spoken(TEXT), turns)) == expected


def test_a_long_turn_is_followed_even_in_mid_sentence():
    words = spoken("and then we went down to no you did not go there")
    assert "".join(speakers_of(words, [Turn(0, 1.8, "A"), Turn(1.8, 3.6, "B")])) == "AAAAAABBBBBB"


def test_any_turns_give_each_word_a_speaker_and_survive_saving(tmp_path):
    generator = random.Random(0)
    transcript = transcript_with(*(segment_of(spoken(TEXT, start=3.0 * index)) for index in range(4)))
    for _ in range(50):
        starts = [generator.randrange(96) / 8 for _ in range(generator.randint(1, 9))]
        turns = [Turn(start, start + generator.choice([0.0, 0.25, 3.0]), generator.choice("ABC")) for start in starts]
        result = transcript.with_segments(with_speakers(transcript.segments, turns), turns)
        assert result.text == transcript.text
        assert all(word.speaker == segment.speaker != "" for segment in result.segments for word in segment.words)
        result.save(tmp_path / "talk.json")
        assert Transcript.load(tmp_path / "talk.json") == result


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [
        ("txt", "Guest: Very"),
        ("md", "**Guest:** Very"),
        ("srt", "Guest: Very"),
        ("vtt", "<v Guest>Very"),
        ("tsv", "Guest: Very"),
        ("json", '"speaker": "Guest"'),
        ("rttm", "1.200 1.200 <NA> <NA> Guest"),
        ("html", ">Guest</b>"),
    ],
)
def test_names_reach_every_format(suffix, expected):
    text = labelled().render(suffix, speaker_names=["Host", "Guest"])
    assert expected in text and '"B"' not in text


def test_a_name_may_be_left_out_or_swapped_and_a_spare_one_is_told():
    assert labelled().render("txt", speaker_names=",Guest") == "A: How are you today?\nGuest: Very well thank you.\n"
    assert labelled().render("txt", speaker_names="B, A").startswith("B: How")
    with pytest.warns(WhisperSpecWarning, match="2 speakers.*Third"):
        labelled().render("txt", speaker_names="Host,Guest,Third")


def test_an_offset_moves_the_turns():
    assert labelled().render("rttm", offset=10).splitlines()[1].split()[3:5] == ["11.200", "1.200"]


def test_rttm_needs_speakers():
    with pytest.raises(WhisperSpecError, match="--diarize"):
        transcript_of(spoken(TEXT)).render("rttm")


def test_an_edited_words_speaker_divides_its_segment(tmp_path):
    transcript = edited(tmp_path, lambda segments: segments[1]["words"][0].update(speaker="A"))
    assert transcript.render("txt") == "A: How are you today?\nA: Very\nB: well thank you.\n"
    assert transcript.speaker_turns == [Turn(0.0, 1.5, "A"), Turn(1.5, 2.4, "B")]


def test_an_edited_segments_speaker_takes_its_words_along(tmp_path):
    transcript = edited(tmp_path, lambda segments: segments[1].update(speaker="C"))
    assert {word.speaker for word in transcript.segments[1].words} == {"C"}
    assert "C <NA>" in transcript.render("rttm")


def test_a_segment_follows_its_words_if_all_were_edited(tmp_path):
    transcript = edited(tmp_path, lambda segments: [word.update(speaker="A") for word in segments[1]["words"]])
    assert [segment.speaker for segment in transcript.segments] == ["A", "A"]


def test_a_speaker_edited_without_word_times_reaches_the_turns(tmp_path):
    def edit(segments):
        for segment, speaker in zip(segments, ("A ", "C"), strict=True):
            segment.update(words=[], speaker=speaker)

    assert edited(tmp_path, edit).speaker_turns == [Turn(0.0, 1.2, "A"), Turn(1.2, 2.4, "C")]


def test_corrected_text_keeps_its_speaker(tmp_path):
    transcript = edited(tmp_path, lambda segments: segments[1].update(text=" Oh, very well thanks."))
    assert [word.speaker for word in transcript.segments[1].words] == ["B"] * 4


def test_a_file_has_a_segment_to_a_line_and_a_pipe_one_line(tmp_path):
    labelled().save(tmp_path / "talk.json")
    lines = (tmp_path / "talk.json").read_text().splitlines()
    segments = [json.loads(line.rstrip(",")) for line in lines if line.lstrip().startswith('{"id"')]
    (one_line,) = labelled().render("json").splitlines()
    assert segments == json.loads(one_line)["segments"] and json.loads("".join(lines)) == json.loads(one_line)


def test_a_stored_transcript_with_speakers_opens_whole():
    path = ROOT / "tests/stored/transcript-1-speakers.json"
    stored, loaded = json.loads(path.read_bytes()), Transcript.load(path).to_dict()
    assert all(loaded[key] == stored[key] for key in ("segments", "speaker_turns", "text"))


def test_a_transcript_that_the_editor_saved_opens_with_its_corrections(cli):
    status, out, err = cli("convert", ROOT / "tests/stored/edited-transcript-1.json", "-f", "json")
    _, second, third, *_ = json.loads(out)["segments"]
    assert (status, err) == (0, "") and second["speaker"] == third["speaker"] == "Ada"
    assert "".join(word["word"] for word in second["words"]) == " About twelve long years. I started at home."


@pytest.mark.parametrize(
    "text",
    [
        rttm_line(0, 1.2, "A") + rttm_line(1.2, 1.2, "B"),
        "\ufeff;; turns\r\n\r\nSPKR-INFO talk 1\r\nspeaker\ttalk\t1\t0\t1,2\t<NA>\t<NA>\tA\r\n"
        + rttm_line(1.2, 1.2, "B"),
        "\ufeff" + rttm_line(0, 1.2, "A") + "\ufeff" + rttm_line(1.2, 1.2, "B"),
        rttm_line(0, 1.2, "A", "my talk 2") + rttm_line(1.2, 1.2, "B", "my talk 2"),
        "SPEAKER talk 1 0 1.2 <NA> <NA> A 0.9 <NA>\nSPEAKER talk 1 1.2 1.2 <NA> <NA> B <NA>\n",
        rttm_line(5, 1, "C", "other") + rttm_line(0, 1.2, "A") + rttm_line(1.2, 1.2, "B"),
    ],
)
def test_an_rttm_is_read_as_people_save_it(tmp_path, text):
    (tmp_path / "turns.rttm").write_text(text, encoding="utf-8", newline="")
    assert TurnsFile(tmp_path / "turns.rttm").turns_for("talk.mp3") == TURNS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("start,end,speaker\n0,1,A\n", "no SPEAKER lines"),
        (rttm_line(0, 1, "A") + rttm_line("soon", 1, "B"), "line 2"),
        (rttm_line(1, -1, "A"), "line 1"),
        ("SPEAKER talk 1 0 1 <NA> <NA> Jane Doe <NA>\n", "line 1"),
        (rttm_line(0, 1, "A").strip() + rttm_line(1, 1, "B"), "line 1"),
        (rttm_line(0, 1, "A <NA>"), "line 1"),
        (rttm_line("nan", 1, "A"), "line 1"),
        ("SPEAKER\n", "line 1"),
        (rttm_line(0, 1, "A", "one") + rttm_line(0, 1, "A", "two"), "none of talk"),
    ],
)
def test_a_wrong_rttm_is_one_line(cli, tmp_path, text, cause):
    transcript_of(spoken(TEXT)).save(tmp_path / "talk.json")
    (tmp_path / "turns.rttm").write_text(text)
    status, out, err = cli("convert", tmp_path / "talk.json", "--speaker-turns", tmp_path / "turns.rttm")
    assert (status, out) == (1, "") and cause in err and len(err.splitlines()) == 1


def test_convert_takes_our_own_rttm_back(cli, tmp_path):
    transcript_of(spoken(TEXT)).save(tmp_path / "talk.json")
    replace(labelled(), audio_name="my talk.mp3").save(tmp_path / "turns.rttm", speaker_names="Dr Host")
    assert (tmp_path / "turns.rttm").read_text().startswith(rttm_line("0.000", "1.200", "Dr_Host", "my_talk"))
    status, out, _ = cli("convert", tmp_path / "talk.json", "--speaker-turns", tmp_path / "turns.rttm")
    assert (status, out) == (0, "Dr_Host: How are you today?\nB: Very well thank you.\n")


def test_two_recordings_of_one_name_do_not_share_turns(cli, tmp_path):
    for day in ("monday", "tuesday"):
        (tmp_path / day).mkdir()
        (tmp_path / day / "talk.wav").write_bytes((ROOT / "samples/yes.wav").read_bytes())
    (tmp_path / "turns.rttm").write_text(rttm_line(0, 2, "A") + rttm_line(0, 2, "B", "other"))
    status, _, err = cli("transcribe", tmp_path, "-o", tmp_path / "out", "--speaker-turns", tmp_path / "turns.rttm")
    assert status == 2 and "monday" in err and "tuesday" in err


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        (["--speaker-names", "Host", "--speaker_names=Guest"], "--speaker-names is given 2 times"),
        (["--paragraph-pause", "0.2"], "--paragraph-pause has no effect on txt"),
        (["-f", "srt", "--time-marks"], "--time-marks has no effect on srt"),
        (["--highlight-words"], "--highlight-words has no effect on txt"),
    ],
)
def test_a_flag_that_does_nothing_is_named(cli, tmp_path, flags, warning):
    labelled().save(tmp_path / "talk.json")
    status, _, err = cli("convert", tmp_path / "talk.json", *flags)
    assert status == 0 and warning in err and len(err.splitlines()) == 1


def test_turns_of_another_recording_are_told(cli, tmp_path):
    transcript_of(spoken(TEXT, start=60)).save(tmp_path / "talk.json")
    (tmp_path / "turns.rttm").write_text(rttm_line(0, 2, "A"))
    _, _, err = cli("convert", tmp_path / "talk.json", "--speaker-turns", tmp_path / "turns.rttm")
    assert "8 of 8 words" in err


def test_a_speaker_who_gets_no_words_is_told(cli, tmp_path):
    transcript_of(spoken(TEXT)).save(tmp_path / "talk.json")
    (tmp_path / "turns.rttm").write_text(rttm_line(0, 3, "A") + rttm_line(1, 0.5, "Jane Doe"))
    _, _, err = cli("convert", tmp_path / "talk.json", "--speaker-turns", tmp_path / "turns.rttm")
    assert "No words fall to Jane Doe" in err


def test_subtitles_keep_the_order_of_words_around_a_brief_turn(tmp_path):
    transcript = edited(tmp_path, lambda segments: segments[1]["words"][1].update(speaker="A"))
    lines = [line for line in transcript.render("srt").splitlines() if ": " in line]
    assert lines == ["A: How are you today?", "B: Very", "A: well", "B: thank you."]


def test_convert_reads_whisperx(cli, tmp_path):
    words = [
        {"word": "It", "start": 0.1, "end": 0.3, "score": 0.9, "speaker": "SPEAKER_01"},
        {"word": "costs", "start": 0.3, "end": 0.7, "score": 0.8, "speaker": "SPEAKER_01"},
        {"word": "$5."},
        {"word": "Really?", "start": 1.5, "end": 2.0, "score": 0.7, "speaker": "SPEAKER_00"},
    ]
    segment = {"start": 0.1, "end": 2.0, "text": "It costs $5. Really?", "words": words, "speaker": "SPEAKER_01"}
    (tmp_path / "x.json").write_text(json.dumps({"segments": [segment], "word_segments": words, "language": "en"}))
    assert cli("convert", tmp_path / "x.json", "--speaker-names", "Host,Guest") == (
        0,
        "Host: It costs $5.\nGuest: Really?\n",
        "",
    )
    price = Transcript.load(tmp_path / "x.json").segments[0].words[2]
    assert (price.start, price.end) == (0.7, 1.5)

    (tmp_path / "x.json").write_text(json.dumps({"segments": [segment | {"speaker": "Bob"}]}))
    assert cli("convert", tmp_path / "x.json")[1] == "Bob: It costs $5.\nSPEAKER_00: Really?\n"


def test_convert_reads_openai_whisper(cli, tmp_path):
    from whisper_spec.compat import whisper

    result = whisper.load_model("tiny", device="cpu").transcribe(str(ROOT / "samples/hello.wav"), word_timestamps=True)
    (tmp_path / "hello.json").write_text(json.dumps(result))
    assert Transcript.load(tmp_path / "hello.json").to_dict()["segments"][0]["words"] == result["segments"][0]["words"]
    assert cli("convert", tmp_path / "hello.json", "--paragraphs") == (0, result["text"].strip() + "\n", "")
