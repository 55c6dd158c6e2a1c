import pytest

from tests.support.checkpoints import copy_checkpoint
from tests.support.speech import sample
from whisper_spec import Transcriber, WhisperSpecError
from whisper_spec.backends import BACKENDS
from whisper_spec.backends.kernels import binding
from whisper_spec.backends.torch.backend import TorchBackend


@pytest.mark.parametrize(
    ("backend", "precision", "expected"),
    [
        ("auto", "auto", ("kernels", "int8")),
        ("auto", "int8", ("kernels", "int8")),
        ("auto", "float32", ("torch", "float32")),
        ("Kernels", "auto", ("kernels", "int8")),
        ("torch", "auto", ("torch", "float32")),
        ("torch", "bfloat16", ("torch", "bfloat16")),
        ("transformers", "auto", ("transformers", "float32")),
    ],
)
def test_stats_name_the_back_end_and_the_precision_that_were_chosen(backend, precision, expected):
    transcriber = Transcriber("tiny", None, device="cpu", precision=precision, backend=backend)
    stats = transcriber.transcribe(sample("yes.wav")[:0]).stats
    assert (stats.backend, stats.precision) == expected


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"backend": "onnx"}, "one of auto, kernels, torch, transformers, not 'onnx'"),
        ({"backend": None}, "backend must be text"),
        ({"backend": "kernels", "precision": "float32"}, "only int8"),
        ({"backend": "torch", "precision": "int8"}, "int8"),
    ],
)
def test_a_back_end_that_cannot_do_what_is_asked_is_refused_before_any_weights_load(monkeypatch, options, advice):
    monkeypatch.setattr("whisper_spec.checkpoints.checkpoint.StoredTensors", None)
    with pytest.raises(WhisperSpecError, match=advice):
        Transcriber("tiny", None, device="cpu", **options)


def test_the_kernels_are_never_replaced_when_they_were_named(monkeypatch):
    monkeypatch.setattr(binding, "INSTRUCTION_SETS", ())
    with pytest.raises(WhisperSpecError, match="C compiler"):
        Transcriber("tiny", None, backend="kernels")


@pytest.mark.slow
def test_a_checkpoint_that_our_network_cannot_run_goes_to_transformers(tmp_path):
    folder = copy_checkpoint("tiny", tmp_path / "model", activation_function="gelu_new")
    for backend in ("kernels", "torch"):
        with pytest.raises(WhisperSpecError, match="Use --backend transformers"):
            Transcriber(folder, None, device="cpu", backend=backend)
    transcript = Transcriber(folder, None, device="cpu").transcribe(sample("hello.wav"))
    assert transcript.stats.backend == "transformers" and "small model" in transcript.text


class OwnBackend(TorchBackend):
    pass


@pytest.mark.slow
def test_a_new_back_end_needs_only_its_class_and_one_entry(monkeypatch):
    monkeypatch.setitem(BACKENDS, "own", f"{__name__}:OwnBackend")
    transcript = Transcriber("tiny", "tiny", "always", "cpu", backend="own").transcribe(sample("hello.wav"))
    assert transcript.stats.backend == "own" and transcript.stats.accepted > 0
    assert "small model" in transcript.text
