import hashlib
import json
import shutil

import numpy as np
import pytest
import soundfile

from tests.support.jobs import copy_clips, interrupt_after, outputs
from tests.support.speech import RATE, SAMPLES, sample, silence
from whisper_spec.archive.stored import FileJournal

pytestmark = pytest.mark.slow
TINY = ("--model", "tiny", "--padding", "table")


def test_a_resumed_recording_has_the_speakers_of_an_unbroken_one(cli, tmp_path, monkeypatch, voice_model):
    talk = sample("interview.mp3")
    soundfile.write(tmp_path / "talk.wav", np.concatenate([talk, silence(4), talk[6 * RATE :]]), RATE)
    job = ["transcribe", tmp_path / "talk.wav", *TINY, "--diarize", "--speaker-model", voice_model]
    job += ["-f", "json", "-f", "rttm", "-f", "html", "--batch-size", 1]
    assert cli(*job, "-o", tmp_path / "whole")[0] == 0
    interrupt_after(monkeypatch, FileJournal, "add", 1)
    assert cli(*job, "-o", tmp_path / "out")[0] == 130
    assert cli(*job, "-o", tmp_path / "out")[0] == 0

    assert outputs(tmp_path / "out") == outputs(tmp_path / "whole")
    resumed = json.loads((tmp_path / "out/talk.wav.json").read_bytes())
    assert resumed["stats"]["windows"] == 1
    assert {segment["speaker"] for segment in resumed["segments"]} == {"Speaker 1", "Speaker 2"}


def test_one_recordings_turns_are_not_given_to_a_second(tiny):
    first, second = tiny.transcribe_many(
        [SAMPLES / "yes.wav", SAMPLES / "hello.wav"], speaker_turns=SAMPLES / "interview.rttm", padding="table"
    )
    assert first.segments[0].speaker and "turns of one recording" in str(second)


def test_other_turns_or_names_redo_the_work_and_a_recording_without_turns_fails_alone(cli, tmp_path):
    copy_clips(tmp_path / "in", ["interview.mp3"], "interview.mp3")
    copy_clips(tmp_path / "in", ["hello.wav", "unlisted.wav"])
    turns = shutil.copy(SAMPLES / "interview.rttm", tmp_path / "turns.rttm")
    turns.write_text(turns.read_text() + "SPEAKER hello 1 0 6 <NA> <NA> Reader <NA> <NA>\n")

    def job(*flags):
        _, _, err = cli("transcribe", tmp_path / "in", "-o", tmp_path / "out", *TINY, *flags)
        return err.splitlines()[-1].split(".")[0]

    assert job("--speaker-turns", turns) == "2 transcribed, 0 already done, 1 failed"
    assert job("--speaker-turns", turns) == "0 transcribed, 2 already done, 1 failed"
    turns.write_text(turns.read_text().replace("Reader", "Poet"))
    assert job("--speaker-turns", turns) == "1 transcribed, 1 already done, 1 failed"
    assert (tmp_path / "out/hello.wav.txt").read_text().startswith("Poet: ")
    assert job("--speaker-turns", turns, "--speaker-names", "First") == "2 transcribed, 0 already done, 1 failed"
    assert (tmp_path / "out/hello.wav.txt").read_text().startswith("First: ")


@pytest.mark.parametrize("is_from_earlier_release", [False, True])
def test_adding_a_recording_to_a_shared_rttm_transcribes_only_that_one(cli, tmp_path, is_from_earlier_release):
    turns = tmp_path / "turns.rttm"

    def job(*names):
        copy_clips(tmp_path / "in", [f"{name}.wav" for name in names])
        turns.write_text("".join(f"SPEAKER {name} 1 0 6 <NA> <NA> Reader <NA> <NA>\n" for name in names))
        flags = ("-o", tmp_path / "out", *TINY, "--speaker-turns", turns)
        return cli("transcribe", tmp_path / "in", *flags)[2].splitlines()[-1]

    assert job("a", "b") == "2 transcribed, 0 already done, 0 failed."
    if is_from_earlier_release:
        for path in (tmp_path / "out/.whisper-spec").glob("*/*.json"):
            stored = json.loads(path.read_bytes())
            stored["outputs"]["txt"]["settings"]["speaker_turns"] = hashlib.sha256(turns.read_bytes()).hexdigest()
            path.write_text(json.dumps(stored))
        flags = ("-o", tmp_path / "out", *TINY, "--speaker-turns", turns)
        assert "0 transcribed, 2 already done" in cli("transcribe", tmp_path / "in", *flags)[2]
    assert job("c", "b", "a") == "1 transcribed, 2 already done, 0 failed."
