import pytest

from tests.support.hub import NEW, OLD, content
from tests.support.speech import SAMPLES
from whisper_spec.diarization.models import VOICE_MODEL, onnx_file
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


def test_the_default_voice_model_stays_at_its_commit_when_main_moves(hub):
    pinned = "0743f301363dec56491a490f6d6cbc9d67f9a3bf"
    hub.repository = "speaker-embedding-models"
    hub.files = {"3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"}
    hub.commits[pinned] = pinned
    assert onnx_file(VOICE_MODEL, None).read_bytes() == content(pinned)


@pytest.mark.parametrize("own_folder", [False, True])
def test_a_file_that_came_as_main_serves_for_its_own_commit_and_no_other(hub, tmp_path, own_folder):
    model_dir = tmp_path / "models" if own_folder else None
    hub.files = {"voice.onnx"}
    path = onnx_file("you/whisper-tiny/voice.onnx", model_dir)
    hub.n_requests = 0
    assert onnx_file(f"you/whisper-tiny/voice.onnx@{NEW}", model_dir) == path and hub.n_requests == 0
    assert onnx_file(f"you/whisper-tiny/voice.onnx@{OLD}", model_dir).read_bytes() == content(OLD)
    assert path.read_bytes() == content(NEW)
