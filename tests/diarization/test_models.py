import numpy as np
import pytest

from tests.support.speech import sample
from whisper_spec.diarization.models import PIECE_SAMPLES, SpeakerModels, hiss, unit_length

onnx = pytest.importorskip("onnx", reason="needs onnx, to write a model")


def model_that_gives_its_features(path, metadata):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 13]>
        voice (float[batch, frames, 80] features) => (float[batch, width] vector) { vector = Flatten(features) }
    """)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def kaldis_features(samples):
    """By transformers' port of Kaldi, with the mean over time taken off."""
    from transformers.audio_utils import mel_filter_bank, spectrogram, window_function

    filters = mel_filter_bank(257, 80, 20, 8000, 16_000, mel_scale="kaldi", triangularize_in_mel_space=True)
    framing = {"fft_length": 512, "center": False, "preemphasis": 0.97, "remove_dc_offset": True}
    banks = {"power": 2.0, "mel_filters": filters, "log_mel": "log", "mel_floor": np.finfo(np.float32).eps}
    frames = spectrogram(samples, window_function(400, "povey", periodic=False), 400, 160, **framing, **banks).T
    return frames - frames.mean(axis=0)


@pytest.mark.parametrize(
    ("metadata", "scale"), [({"normalize_samples": "1"}, 1), ({"normalize_samples": "0"}, 32_768), ({}, 32_768)]
)
def test_a_voice_model_gets_the_range_of_samples_that_its_metadata_names(tmp_path, metadata, scale):
    models = SpeakerModels(model_that_gives_its_features(tmp_path / "voice.onnx", metadata), None)
    models.load()
    quiet = sample("hello.wav")[:PIECE_SAMPLES] / 300  # the scale matters only to bands near Kaldi's floor
    heard = (quiet + hiss() * quiet.std()) * scale
    assert models.embed(quiet) @ unit_length(kaldis_features(heard).ravel()) > 0.9999


@pytest.mark.slow
def test_our_export_asks_for_the_same_samples_as_sherpa_onnxs(voice_model):
    assert {each.key: each.value for each in onnx.load(voice_model).metadata_props} == {"normalize_samples": "1"}
