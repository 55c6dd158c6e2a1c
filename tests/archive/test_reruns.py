import json
import os
import shutil

import numpy as np
import pytest
import soundfile

from tests.support.jobs import copy_clips, interrupt_after, output_files, outputs
from tests.support.speech import ROOT, SAMPLES
from whisper_spec.archive.stored import FileJournal
from whisper_spec.cli.main import main

TINY = ("--model", "tiny", "--padding", "table")


@pytest.fixture(scope="module")
def finished_job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    copy_clips(folder / "in", ["a.wav", "x/b.wav"])
    with pytest.raises(SystemExit) as exit_:
        main(["transcribe", str(folder / "in"), "-o", str(folder / "out"), *TINY])
    assert exit_.value.code == 0 and list(outputs(folder / "out")) == ["a.wav.txt", "x/b.wav.txt"]
    return folder


@pytest.fixture
def job(cli, tmp_path, finished_job):
    """Runs a copy of the finished job again. Returns the exit status and the last line."""
    shutil.copytree(finished_job, tmp_path, dirs_exist_ok=True)

    def run(*flags, model=TINY):
        status, _, err = cli("transcribe", tmp_path / "in", "-o", tmp_path / "out", *model, *flags)
        return status, err.splitlines()[-1]

    assert run() == (0, "0 transcribed, 2 already done, 0 failed.")  # this puts the copies' paths and times on record
    return run


def drop_from_records(folder, part, name):
    """As an earlier release would have written them."""
    for path in (folder / "out/.whisper-spec").glob("*/*.json"):
        stored = json.loads(path.read_bytes())
        del stored["outputs"]["txt"][part][name]
        path.write_text(json.dumps(stored))


def test_what_is_done_is_skipped_without_a_model(job, tmp_path, monkeypatch):
    monkeypatch.setattr("whisper_spec.archive.worker.Engine", None)
    written = [path.stat().st_mtime_ns for path in output_files(tmp_path / "out")]
    os.utime(tmp_path / "in/a.wav", (0, 0))
    (tmp_path / "out/x/b.wav.txt").chmod(0o444)
    speed_only = ("--draft", "none", "--batch-size", 2, "--threads", 1, "--max-line-width", 20)
    assert job(*speed_only) == (0, "0 transcribed, 2 already done, 0 failed.")
    monkeypatch.setattr("whisper_spec.archive.record.file_digest", None)  # the new times are on record now
    assert job("--model", "openai/whisper-tiny")[1].startswith("0 transcribed")
    assert [path.stat().st_mtime_ns for path in output_files(tmp_path / "out")] == written


@pytest.mark.slow
def test_another_back_end_redoes_the_work_but_a_draft_length_or_auto_does_not(job, tmp_path):
    shutil.rmtree(tmp_path / "in/x")
    for flags in (("--draft-length", 3), ("--backend", "auto")):
        assert job(*flags) == (0, "0 transcribed, 1 already done, 0 failed.")
    status, last = job("--backend", "torch")
    assert status == 0 and "float32 on cpu" in last
    assert job("--backend", "torch") == (0, "0 transcribed, 1 already done, 0 failed.")


@pytest.mark.slow
def test_what_changed_is_redone(job, tmp_path):
    recording = tmp_path / "in/a.wav"
    before, data = recording.stat(), recording.read_bytes()
    recording.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    os.utime(recording, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert job()[1].startswith("1 transcribed, 1 already")
    assert len(outputs(tmp_path / "out")["a.wav.txt"]) < len(outputs(tmp_path / "out")["x/b.wav.txt"])
    (tmp_path / "out/x/b.wav.txt").unlink()
    assert job()[1].startswith("1 transcribed, 1 already")

    shutil.rmtree(tmp_path / "in/x")
    for terms in ("model", "guesses"):
        (tmp_path / "terms.txt").write_text(terms)
        assert "x real time" in job("--glossary", tmp_path / "terms.txt")[1]
    assert job("--glossary", tmp_path / "terms.txt")[1].startswith("0 transcribed")
    assert "x real time" in job("--glossary", tmp_path / "terms.txt", "--overwrite")[1]


@pytest.mark.slow
def test_a_file_that_is_not_as_we_wrote_it_is_kept_unless_told(job, tmp_path):
    edited, foreign = tmp_path / "out/a.wav.txt", tmp_path / "out/c.wav.txt"
    edited.write_text("corrected"), foreign.write_text("notes")
    copy_clips(tmp_path / "in", ["c.wav"])
    assert job()[1].startswith("0 transcribed, 2 already done, 1 failed.")
    status, last = job("--language", "en")
    assert status == 1 and last.startswith("1 transcribed, 0 already done, 2 failed.")
    assert (edited.read_text(), foreign.read_text()) == ("corrected", "notes")

    listing = tmp_path / "out/.whisper-spec/failures.json"
    failures = json.loads(listing.read_bytes())["failures"]
    assert str(listing) in last and [failure["name"] for failure in failures] == ["a.wav", "c.wav"]
    assert all("--overwrite" in failure["error"] for failure in failures)
    assert job("--overwrite") == (0, "3 transcribed, 0 already done, 0 failed.")
    assert edited.read_text() == foreign.read_text() != "notes"
    assert {path.read_text() for path in (tmp_path / "out").rglob("*.bak")} == {"corrected", "notes"}
    assert json.loads(listing.read_bytes())["failures"] == []


@pytest.mark.slow
def test_an_output_that_cannot_be_written_stops_no_other(job, tmp_path):
    copy_clips(tmp_path / "in", ["y/c.wav", "z" * 251 + ".wav", os.fsdecode(b"caf\xe9.wav")])
    (tmp_path / "out/y").write_text("a file where a folder is needed")
    assert job()[1].startswith("1 transcribed, 2 already done, 2 failed.")


@pytest.mark.slow
def test_a_file_that_fails_in_mid_read_or_is_no_file_stops_no_other(job, tmp_path):
    soundfile.write(tmp_path / "in/crowd.wav", np.zeros((1600, 65)), 16_000)
    os.mkfifo(tmp_path / "in/pipe.wav")
    (tmp_path / "in/gone.wav").symlink_to("nowhere")
    (tmp_path / "in/linked").symlink_to(copy_clips(tmp_path / "elsewhere", ["c.wav"]))
    (tmp_path / "in/x/circle").symlink_to("..")
    assert job()[1].startswith("1 transcribed, 2 already done, 2 failed.")
    assert "linked/c.wav.txt" in outputs(tmp_path / "out")


def test_a_folder_that_cannot_be_listed_is_a_failure(job, monkeypatch):
    scandir = os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: scandir(f"{path}/denied" if str(path).endswith("x") else path))
    assert job()[1].startswith("0 transcribed, 1 already done, 1 failed.")


def test_another_recording_of_the_same_name_replaces_nothing(job, cli, tmp_path):
    before, other = outputs(tmp_path / "out"), copy_clips(tmp_path / "other", ["a.wav"], "weather.flac")
    status, _, err = cli("transcribe", other, "-o", tmp_path / "out", *TINY)
    assert (status, outputs(tmp_path / "out")) == (1, before) and "belongs to" in err


def test_job_state_of_format_1_is_still_understood(cli, tmp_path):
    """One input is done. The other has its only window in the journal, with a word that is not in the audio."""
    out = shutil.copytree(ROOT / "tests/stored/job-1", tmp_path / "out")
    status, _, err = cli(
        "transcribe",
        SAMPLES / "hello.wav",
        SAMPLES / "weather.flac",
        "-o",
        out,
        "--model",
        "tiny",
        "--device",
        "cpu",
        "--no-vad",
    )
    assert (status, err.splitlines()[-1]) == (0, "1 transcribed, 1 already done, 0 failed.")
    assert (out / "weather.flac.txt").read_text().startswith("Yesterday")


@pytest.mark.parametrize(
    ("flags", "n_redone"), [([], 0), (["--padding", "auto"], 0), (["--padding", "full"], 1), (["--pause", "2"], 1)]
)
def test_a_job_from_before_padding_and_pause_is_redone_only_if_they_are_changed(job, tmp_path, flags, n_redone):
    shutil.rmtree(tmp_path / "in/x")
    drop_from_records(tmp_path, "settings", "padding")
    drop_from_records(tmp_path, "settings", "pause")
    status, _ = job(*flags, model=("--model", "tiny"))
    records = [json.loads(path.read_bytes()) for path in (tmp_path / "out/.whisper-spec").glob("*/*.json")]
    assert status == 0
    assert sum("padding" in record["outputs"]["txt"]["settings"] for record in records) == n_redone


@pytest.mark.parametrize("prune", ["auto", "on", "off"])
def test_a_job_from_before_pruning_stays_done(job, tmp_path, prune):
    drop_from_records(tmp_path, "settings", "prune")
    drop_from_records(tmp_path, "ran_as", "prune")
    assert job("--prune", prune) == (0, "0 transcribed, 2 already done, 0 failed.")


@pytest.mark.slow
def test_only_what_was_pruned_is_redone_for_a_change_of_pruning(job):
    assert job("--prune", "on") == job("--prune", "off") == (0, "0 transcribed, 2 already done, 0 failed.")
    assert job("--prune", "on", "--overwrite") == (0, "2 transcribed, 0 already done, 0 failed.")
    assert job("--prune", "off") == (0, "2 transcribed, 0 already done, 0 failed.")
    assert job("--prune", "on") == job() == (0, "0 transcribed, 2 already done, 0 failed.")


def test_a_job_from_when_the_hallucination_flag_had_no_effect_stays_done(job, tmp_path):
    drop_from_records(tmp_path, "settings", "hallucination_silence_threshold")
    assert job("--hallucination-silence-threshold", "2")[1].startswith("0 transcribed")


def test_a_new_script_is_written_again_but_not_for_a_job_from_before_scripts(job, tmp_path):
    shutil.rmtree(tmp_path / "in/x")
    brief = ("--no-fallback", "--max-new-tokens", 8)  # the recording is English, and its text is not looked at
    job("--language", "zh-CN", *brief)
    assert "x real time" in job("--language", "zh-TW", *brief)[1]
    drop_from_records(tmp_path, "settings", "script")
    assert job("--language", "zh-TW", *brief)[1].startswith("0 transcribed")


def test_job_state_from_a_later_release_is_left_alone(job, tmp_path):
    for path in (tmp_path / "out/.whisper-spec").glob("*/*.json"):
        path.write_text(json.dumps({"format_version": 2}))
    assert job("--overwrite")[1].startswith("0 transcribed, 0 already done, 2 failed.")


def test_a_truncated_recording_is_listed_at_the_end_of_every_run_until_it_is_mended(job, cli, tmp_path):
    whole = (SAMPLES / "weather.flac").read_bytes()

    def ending(contents):
        path = tmp_path / "in/cut.flac"
        if not path.exists() or path.read_bytes() != contents:
            path.write_bytes(contents)
        status, _, err = cli("transcribe", tmp_path / "in", "-o", tmp_path / "out", *TINY)
        assert status == 0
        return err.partition("need a look:")[2].strip().splitlines()

    first, second = (ending(whole[: len(whole) // 2]) for _ in range(2))
    assert first[:-1] == second[:-1] != [] and all("cut.flac: " in line for line in first[:-1])
    assert second[-1] == "0 transcribed, 3 already done, 0 failed."
    assert ending(whole) == []


def test_a_recording_resumed_after_its_last_window_is_not_called_silent(cli, tmp_path, monkeypatch):
    job = ("transcribe", SAMPLES / "hello.wav", "-o", tmp_path, *TINY)
    interrupt_after(monkeypatch, FileJournal, "add", 1)
    assert cli(*job)[0] == 130
    status, _, err = cli(*job)
    assert status == 0 and (tmp_path / "hello.wav.txt").read_text() and "no speech" not in err


@pytest.mark.slow
def test_windows_of_one_automatic_model_are_not_resumed_by_another(cli, tmp_path, monkeypatch):
    job = ("transcribe", SAMPLES / "hello.wav", "-o", tmp_path, "-f", "json", "--padding", "table")
    interrupt_after(monkeypatch, FileJournal, "add", 1)
    for model, status in (("base", 130), ("tiny", 0)):
        monkeypatch.setattr("whisper_spec.drafts.model_pair.automatic_model", lambda *_, model=model: model)
        assert cli(*job)[0] == status
    assert json.loads((tmp_path / "hello.wav.json").read_bytes())["stats"]["windows"] == 1
