import shutil
import subprocess
import time

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import whisper_spec
from tests.support.checkpoints import original
from tests.support.jobs import PROGRAM, copy_clips
from tests.support.speech import ROOT, SAMPLES, without_stats
from whisper_spec.backends.network.calibration import padding_states
from whisper_spec.checkpoints.draft_note import read_note
from whisper_spec.distillation.output_folder import work_folder
from whisper_spec.distillation.training import Training

FLAGS = ("--model", "base", "--device", "cpu", "--threads", "1", "--batch-size", "1", "--language", "en")
SMALLEST = ("--model", "tiny", "--padding", "table")


def kill_at(arguments, folder, pattern):
    """Runs the program until such a file appears. Returns its standard error."""
    with subprocess.Popen([*PROGRAM, *map(str, arguments)], stderr=subprocess.PIPE, text=True) as process:
        while not any(folder.glob(pattern)):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        process.kill()
        return process.stderr.read()


def drafted(draft, clip, model="base"):
    transcript = whisper_spec.transcribe(SAMPLES / clip, model=model, draft=draft, speculate="always", device="cpu")
    assert transcript.stats.drafted
    return transcript


@pytest.fixture(scope="module", autouse=True)
def each_encoders_padding_is_measured_once():
    """Training leaves the encoder alone, so every draft here has a copy of a stock one."""
    states = {}

    def remembered(encoder):
        (fingerprint,) = encoder.whole([np.ones((4, 80), np.float32)])
        key = np.asarray(fingerprint).tobytes()
        if key not in states:
            states[key] = padding_states(encoder)
        return states[key]

    with pytest.MonkeyPatch.context() as patch:
        for caller in ("backends.network.loading", "distillation.labelling"):
            patch.setattr(f"whisper_spec.{caller}.padding_states", remembered)
        yield


@pytest.fixture
def recordings(tmp_path):
    """The same speech in each, so that a few steps of training gain on what is held back."""
    return copy_clips(tmp_path / "recordings", ["a.flac", "b.flac", "c.flac", "d.flac", "e.flac"], "weather.flac")


@pytest.mark.slow
def test_a_run_killed_while_labelling_and_while_training_gives_a_better_draft(cli, recordings, tmp_path):
    folder = tmp_path / "draft"
    (recordings / "broken.wav").write_text("not audio")
    arguments = ("distill", recordings, "-o", folder, *FLAGS)

    kill_at(arguments, folder, ".distill/labels/*/*.json")
    (journal_entry, *_) = folder.glob(".distill/labels/*/*.json")
    example = journal_entry.with_suffix(".safetensors")
    written_at = example.stat().st_mtime_ns
    assert "labelled already" in kill_at(arguments, folder, ".distill/drafts/*.pt")
    assert example.stat().st_mtime_ns == written_at
    status, output, errors = cli(*arguments)

    assert status == 1
    assert [line for line in errors.splitlines() if line.startswith("error") and "broken.wav" in line]
    assert "Going on from training step" in errors
    assert "too little to expect a gain" in errors
    assert "tiny, before" in output and f"--draft {folder}" in output
    assert not (folder / ".distill").exists()
    note = read_note(folder)
    assert (note.target, note.kind, note.is_trained) == ("openai/whisper-base", "tiny", True)
    stock, tuned = drafted("tiny", "weather.flac"), drafted(folder, "weather.flac")
    assert without_stats(tuned) == without_stats(stock)
    assert tuned.stats.target_passes < stock.stats.target_passes


@pytest.mark.slow
def test_a_distil_shaped_draft_runs_no_encoder_and_loads_in_transformers(cli, recordings, tmp_path):
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    folder = tmp_path / "draft"
    status, _, errors = cli("distill", recordings, "-o", folder, "--kind", "distil", *FLAGS, *SMALLEST)

    assert status == 0, errors
    assert read_note(folder).is_trained
    stats = drafted(folder, "weather.flac", "tiny").stats
    assert stats.accepted and stats.encoder_passes == stats.windows
    model, loading = WhisperForConditionalGeneration.from_pretrained(folder, output_loading_info=True)
    assert not any(loading.values())
    assert model.config.decoder_layers == 2
    WhisperProcessor.from_pretrained(folder)


@pytest.mark.slow
def test_training_that_does_harm_is_undone_and_a_rerun_keeps_the_better_draft(cli, recordings, tmp_path, monkeypatch):
    folder = tmp_path / "draft"
    arguments = ("distill", recordings, "-o", folder, "--keep-work", *FLAGS)

    def run_with(train):
        with monkeypatch.context() as patch:
            patch.setattr(Training, "run", train)
            return cli(*arguments)

    def ruin(training, *_):
        return {name: torch.zeros_like(weight) for name, weight in training._student.trainable().items()}

    status, _, errors = run_with(ruin)
    assert status == 0 and "Training saved no passes" in errors
    assert not read_note(folder).is_trained
    written, stock = (load_file(each / "model.safetensors") for each in (folder, original("tiny")))
    assert written.keys() == stock.keys()
    assert all(torch.equal(written[name], stock[name]) for name in stock)

    cli(*arguments)
    assert read_note(folder).is_trained
    weights = (folder / "model.safetensors").read_bytes()

    status, output, _ = run_with(lambda *_: {})
    assert status == 0 and "Kept the earlier draft" in output
    assert read_note(folder).is_trained and (folder / "model.safetensors").read_bytes() == weights
    assert not read_note(folder / "runner-up").is_trained


def test_too_little_speech_is_refused(cli, tmp_path):
    status, _, errors = cli("distill", SAMPLES / "hello.wav", "-o", tmp_path / "draft", *FLAGS)
    assert status == 1
    assert "too little to train on" in errors.splitlines()[-1]
    assert not (tmp_path / "draft" / "config.json").exists()


def test_what_a_user_would_stop_for_is_said_before_labelling(cli, tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "stored" / "draft-1", tmp_path / "draft")
    _, _, errors = cli("distill", SAMPLES / "hello.wav", "-o", folder, *FLAGS, "--model", "tiny")
    beforehand, _, _ = errors.partition("Labelling")
    assert "will be replaced" in beforehand
    assert "cannot save time" in beforehand


def test_a_folder_with_other_files_is_left_alone(cli, recordings):
    before = sorted(recordings.iterdir())
    status, _, errors = cli("distill", recordings, "-o", recordings, *FLAGS)
    assert (status, errors.count("\n")) == (1, 1)
    assert "distill did not write" in errors
    assert sorted(recordings.iterdir()) == before


def test_labels_that_were_asked_for_outlast_a_later_training(cli, tmp_path):
    assert cli("distill", SAMPLES / "yes.wav", "--model", "tiny", "--kind", "labels", "-o", tmp_path)[0] == 0
    with work_folder(tmp_path, keeps_labels=False):
        pass
    assert len(list(whisper_spec.read_labels(tmp_path))) == 1


def test_a_folder_takes_one_run_at_a_time(cli, recordings, tmp_path):
    with work_folder(tmp_path / "draft", keeps_labels=False):
        status, _, errors = cli("distill", recordings, "-o", tmp_path / "draft", *FLAGS)
    assert status == 1
    assert "Another distill" in errors


@pytest.mark.parametrize(
    "arguments",
    [
        ["-"],
        [""],
        ["absent"],
        [SAMPLES, "--epochs", 0],
        [SAMPLES, "--kind", "huge"],
        [SAMPLES, "--kind", "labels", "--epochs", 7],
    ],
)
def test_bad_arguments_get_one_line_and_write_nothing(cli, tmp_path, arguments):
    status, _, errors = cli("distill", *arguments, "-o", tmp_path / "draft")
    assert (status, errors.count("\n")) == (2, 1)
    assert not (tmp_path / "draft").exists()


@pytest.mark.slow
def test_labels_are_read_from_python_and_are_only_those_of_the_last_run(cli, tmp_path, tiny):
    with pytest.raises(whisper_spec.WhisperSpecError, match="holds no labels"):
        whisper_spec.read_labels(tmp_path)
    for clip in ("yes.wav", "hello.wav"):
        assert cli("distill", SAMPLES / clip, "--model", "tiny", "--kind", "labels", "-o", tmp_path)[0] == 0
    (window,) = whisper_spec.read_labels(tmp_path)
    assert tiny.detokenize(window.tokens.tolist()).strip() == tiny.transcribe(SAMPLES / "hello.wav").text
    assert (window.recording, window.start_seconds, len(window.prompt)) == (str(SAMPLES / "hello.wav"), 0, 3)
    assert window.hidden_states.shape == (len(window.tokens), 384) and window.encoder_states.shape[1] == 384
    assert (window.top_tokens == window.tokens[:, None]).any(axis=1).all() and len(window.samples) > 16_000


@pytest.mark.slow
def test_the_student_and_its_learning_rate_can_be_chosen(cli, recordings, tmp_path, monkeypatch):
    rates = []
    monkeypatch.setattr(Training, "run", lambda training, *_: rates.append(training._learning_rate) or {})
    flags = [*FLAGS, *SMALLEST, "--draft", "base", "--learning-rate", "1e-4"]
    status, out, _ = cli("distill", recordings, *flags, "-o", tmp_path / "draft")
    assert (status, rates, read_note(tmp_path / "draft").kind) == (0, [1e-4], "base") and "base, before" in out
    assert load_file(tmp_path / "draft/model.safetensors")["model.decoder.embed_tokens.weight"].shape[1] == 512
