import numpy as np
import pytest
import transformers

from tests.support.checkpoints import copy_checkpoint, distil_layout, edit_json, large_v3_layout
from tests.support.layouts import moonshine_folder
from tests.support.speech import RATE, sample, silence, tokens, words
from whisper_spec import Transcriber
from whisper_spec.backends.hardware import Device
from whisper_spec.backends.transformers.backend import TransformersBackend
from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.errors import ModelError, OptionError

CLIP = {"language": "en", "vad": False, "fallback": False}


def stock(model="tiny", draft=None, **options):
    return Transcriber(model, draft, "always", device="cpu", backend="transformers", **options)


def clip():
    return sample("hello.wav")[: 3 * RATE]


def word_times(transcript):
    return [(word.start, word.end) for segment in transcript.segments for word in segment.words]


@pytest.fixture(scope="module")
def ours():
    return Transcriber("tiny", None, device="cpu", precision="float32", backend="torch")


@pytest.fixture(scope="module")
def expected(ours):
    return tokens(ours.transcribe(clip(), **CLIP))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*no usable timestamps")
def test_a_long_recording_in_a_drafted_batch_gives_our_networks_tokens_and_word_times(ours):
    audio = np.concatenate([clip(), silence(31), sample("hello.wav"), silence(31), clip()])
    options = {"language": "en", "word_timestamps": True, "batch_size": 2, "pause": 3}
    expected = ours.transcribe(audio, **options)
    found = stock(draft="tiny").transcribe(audio, draft_length=7, **options)
    assert tokens(found) == tokens(expected)
    np.testing.assert_allclose(word_times(found), word_times(expected), atol=0.021)
    assert found.stats.windows == 3
    assert found.stats.accepted > 0
    assert (found.stats.backend, found.stats.precision) == ("transformers", "float32")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::whisper_spec.WhisperSpecWarning")
def test_fallback_samples_our_networks_tokens(ours):
    options = {"language": "en", "vad": False, "temperature": 0.6, "logprob_threshold": -0.001}
    found = stock().transcribe(clip(), **options)
    assert found.stats.fallbacks > 0
    assert tokens(found) == tokens(ours.transcribe(clip(), **options))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["decoder only", "another vocabulary"])
def test_a_draft_model_leaves_the_tokens_unchanged(tmp_path, expected, kind):
    if kind == "decoder only":
        draft = distil_layout("tiny", tmp_path / "draft", [0, 1, 2, 3], decoder_only=True)
    else:
        draft = large_v3_layout("tiny", tmp_path / "draft")
    found = stock(draft=draft).transcribe(clip(), draft_length=3, **CLIP)
    assert tokens(found) == expected
    assert found.stats.accepted > found.stats.drafted / 2
    assert found.stats.encoder_passes == (1 if kind == "decoder only" else 2)


@pytest.mark.slow
def test_a_users_draft_of_any_length_leaves_the_tokens_unchanged(expected):
    class Commas:
        def propose(self, tokens, limit):
            return [11] * limit if len(tokens) < 5 else []

    found = stock(draft=Commas()).transcribe(clip(), draft_length=1000, **CLIP)
    assert tokens(found) == expected
    assert found.stats.drafted > 200


@pytest.mark.slow
def test_a_whisper_that_our_network_refuses_runs_here(tmp_path, expected):
    folder = copy_checkpoint("tiny", tmp_path / "tanh", activation_function="gelu_pytorch_tanh")
    found = Transcriber(folder, None, device="cpu").transcribe(clip(), **CLIP)
    assert found.stats.backend == "transformers"
    assert tokens(found) == expected


@pytest.mark.slow
def test_whisper_in_int8_keeps_its_words_and_their_times(ours):
    expected = ours.transcribe(clip(), word_timestamps=True, **CLIP)
    found = stock(draft="tiny", precision="int8").transcribe(clip(), word_timestamps=True, **CLIP)
    assert words(found.text) == words(expected.text)
    assert (found.stats.precision, found.stats.backend) == ("int8", "transformers")
    np.testing.assert_allclose(word_times(found), word_times(expected), atol=0.1)
    assert found.stats.accepted > 0


@pytest.mark.slow
def test_int8_here_takes_none_of_the_approximations_that_need_our_network(monkeypatch):
    monkeypatch.setattr("whisper_spec.families.whisper.family._CHECKED_PRUNING", ("base",))
    stats = stock("base", precision="int8").transcribe(clip(), **CLIP).stats
    assert (stats.padding, stats.prune) == ("full", "off")


def test_draft_window_is_refused_by_name():
    with pytest.raises(OptionError, match="draft_window"):
        stock(draft_window=8)


def test_only_whisper_on_cuda_defaults_to_float16(tmp_path):
    def precision(device, name):
        backend = TransformersBackend("auto", Device(device), 1)
        backend.check(Checkpoint(parse_model_name(name)))
        return backend.precision

    moonshine = moonshine_folder(tmp_path)
    assert precision("cuda", "tiny") == "float16"
    assert precision("cpu", "tiny") == precision("cuda", moonshine) == "float32"


@pytest.mark.parametrize(
    ("change", "message"),
    [({"encoder_num_hidden_layers": 3}, "lacks the tensor"), ({"intermediate_size": 32}, "does not fit")],
)
@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_checkpoint_is_never_completed_with_random_weights(tmp_path, change, message, precision):
    edit_json(moonshine_folder(tmp_path) / "config.json", **change)
    with pytest.raises(ModelError, match=message):
        stock(tmp_path, precision=precision)


def test_loading_prints_nothing_and_restores_transformers_logging(tmp_path, capfd):
    moonshine_folder(tmp_path)
    verbosity = transformers.logging.get_verbosity()
    capfd.readouterr()
    stock(tmp_path)
    assert capfd.readouterr() == ("", "")
    assert transformers.logging.get_verbosity() == verbosity


@pytest.mark.filterwarnings("ignore:.*token limit")
@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_half_precisions_run_with_a_draft(tmp_path, precision):
    folder = moonshine_folder(tmp_path)
    found = stock(folder, folder, precision=precision).transcribe(clip()[:RATE], draft_length=2, vad=False)
    assert found.stats.precision == precision
    assert found.stats.accepted > 0
