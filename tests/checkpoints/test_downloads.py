"""Fetching from a mirror, into a cache that other libraries share."""

import errno
import os

import pytest
from huggingface_hub import constants, hf_hub_download

from tests.support.hub import NEW, OLD
from tests.support.layouts import layout_folder
from whisper_spec import Transcriber
from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.checkpoints.hub import offline
from whisper_spec.diarization.models import onnx_file
from whisper_spec.errors import ModelError, WhisperSpecWarning


def load(name="tiny", model_dir=None):
    checkpoint = Checkpoint(parse_model_name(name), model_dir)
    assert checkpoint.has_tokenizer and checkpoint.weight_files
    return checkpoint


def fetch_as_another_library(*filenames):
    for filename in filenames:
        hf_hub_download("openai/whisper-tiny", filename)


@pytest.fixture(params=["cache", "folder"])
def model_dir(request, tmp_path):
    return tmp_path / "models" if request.param == "folder" else None


@pytest.mark.parametrize("has_network", [True, False])
@pytest.mark.parametrize(
    "filenames",
    [
        ("config.json", "model.safetensors"),
        ("tokenizer.json",),
        ("config.json", "generation_config.json", "tokenizer.json"),
        ("config.json", "tokenizer.json", "model.safetensors"),
    ],
)
def test_a_model_still_loads_after_another_library_moved_main(hub, monkeypatch, filenames, has_network):
    hub.commits["main"] = OLD
    load()
    hub.commits["main"] = NEW
    fetch_as_another_library(*filenames)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", not has_network)

    checkpoint = load()
    expected = NEW if has_network else OLD
    assert (checkpoint.commit, checkpoint.generation_config["made_at"]) == (expected, expected)


def test_another_revision_never_stands_in_for_main(hub, monkeypatch):
    load("tiny@v1")
    fetch_as_another_library("config.json")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match="cannot be downloaded"):
        load()


def test_a_missing_generation_config_is_fetched_or_warned_of(hub, model_dir):
    path = load(model_dir=model_dir).folder / "generation_config.json"
    path.unlink()
    hub.n_requests = 0
    with offline(), pytest.warns(WhisperSpecWarning, match="generation_config.json is not on disk"):
        load(model_dir=model_dir)
    assert hub.n_requests == 0
    assert load(model_dir=model_dir).generation_config["made_at"] == NEW


def test_a_model_that_has_no_generation_config_is_asked_about_once(hub, model_dir):
    hub.files.remove("generation_config.json")
    load("tuned/whisper-tiny", model_dir)
    hub.n_requests = 0
    assert load("tuned/whisper-tiny", model_dir).generation_config is None
    assert hub.n_requests == 0


def test_a_mirror_that_lacks_a_stock_models_generation_config_is_warned_of_and_asked_again(hub):
    hub.files.remove("generation_config.json")
    with pytest.warns(WhisperSpecWarning, match="generation_config.json is not on disk"):
        load()
    hub.files.add("generation_config.json")
    assert load().generation_config


def test_a_whole_snapshot_serves_when_the_newer_ones_weights_cannot_be_had(hub):
    hub.commits["main"] = OLD
    load()
    hub.commits["main"] = NEW
    fetch_as_another_library("config.json")
    hub.files.remove("model.safetensors")
    assert load().commit == OLD


def test_a_folder_is_completed_at_the_commit_of_its_weights(hub, tmp_path):
    hub.commits["main"] = OLD
    (load(model_dir=tmp_path / "models").folder / "generation_config.json").unlink()
    hub.commits["main"] = NEW
    checkpoint = load(model_dir=tmp_path / "models")
    assert (checkpoint.commit, checkpoint.generation_config["made_at"]) == (OLD, OLD)


def test_a_refusal_names_the_endpoint_that_was_asked(hub):
    with pytest.raises(ModelError, match=rf"^127.0.0.1:{hub.server_port} does not offer openai/whisper-base"):
        load("base")


def test_an_adapter_on_the_hub_that_lacks_its_weights_says_so(hub):
    hub.files = {"adapter_config.json"}
    with pytest.raises(ModelError, match="an adapter, but has no adapter_model"):
        load()


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        ((429, {}), r"too many requests \(HTTP 429\). Wait five minutes"),
        ((503, {}), r"HTTP 503\). Try again later"),
        ((401, {"X-Error-Code": "GatedRepo"}), r"is gated.*Ask for access at .*/you/whisper-tiny,.*hf auth login"),
        ((403, {"X-Error-Code": "GatedRepo"}), r"is gated.*Ask for access at .*/you/whisper-tiny,.*hf auth login"),
        ((402, {"X-Error-Code": "EgressLimitReached", "X-Error-Message": "Your allowance is used"}), "allowance"),
    ],
)
@pytest.mark.parametrize("fetch", [load, onnx_file])
def test_a_hub_that_answers_is_not_taken_for_a_missing_network(hub, monkeypatch, fetch, refusal, advice):
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the client's attempts
    hub.refusal = refusal
    with pytest.raises(ModelError, match=advice) as caught:
        fetch("you/whisper-tiny", None)
    assert "network" not in str(caught.value) and "FILE.onnx" not in str(caught.value)


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), "Make room"),
        (OSError(errno.EDQUOT, os.strerror(errno.EDQUOT)), "Make room"),
        (RuntimeError("Data processing error: IO Error: No space left on device (os error 28)"), "Make room"),
        (OSError(errno.EACCES, os.strerror(errno.EACCES)), "folder that you may write in"),
        (OSError(errno.EROFS, os.strerror(errno.EROFS)), "folder that you may write in"),
    ],
)
def test_a_disk_that_cannot_take_the_model_is_named(hub, monkeypatch, tmp_path, model_dir, error, advice):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("huggingface_hub.file_download.http_get", fail)
    with pytest.raises(ModelError, match=advice) as caught:
        load(model_dir=model_dir)
    assert f"Cannot save tiny in {model_dir or tmp_path / 'cache'}" in str(caught.value)


@pytest.mark.parametrize("layout", ["cohere_asr_v2", "speech_to_text"])
@pytest.mark.parametrize("lists_files", [False, True])
def test_another_models_processor_is_fetched_whole_and_then_loads_offline(
    hub, tmp_path, monkeypatch, layout, lists_files
):
    source = layout_folder(layout, tmp_path / "source")
    hub.repository = "other"
    hub.files = {str(path.relative_to(source)): path.read_bytes() for path in source.rglob("*.*")}
    unusual = {"letters.model": b"", "original.nemo": b"", "runs/log.json": b""}
    if lists_files:
        monkeypatch.setattr("huggingface_hub.list_repo_files", lambda *_, **__: [*hub.files])
    own = set(hub.files)
    hub.files |= unusual

    folder = Checkpoint(parse_model_name("you/other"), tmp_path / "models").weight_files[0].parent
    assert all((folder / name).is_file() for name in own)
    assert {name for name in unusual if (folder / name).exists()} == ({"letters.model"} if lists_files else set())
    n_requests = hub.n_requests
    assert "en" in Transcriber("you/other", device="cpu", model_dir=tmp_path / "models").languages
    assert hub.n_requests == n_requests
