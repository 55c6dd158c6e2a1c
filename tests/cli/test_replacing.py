"""No command loses a file that it did not write, or opens one to more readers."""

import json
import os
import shutil
import stat
from pathlib import Path

import pytest

from tests.support.speech import ROOT, SAMPLES
from whisper_spec import Transcript, WhisperSpecWarning
from whisper_spec.compat.whisper.utils import get_writer

HELLO = SAMPLES / "hello.wav"
STORED = ROOT / "tests/stored/transcript-1.json"
TINY = ("--model", "tiny", "--padding", "table", "--draft", "none")
COMMANDS = {
    "transcribe": (("transcribe", HELLO, *TINY, "--output-file", "x.json"), "x.json"),
    "job": (("transcribe", HELLO, *TINY, "-o", ".", "--overwrite"), "hello.wav.txt"),
    "convert": (("convert", STORED, "--output-file", "x.srt"), "x.srt"),
    "align": (("align", HELLO, "script.txt", *TINY, "-o", "."), "hello.wav.txt"),
    **{f"eval {kind}": (("eval", "set.jsonl", *TINY, f"--{kind}", "x"), "x") for kind in ("json", "html", "trace")},
}


@pytest.fixture(autouse=True)
def in_a_folder_with_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = Transcript.load(STORED).text
    Path("script.txt").write_text(text)
    Path("set.jsonl").write_text(json.dumps({"audio": str(HELLO), "text": text}))


def mode_of(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.slow
@pytest.mark.parametrize(("command", "name"), COMMANDS.values(), ids=COMMANDS)
def test_a_private_file_that_was_corrected_is_kept_and_stays_private(cli, command, name):
    Path(name).write_text("corrected")
    Path(name).chmod(0o600)
    status, _, err = cli(*command)
    assert status == 0 and f"kept as {name}.bak" in err
    assert Path(f"{name}.bak").read_text() == "corrected" != Path(name).read_text()
    assert mode_of(name) == mode_of(f"{name}.bak") == 0o600


def test_a_job_keeps_no_copy_of_its_own_unedited_output_but_keeps_its_mode(cli):
    job = ("transcribe", HELLO, *TINY, "-o", "out")
    assert cli(*job)[0] == 0
    output = Path("out/hello.wav.txt")
    before = output.read_text()
    output.chmod(0o640)
    assert cli(*job, "--time-marks", "--overwrite")[0] == 0
    assert output.read_text() != before and mode_of(output) == 0o640
    assert not list(Path("out").glob("*.bak"))


def test_saving_keeps_the_mode_and_a_new_file_gets_the_usual_one():
    shutil.copy(STORED, "talk.json")
    Path("talk.json").chmod(0o600)
    for name in ("talk.json", "new.json"):
        Transcript.load(STORED).save(name)
    assert (mode_of("talk.json"), mode_of("new.json")) == (0o600, mode_of("script.txt"))


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away")
def test_a_file_that_root_rewrites_is_still_its_owners(cli):
    Path("x.srt").write_text("corrected")
    os.chown("x.srt", 1234, 5678)
    assert cli("convert", STORED, "--output-file", "x.srt")[0] == 0
    assert {(path.stat().st_uid, path.stat().st_gid) for path in Path().glob("x.srt*")} == {(1234, 5678)}


def test_the_writers_of_a_program_that_we_run_keep_an_edited_file():
    Path("a.txt").write_text("corrected")
    with pytest.warns(WhisperSpecWarning, match="kept as"):
        get_writer("txt", ".")({"segments": [{"start": 0, "end": 1, "text": " New."}]}, "a.wav")
    assert (Path("a.txt").read_text(), Path("a.txt.bak").read_text()) == ("New.\n", "corrected")
