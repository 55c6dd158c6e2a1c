import json
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.jobs import PROGRAM, copy_clips, interrupt_after, outputs, write_talk
from whisper_spec.archive.stored import FileJournal

ALL = ("--model", "tiny", "--padding", "table", "-f", "all")
JOINED = (*ALL, "--padding", "full")  # windows are joined where each would cost a whole 30 s


@pytest.mark.parametrize(
    ("channels", "flags"), [(1, ["--condition-on-previous-text", "--pause", 3]), (2, ["--split-channels"])]
)
@pytest.mark.slow
def test_a_recording_is_taken_up_at_its_last_finished_window(cli, tmp_path, monkeypatch, channels, flags):
    """The third clip is German, so the language that the first window fixed must come back too."""
    talk = write_talk(tmp_path / "talk.wav", 3, channels)
    flags = [*flags, "--no-fallback", *ALL]
    assert cli("transcribe", talk, "-o", tmp_path / "whole", *flags)[0] == 0
    interrupt_after(monkeypatch, FileJournal, "add", 2 * channels)
    assert cli("transcribe", talk, "-o", tmp_path / "out", *flags)[0] == 130
    (journal,) = (tmp_path / "out").rglob("*.jsonl")
    journal.write_bytes(journal.read_bytes() + b'\n{"window": "torn')
    assert cli("transcribe", talk, "-o", tmp_path / "out", *flags)[0] == 0

    assert outputs(tmp_path / "out") == outputs(tmp_path / "whole")
    resumed, whole = (json.loads((tmp_path / name / "talk.wav.json").read_bytes()) for name in ("out", "whole"))
    assert 0 < resumed["stats"]["windows"] <= whole["stats"]["windows"] - 2 * channels
    assert not journal.exists()


@pytest.mark.slow
def test_a_recording_of_joined_windows_is_taken_up_and_keeps_its_times(cli, tmp_path, monkeypatch):
    talk = write_talk(tmp_path / "talk.wav", 6)
    flags = ["--word-timestamps", "--no-fallback", "--batch-size", 1, *JOINED]
    assert cli("transcribe", talk, "-o", tmp_path / "whole", *flags)[0] == 0
    interrupt_after(monkeypatch, FileJournal, "add", 1)
    assert cli("transcribe", talk, "-o", tmp_path / "out", *flags)[0] == 130
    assert cli("transcribe", talk, "-o", tmp_path / "out", *flags)[0] == 0

    assert outputs(tmp_path / "out") == outputs(tmp_path / "whole")
    resumed, whole = (json.loads((tmp_path / name / "talk.wav.json").read_bytes()) for name in ("out", "whole"))
    assert 0 < resumed["stats"]["windows"] < whole["stats"]["windows"] < 6


@pytest.mark.slow
def test_windows_left_unjoined_by_an_earlier_release_lose_and_double_no_text(cli, tmp_path, monkeypatch):
    talk = write_talk(tmp_path / "talk.wav", 2)
    flags = ["--no-fallback", *JOINED]
    assert cli("transcribe", talk, "-o", tmp_path / "whole", *flags)[0] == 0
    with monkeypatch.context() as earlier:
        earlier.setattr("whisper_spec.pipeline.source.join", lambda *_: None)
        interrupt_after(earlier, FileJournal, "add", 1)
        assert cli("transcribe", talk, "-o", tmp_path / "out", *flags)[0] == 130
    assert cli("transcribe", talk, "-o", tmp_path / "out", *flags)[0] == 0

    assert outputs(tmp_path / "out") == outputs(tmp_path / "whole")
    assert json.loads((tmp_path / "out/talk.wav.json").read_bytes())["stats"]["windows"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(("first", "second"), [([], ["--no-timestamps"]), (["--prune", "off"], ["--prune", "on"])])
def test_windows_made_with_other_settings_are_not_taken_up(cli, tmp_path, monkeypatch, first, second):
    arguments = ["transcribe", write_talk(tmp_path / "talk.wav", 2), "-o", tmp_path, "--model", "tiny", "-f", "json"]
    arguments += ["--pause", 3, "--padding", "table", "--no-fallback"]
    interrupt_after(monkeypatch, FileJournal, "add", 1)
    assert (cli(*arguments, *first)[0], cli(*arguments, *second)[0]) == (130, 0)
    assert json.loads((tmp_path / "talk.wav.json").read_bytes())["stats"]["windows"] == 2


@pytest.mark.parametrize("n_files", [1, 3, 6])
@pytest.mark.slow
def test_outputs_that_were_half_replaced_are_still_known_as_ours(cli, tmp_path, monkeypatch, n_files):
    arguments = ["transcribe", copy_clips(tmp_path / "in", ["a.wav"]), "-o", tmp_path / "out", *ALL]
    assert cli(*arguments)[0] == 0
    expected = outputs(tmp_path / "out")
    interrupt_after(monkeypatch, Path, "replace", n_files)
    assert (cli(*arguments, "--clip-timestamps", "2")[0], cli(*arguments)[0]) == (130, 0)
    assert outputs(tmp_path / "out") == expected


def has_a_finished_window(folder):
    return any(b"\n" in path.read_bytes() for path in folder.glob(".*/*/*.jsonl"))


@pytest.mark.slow
def test_runs_that_are_killed_or_overlap_end_as_one_unbroken_run_does(cli, tmp_path):
    archive = copy_clips(tmp_path / "in", ["a.wav", "x/b.wav", "z/d.wav", "z/e.wav"])
    write_talk(archive / "y/talk.wav", 10)
    flags = [*ALL, "--no-fallback", "--threads", "1", "--batch-size", "1"]
    assert cli("transcribe", archive, "-o", tmp_path / "whole", *flags)[0] == 0

    def start():
        command = [*PROGRAM, "transcribe", archive, "-o", tmp_path / "out", *flags]
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)

    with start() as killed:
        assert "a.wav" in killed.stderr.readline()
        assert "b.wav" in killed.stderr.readline()
        while killed.poll() is None and not has_a_finished_window(tmp_path / "out"):
            time.sleep(0.01)
        killed.kill()
    n_done = sum(len(json.loads(path.read_bytes())["outputs"]) == 5 for path in (tmp_path / "out").glob(".*/*/*.json"))
    with start() as first, start() as second:
        totals = [run.communicate()[1].splitlines()[-1].split() for run in (first, second)]
    assert (first.returncode, second.returncode) == (0, 0)
    assert 0 < n_done == 5 - sum(int(total[0]) for total in totals) < 5  # none was written twice
    assert outputs(tmp_path / "out") == outputs(tmp_path / "whole")
