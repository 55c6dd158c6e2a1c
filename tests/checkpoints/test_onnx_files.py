import pytest

from tests.support.speech import SAMPLES
from whisper_spec.checkpoints.onnx_files import onnx_file
from whisper_spec.errors import ModelError


def test_a_file_is_fetched_once(hub, tmp_path):
    hub.files = {"model.onnx", "voice.onnx"}
    for name, model_dir in [("you/whisper-tiny", None), ("you/whisper-tiny/voice.onnx", tmp_path / "models")]:
        path = onnx_file(name, model_dir)
        n_requests = hub.n_requests
        assert onnx_file(name, model_dir) == path and hub.n_requests == n_requests
    assert path == tmp_path / "models/you--whisper-tiny/voice.onnx"


def test_a_repository_without_the_usual_file_asks_for_its_name(hub):
    with pytest.raises(ModelError, match=r"HTTP 404.*you/whisper-tiny/FILE\.onnx"):
        onnx_file("you/whisper-tiny", None)


def test_a_failed_download_of_the_voice_model_is_one_line_before_any_other(hub, cli):
    status, out, err = cli("transcribe", SAMPLES / "interview.mp3", "--diarize")
    (line,) = err.splitlines()
    assert (status, out) == (1, "") and "campplus" in line and "--speaker-model" in line
