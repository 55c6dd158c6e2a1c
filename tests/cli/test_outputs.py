import shutil
from pathlib import Path

import pytest

from tests.support.jobs import outputs
from tests.support.speech import SAMPLES

HELLO = SAMPLES / "hello.wav"
STORED = Path(__file__).parents[1] / "stored" / "transcript-1.json"
COMMANDS = [("transcribe", HELLO, "--model", "tiny", "--padding", "table"), ("convert", STORED)]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_format_that_is_named_is_written(cli, command):
    status, _, err = cli(*command, "-o", "out", "-f", "srt", "-f", "VTT", "-f", "srt")
    assert status == 0 and "warning" not in err
    assert [Path(name).suffix for name in outputs(Path("out"))] == [".srt", ".vtt"]


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("name", "flags", "chosen"), [("x/ep.SRT", [], "srt"), ("ep.txt", [], "txt"), ("ep", ["-f", "vtt"], "vtt")]
)
def test_an_output_file_holds_what_standard_output_would(cli, command, name, flags, chosen):
    assert cli(*command, "--output-file", name, *flags)[:2] == (0, "")
    assert outputs(Path()) == {name: cli(*command, "-f", chosen)[1].encode()}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_folder_named_like_a_file_is_made_with_a_warning(cli, command):
    status, _, err = cli(*command, "-o", "ep.srt")
    assert status == 0 and len(outputs(Path("ep.srt"))) == 1
    assert err.startswith("warning:") and "--output-file" in err


@pytest.mark.parametrize("command", ["transcribe", "convert"])
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-f", "srt", "-f", "vtt"], "several formats"),
        (["--output-file", "ep.srt", "-o", "out"], "not both"),
        (["--output-file", "ep.srt", "-f", "all"], "one input in one format"),
        (["--output-file", "ep.srt", "other.json"], "one input in one format"),
        (["--output-file", "ep.srt", "-f", "vtt"], "Change one"),
        (["--output-file", "ep.doc"], "Give --output-format"),
        (["--output-file", ".", "-f", "srt"], "is a folder"),
        (["--output-file", "-", "-f", "srt"], "standard output"),
        (["--output-file", "./talk.json"], "would be overwritten"),
    ],
)
def test_outputs_that_cannot_be_are_refused_before_any_work(cli, command, flags, cause):
    shutil.copy(STORED, "talk.json")
    status, out, err = cli(command, "talk.json", *flags)
    assert (status, out, len(err.splitlines())) == (2, "", 1) and cause in err
    assert list(Path().iterdir()) == [Path("talk.json")]


def test_a_failed_input_leaves_the_earlier_output_file(cli):
    Path("ep.srt").write_text("earlier")
    assert cli("transcribe", "absent.wav", "--output-file", "ep.srt")[0] == 1
    assert Path("ep.srt").read_text() == "earlier"


def test_a_name_that_promises_another_format_gets_a_warning(cli):
    stored = SAMPLES.parent / "tests" / "stored" / "transcript-1.json"
    status, _, err = cli("convert", stored, "--output-file", "x.docx", "-f", "txt")
    assert status == 0 and "expects .docx" in err and "Name it x.txt" in err
    assert cli("convert", stored, "--output-file", "notes-2026.12", "-f", "txt") == (0, "", "")
