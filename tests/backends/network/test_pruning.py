import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.support.checkpoints import copy_checkpoint, distil_layout
from tests.support.speech import assert_a_draft_and_a_batch_change_no_bit, sample, silence, without_stats, words
from whisper_spec import Transcriber, WhisperSpecError
from whisper_spec.backends.hardware import CPU
from whisper_spec.backends.kernels import twins
from whisper_spec.backends.kernels.packing import pack_linear
from whisper_spec.backends.network.operations import Heads, LinearWeights
from whisper_spec.backends.network.pruning import with_narrow_heads, without_dead_neurons
from whisper_spec.backends.torch.operations import TorchOperations
from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.families.whisper import family
from whisper_spec.families.whisper.features import spectrogram_of

FLOATS = TorchOperations("float32", torch.device("cpu"))
N_DEAD = 500


def encoder_of(transcriber):
    return transcriber._engine.models.target.network.encoder


def n_neurons(transcriber):
    widening = [layer.fc1 for layer in encoder_of(transcriber)._layers]
    return [layer.outputs if transcriber.precision == "int8" else len(layer.weight) for layer in widening]


def test_dead_neurons_go_and_those_that_are_constant_or_wait_for_a_rare_sound_stay():
    torch.manual_seed(0)
    #                      living   dead    constant  waiting
    kinds = torch.tensor([(0, 1), (-4, 0.1), (2, 1e-4), (-12, 2.5)]).repeat(32, 1)
    widen = LinearWeights(torch.randn(128, 64) / 8 * kinds[:, 1:], kinds[:, 0])
    narrow = LinearWeights(torch.randn(64, 128) / 8, torch.randn(64))
    inputs = FLOATS.linear(torch.randn(1500, 64), widen)
    assert F.gelu(inputs[:, 3::4]).std(0).median() < 0.003

    smaller = without_dead_neurons(widen, narrow, inputs.numpy())
    assert smaller[0].bias.tolist() == [0, 2, -12] * 32
    louder = torch.randn(200, 64) * 2
    whole = FLOATS.feed_forward(louder, widen, narrow)
    torch.testing.assert_close(FLOATS.feed_forward(louder, *smaller), whole, atol=5e-3, rtol=0)


def test_dead_neurons_that_add_up_leave_what_int8_makes_of_the_whole():
    """turbo's are near copies of one neuron. With their mean in the bias, it took Finnish for Icelandic more often."""
    torch.manual_seed(0)
    copies = torch.randn(1, 64).repeat(2048, 1) / 80
    biases = torch.cat([torch.zeros(64), torch.full([2048], -3.7)])
    widen = LinearWeights(torch.cat([torch.randn(64, 64) / 8, copies]), biases)
    narrow = LinearWeights(torch.cat([torch.randn(64, 64) / 8, torch.full((64, 2048), 0.1)], dim=1), torch.randn(64))
    x = torch.randn(200, 64)

    def in_int8(*layers):
        first, second = (pack_linear(layer.weight, layer.bias) for layer in layers)
        hidden = twins.linear(x, first, len(layers[0].weight), None, True, None)
        return twins.linear(hidden, second, 64, None, False, None)

    smaller = without_dead_neurons(widen, narrow, FLOATS.linear(x, widen).numpy())
    assert len(smaller[0].weight) == 64
    assert abs((in_int8(*smaller) - in_int8(widen, narrow)).mean()) < 0.01


@pytest.mark.parametrize(("log_gain", "shift_size"), [(0, 0), (1, 3)])
def test_heads_keep_just_the_directions_of_their_scores(log_gain, shift_size):
    torch.manual_seed(0)
    ranks = [0, 3, 10, 32]
    low_rank = [torch.randn(32, rank) @ torch.randn(rank, 128) / 64 for rank in ranks]
    weight = torch.cat([torch.randn(128, 128) / 8, *low_rank, torch.randn(128, 128)])
    norm = torch.stack([(torch.randn(128) * log_gain / 2).exp(), torch.randn(128) * shift_size])
    whole = LinearWeights(weight, torch.randn(384), norm)

    narrow, key_dims = with_narrow_heads(whole, n_heads=4)
    assert key_dims == [4, 4, 12, 32]
    x = torch.randn(50, 128)
    expected = FLOATS.attend_frames(FLOATS.linear(x, whole), Heads([32] * 4, 32, FLOATS), 50, None)
    found = FLOATS.attend_frames(FLOATS.linear(x, narrow), Heads(key_dims, 32, FLOATS), 50, None)
    assert (found - expected).norm() / expected.norm() < 3e-3


def test_a_direction_that_only_the_queries_bias_uses_is_kept():
    torch.manual_seed(0)
    weight = torch.cat([torch.zeros(16, 16), torch.randn(32, 16)])
    whole = LinearWeights(weight, torch.randn(48), torch.stack([torch.ones(16), torch.zeros(16)]))
    narrow, key_dims = with_narrow_heads(whole, n_heads=1)
    x = torch.randn(50, 16)
    expected = FLOATS.attend_frames(FLOATS.linear(x, whole), Heads([16], 16, FLOATS), 50, None)
    found = FLOATS.attend_frames(FLOATS.linear(x, narrow), Heads(key_dims, 16, FLOATS), 50, None)
    torch.testing.assert_close(found, expected, atol=0.02, rtol=0)


@pytest.fixture(scope="module")
def bloated(tmp_path_factory):
    """tiny, with dead neurons added."""

    def add_neurons(tensors):
        generator = torch.Generator().manual_seed(0)
        for index in range(4):
            at = f"model.encoder.layers.{index}"
            columns = torch.randn(384, N_DEAD, generator=generator) / 100
            biases = torch.linspace(-6, -3.5, N_DEAD)
            for name, added, dim in (("1.weight", columns.T / 1e5, 0), ("1.bias", biases, 0), ("2.weight", columns, 1)):
                tensors[f"{at}.fc{name}"] = torch.cat([added, tensors[f"{at}.fc{name}"]], dim)
        return tensors

    folder = tmp_path_factory.mktemp("bloated") / "tiny"
    return copy_checkpoint("tiny", folder, add_neurons, encoder_ffn_dim=1536 + N_DEAD)


@pytest.fixture(scope="module")
def pruned(bloated):
    return Transcriber(bloated, "tiny", "always", "cpu", prune="on")


def encoded(transcriber):
    mel = spectrogram_of(sample("german.flac"), CPU)(80, None)
    return np.asarray(encoder_of(transcriber).whole([mel])[0])


def heard_with_each_padding(transcriber):
    return [transcriber.transcribe(sample("hello.wav"), padding=padding) for padding in ("full", "table", "sampled")]


@pytest.mark.slow
def test_a_pruned_encoder_is_smaller_and_hears_the_same(bloated):
    whole = Transcriber(bloated, None, device="cpu", precision="float32")
    assert n_neurons(whole) == [1536 + N_DEAD] * 4
    expected, transcripts = encoded(whole), heard_with_each_padding(whole)

    for precision, most_error in (("float32", 0.01), ("int8", 0.15)):
        smaller = Transcriber(bloated, None, device="cpu", precision=precision, prune="on")
        assert n_neurons(smaller) == [1536] * 4
        assert sum(heads.key_width for heads in encoder_of(smaller)._heads) < 4 * 384
        assert np.linalg.norm(encoded(smaller) - expected) / np.linalg.norm(expected) < most_error
        for off, on in zip(transcripts, heard_with_each_padding(smaller), strict=True):
            assert (off.stats.prune, on.stats.prune, words(on.text)) == ("off", "on", words(off.text))


@pytest.mark.slow
def test_a_network_of_16_bits_is_pruned_too(bloated):
    smaller = Transcriber(bloated, None, device="cpu", precision="bfloat16", prune="on")
    assert n_neurons(smaller) == [1536] * 4
    assert "small model" in smaller.transcribe(sample("hello.wav")).text


def test_the_cut_does_not_depend_on_the_signs_of_an_svd(monkeypatch):
    torch.manual_seed(0)
    whole = LinearWeights(torch.randn(96, 32), torch.randn(96), torch.randn(2, 32))
    expected, _ = with_narrow_heads(whole, n_heads=2)
    svd = torch.linalg.svd
    monkeypatch.setattr(torch.linalg, "svd", lambda x: (-svd(x).U, svd(x).S, -svd(x).Vh))
    assert torch.equal(with_narrow_heads(whole, n_heads=2)[0].weight, expected.weight)


@pytest.mark.slow
def test_the_neurons_of_base_that_the_calibration_does_not_wake_all_stay():
    """Half of those in its last two layers are silent on it, and fire on other speech."""
    assert n_neurons(Transcriber("base", None, device="cpu", prune="on")) == [2048] * 6


@pytest.mark.slow
@pytest.mark.parametrize("padding", ["table", "sampled", "full"])
def test_a_draft_and_a_batch_change_no_bit(pruned, padding):
    audios = [sample(name) for name in ("hello.wav", "german.flac", "hello.wav")]
    assert_a_draft_and_a_batch_change_no_bit(pruned, audios, padding=padding)


@pytest.mark.slow
def test_it_is_found_once_with_progress_and_the_same_on_any_threads_beside_the_whole_encoder(
    bloated, pruned, tmp_path, monkeypatch, capsys
):
    def transcript(prune):
        transcriber = Transcriber(bloated, None, device="cpu", threads=3, prune=prune, padding="table")
        return without_stats(transcriber.transcribe(sample("hello.wav")))

    expected = without_stats(pruned.transcribe(sample("hello.wav"), padding="table"))
    monkeypatch.setenv("WHISPER_SPEC_CACHE", str(tmp_path))
    whole = transcript("off")
    assert "Pruning" not in capsys.readouterr().err
    assert transcript("on") == expected != whole
    assert "Pruning the encoder: 100%" in capsys.readouterr().err
    assert (transcript("on"), transcript("off")) == (expected, whole)
    assert not capsys.readouterr().err


@pytest.mark.slow
def test_a_draft_shares_the_pruned_encoder(bloated, pruned, tmp_path):
    draft = distil_layout("tiny", tmp_path / "draft", [0, 1, 2, 3], decoder_only=True)
    sharing = Transcriber(bloated, draft, "always", "cpu", prune="on")
    for padding in ("table", "sampled"):
        drafted = sharing.transcribe(sample("hello.wav"), padding=padding)
        assert without_stats(drafted) == without_stats(pruned.transcribe(sample("hello.wav"), padding=padding))
        assert drafted.stats.accepted > 0.9 * drafted.stats.drafted and drafted.stats.encoder_passes == 1


@pytest.mark.slow
def test_a_users_draft_is_shown_the_pruned_encoders_states(bloated):
    class Keeping:
        def for_window(self, context):
            self.states = np.array(context.encoder_states)
            self.guesses = context.tokenize(" Hello")
            return self

        def propose(self, tokens, limit):
            return self.guesses[:limit]

    on, off = Keeping(), Keeping()
    for draft, prune in ((on, "on"), (off, "off")):
        assert Transcriber(bloated, draft, "always", "cpu", prune=prune).transcribe(sample("hello.wav")).stats.drafted
    assert on.states.shape == (1500, 384)
    assert 0 < np.linalg.norm(on.states - off.states) / np.linalg.norm(off.states) < 0.2


@pytest.mark.slow
def test_auto_prunes_only_a_checked_model_in_int8(bloated, monkeypatch):
    def ran(model, **options):
        return Transcriber(model, None, device="cpu", **options).transcribe(silence(1)).stats.prune

    assert ran("tiny") == "off"
    monkeypatch.setattr(family, "_CHECKED_PRUNING", ("tiny",))
    assert ran("tiny") == "on"
    assert ran("tiny", prune="off") == ran("tiny", precision="float32") == ran(bloated) == "off"


def test_turbo_and_medium_are_checked_models_by_any_of_their_names():
    for name in ("turbo", "large-v3-turbo", "openai/whisper-large-v3-turbo", "medium", "openai/whisper-medium"):
        assert parse_model_name(name).stock_name in family._CHECKED_PRUNING


@pytest.mark.slow
def test_a_back_end_that_cannot_prune_refuses():
    with pytest.raises(WhisperSpecError, match="--prune off"):
        Transcriber("tiny", None, backend="transformers", prune="on")
