"""`eval --transcripts`, references that are subtitles, and the scoring of speakers. No model runs."""

import json
import random
from dataclasses import replace
from pathlib import Path

import pytest
import simpleder

import whisper_spec
from tests.support.transcripts import segment_of, spoken, transcript_with
from whisper_spec import WhisperSpecError
from whisper_spec.evaluation.dataset import load_items
from whisper_spec.evaluation.speaker_scoring import score_speakers
from whisper_spec.transcript.segments import Turn

REFERENCE = "what colour is it here is my answer twenty five"
TALK = transcript_with(
    replace(segment_of(spoken("What color is it?")), speaker="Ada"),
    replace(segment_of(spoken("Here is my reply: 25.", start=3)), speaker="Ben"),
)
CPP = {
    "result": {"language": "en"},
    "transcription": [{"offsets": {"from": 0, "to": 4500}, "text": TALK.text}],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("whisper_spec.checkpoints.checkpoint.Checkpoint.__init__", None)  # no model may load
    (tmp_path / "out").mkdir()
    return tmp_path


def scored(*rows, transcripts="out", header="audio,text,language", **options):
    Path("m.csv").write_text("\n".join([header, *rows]))
    return whisper_spec.evaluate("m.csv", transcripts=transcripts, **options)


@pytest.mark.parametrize("name", ["a.wav.json", "a.json", "A.SRT", "sub/a.vtt", "a.wav.txt", "a.tsv"])
def test_every_format_scores_its_words_and_not_its_times_or_labels(name):
    TALK.save(f"out/{name}")
    plain = scored(f"a.wav,{REFERENCE},en")["plain"]
    assert (plain["substitutions"], plain["deletions"], plain["insertions"]) == (1, 0, 0)


@pytest.mark.parametrize(
    "stored", [CPP, {"text": TALK.text}, {"segments": [{"start": 0, "end": 4, "text": TALK.text}]}]
)
def test_other_tools_json_is_read(folder, stored):
    (folder / "out/a.json").write_text(json.dumps(stored))
    assert scored(f"a.wav,{REFERENCE},en")["plain"]["wer"] == 1 / 9


@pytest.mark.parametrize(
    "head", ["Speaker {0}  0:0{0}\n", "Speaker {0} (00:0{0}):\n", "00:00:0{0} ", "[SPEAKER_0{0}]: "]
)
def test_other_tools_plain_text_is_read(folder, head):
    lines = [head.format(number) + segment.text.strip() for number, segment in enumerate(TALK.segments, 1)]
    (folder / "out/a.txt").write_text("\n\n".join(lines))
    assert scored(f"a.wav,{REFERENCE},en")["plain"]["wer"] == 1 / 9


def test_a_word_with_no_length_does_not_repeat_a_highlighted_cue():
    first, second, third = spoken("so it is", pace=0.5)
    words = [replace(first, end=0.2), replace(second, end=0.5), third]
    transcript_with(segment_of(words)).save("out/a.vtt", highlight_words=True)
    assert scored("a.wav,so it is,en")["plain"]["wer"] == 0


def test_a_missing_or_damaged_transcript_counts_as_deleted(folder, cli):
    TALK.save("out/a.json")
    (folder / "out/c.json").write_text('{"segments": [')
    report = scored(*(f"{name}.wav,{REFERENCE},en" for name in "abc"))
    assert [failure["file"] for failure in report["failures"]] == ["b.wav", "c.wav"]
    assert report["plain"]["deletions"] == 18
    assert cli("eval", "m.csv", "--transcripts", "out")[0] == 1


def test_recordings_of_one_name_never_get_each_others_transcript():
    TALK.save("out/x/a.wav.json")
    TALK.save("out/one/b.txt")
    TALK.save("out/two/b.txt")
    TALK.save("out/x/c.txt")
    report = scored(*(f"{name}.wav,{REFERENCE},en" for name in ("x/a", "y/a", "b", "y/c")))
    assert [failure["file"] for failure in report["failures"]] == ["y/a.wav", "b.wav", "y/c.wav"]


def test_a_reference_is_not_its_own_transcript(folder):
    (folder / "out/a.txt").write_text(REFERENCE)
    with pytest.raises(WhisperSpecError, match="no transcript of its own"):
        whisper_spec.evaluate("out", transcripts="out")
    TALK.save("out/a.json")
    assert whisper_spec.evaluate("out", transcripts="out")["plain"]["wer"] == 1 / 9


def test_two_folders_are_compared_in_pairs_and_in_one_language(folder, cli):
    for name in "ab":
        TALK.save(f"out/{name}.json")
        (folder / f"{name}.txt").write_text(REFERENCE)
    (folder / "theirs").mkdir()
    for name in "ab":
        (folder / f"theirs/{name}.txt").write_text("what color is it here is my answer 25")
    report = scored("a.wav,a.txt", "b.wav,b.txt", header="audio,text", transcripts=["out", "theirs"], html="r.html")
    (other,) = report["other_models"]
    assert other["plain"]["wer"] == 0
    assert other["plain"]["wer_difference_interval"] == pytest.approx([-1 / 9] * 2)
    status, out, _ = cli("eval", "m.csv", "--transcripts", "out", "--transcripts", "theirs")
    assert status == 0 and "-11.11%" in out and "-11.11%" in (folder / "r.html").read_text()


@pytest.mark.parametrize("suffix", ["json", "srt", "vtt"])
def test_speakers_and_parts_are_scored_where_there_are_times(folder, suffix):
    TALK.save(f"out/a.{suffix}")
    (folder / "a.rttm").write_text(TALK.render("rttm"))
    report = scored(
        "a.wav,what color is it,0,2,a.rttm", "a.wav,here is my reply 25,2,,a.rttm", header="audio,text,start,end,rttm"
    )
    assert report["plain"]["wer"] == 0 and report["speakers"]["word_accuracy"] == 1


@pytest.mark.parametrize("option", [{"model": "tiny"}, {"draft": None}, {"beam_size": 5}, {"repeats": 2}])
def test_a_models_options_are_refused(option):
    with pytest.raises(WhisperSpecError, match="no model runs"):
        scored("a.wav,a,en", **option)


@pytest.mark.parametrize("name", ["a.srt", "a.wav.VTT", "a.txt"])
def test_a_reference_may_be_subtitles_beside_the_audio_named_in_a_manifest_or_in_it(folder, name):
    subtitles = TALK.render("vtt" if "VTT" in name else "srt")
    (folder / "out/a.wav").touch()
    (folder / "out" / name).write_text(subtitles)
    rows = [{"audio": "a.wav", "text": text} for text in (f"out/{name}", subtitles)]
    (folder / "m.json").write_text(json.dumps(rows))
    assert [item.reference for item in load_items(folder / "out") + load_items(folder / "m.json")] == [TALK.text] * 3


def test_a_colon_in_a_reference_is_no_label(folder):
    (folder / "out/a.txt").write_text("Note this: it is late.\nHe said: go.")
    (folder / "out/b.txt").write_text("Secondly: it is late.")
    assert [item.reference.split(":")[0] for item in load_items(folder / "out")] == ["Note this", "Secondly"]


@pytest.mark.parametrize("seed", range(20))
def test_diarization_error_is_simpleders(seed):
    generator = random.Random(seed)

    def turns(names):
        found = []
        for name in names:
            times = sorted(generator.sample(range(200), 8))
            found += [Turn(start / 4, end / 4, name) for start, end in zip(times[::2], times[1::2], strict=True)]
        return found

    reference, found = turns("abc"), turns("wxyz"[: 1 + seed % 4])
    spans = ([(turn.speaker, turn.start, turn.end) for turn in each] for each in (reference, found))
    expected = simpleder.DER(*spans, detailed=True)
    seconds = [expected[name] for name in ("ref_length", "miss", "false_alarm", "confusion")]
    assert score_speakers(reference, found, [])[:4] == pytest.approx(seconds)
