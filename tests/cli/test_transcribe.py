import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support.jobs import PROGRAM, output_files, outputs
from tests.support.media import write_media
from tests.support.speech import SAMPLES, sample, sample_text, words

HELLO = SAMPLES / "hello.wav"


def test_text_goes_to_standard_output_and_statistics_to_standard_error(cli):
    status, out, err = cli("transcribe", HELLO, "--model", "base", "--draft", "tiny")
    assert (status, words(out)) == (0, words(sample_text("hello.wav")))
    assert "x real time" in err and "drafted by tiny accepted" in err and len(err.splitlines()) == 1


def test_openai_whispers_spellings_work(cli):
    status, out, _ = cli(
        "transcribe",
        "--model",
        "tiny",
        "--padding",
        "table",
        "--output_format",
        "json",
        "--timestamps",
        "False",
        "--condition_on_previous_text=True",
        "--vad",
        HELLO,
        "--logprob_threshold",
        "None",
    )
    assert status == 0 and max(json.loads(out)["segments"][0]["tokens"]) < 50_257


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["absent.wav"], 1, "absent.wav: no such file"),
        ([SAMPLES / "hello.txt"], 1, "not audio"),
        ([HELLO, "--model", "smal"], 1, "Did you mean small"),
        ([HELLO, "--language", "Klingon"], 2, "no language 'Klingon'"),
        ([HELLO, "--model", "small", "--draft", "distil-small.en"], 1, "cannot draft for small. Use --draft tiny"),
        ([HELLO, "--patience", "2"], 2, "Give --beam-size too"),
        ([HELLO, "--model", "turbo", "--task", "translate"], 2, "cannot translate. Use --model"),
        ([HELLO, "--model", "small.en", "--task", "translate"], 2, "cannot translate. Use --model"),
        ([HELLO, "--device", "cuda:99"], 2, "--device cpu"),
        ([HELLO, "--backend", "onnx"], 2, "backend must be one of"),
        ([HELLO, "--draft-length", "0"], 2, "1 or more"),
        ([HELLO, "--threads", "many"], 2, "--threads"),
        ([HELLO, "--output-format", "all"], 2, "--output-dir"),
        ([HELLO, "--output-dir", HELLO], 1, "Cannot write in"),
    ],
)
def test_bad_input_gets_one_line_before_any_model_is_touched(cli, monkeypatch, arguments, status, message):
    monkeypatch.setattr("whisper_spec.drafts.model_pair.Checkpoint", None)
    found, out, err = cli("transcribe", *arguments)
    assert (found, out, len(err.splitlines())) == (status, "", 1)
    assert message in err


@pytest.mark.slow
def test_an_uncached_model_without_a_network_gets_one_line(tmp_path):
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    run = subprocess.run([*PROGRAM, "transcribe", HELLO], env=offline, capture_output=True, text=True)
    assert (run.returncode, len(run.stderr.splitlines())) == (1, 1)
    assert "not cached" in run.stderr and "Connect to the network" in run.stderr


def test_help_imports_no_torch():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], "transcribe", "--help"], capture_output=True, text=True
    )
    assert "--draft-window" in run.stdout and "click" in run.stderr and "torch" not in run.stderr


@pytest.mark.slow
def test_a_transcript_needs_neither_transformers_nor_librosa():
    command = [sys.executable, "-X", "importtime", *PROGRAM[1:], "transcribe", HELLO, "--model", "tiny"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in run.stderr.splitlines()}
    assert "numpy" in imported and not imported & {"transformers", "librosa"}


def test_outputs_mirror_the_tree_and_a_bad_file_stops_nothing(cli, tmp_path):
    names = ["a.wav", "a.mp3", "x/a.wav", "y/-é: b.WAV"]
    for name in [*names, "._a.wav"]:
        (tmp_path / "in" / name).parent.mkdir(exist_ok=True, parents=True)
        shutil.copy(HELLO, tmp_path / "in" / name)
    (tmp_path / "in" / "0-text.mp3").write_text("not a song")
    (tmp_path / "in" / "notes.txt").write_text("not media")
    status, out, err = cli(
        "transcribe", tmp_path / "in", "--model", "tiny", "--padding", "table", "-o", tmp_path / "out", "-f", "all"
    )
    assert (status, out, err.count("error:")) == (1, "", 1)
    assert set(outputs(tmp_path / "out")) == {
        f"{name}.{suffix}" for name in names for suffix in ("txt", "srt", "vtt", "tsv", "json")
    }


def test_outputs_that_would_collide_are_refused_before_any_work(cli, tmp_path):
    for folder in "xy":
        (tmp_path / folder).mkdir()
        shutil.copy(HELLO, tmp_path / folder / "a.wav")
    status, _, err = cli("transcribe", tmp_path / "x/a.wav", tmp_path / "y/a.wav", "-o", tmp_path / "out")
    assert status == 2 and "both be written" in err and not (tmp_path / "out").exists()


@pytest.mark.slow
def test_an_m4a_with_its_index_at_the_end_is_read_from_a_pipe(tmp_path):
    data = write_media(tmp_path / "a.m4a", [[(0, sample("lighthouse.mp3"))]], "aac").read_bytes()
    assert data.index(b"moov") > data.index(b"mdat")
    run = subprocess.run(
        [*PROGRAM, "transcribe", "-", "--model", "tiny", "--padding", "table"],
        input=data,
        capture_output=True,
        check=True,
    )
    assert b"museum" in run.stdout


@pytest.mark.slow
def test_ctrl_c_leaves_finished_files_whole_and_no_other(tmp_path):
    long = write_media(tmp_path / "long.wav", [[(i * 43, sample("lighthouse.mp3")) for i in range(12)]], "pcm_s16le")
    arguments = [
        "transcribe",
        HELLO,
        long,
        "--model",
        "tiny",
        "--padding",
        "table",
        "--threads",
        "2",
        "-o",
        tmp_path / "out",
        "-f",
        "json",
    ]
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731 (a background job inherits SIG_IGN)
    with subprocess.Popen([*PROGRAM, *arguments], stderr=subprocess.PIPE, text=True, preexec_fn=restore) as process:
        assert "hello.wav" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().strip() == "error: Interrupted."
    assert process.returncode == 130
    assert [json.loads(path.read_bytes())["language"] for path in output_files(tmp_path / "out")] == ["en"]
