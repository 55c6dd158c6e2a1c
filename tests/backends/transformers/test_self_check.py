import pytest
import torch
from transformers.models.canary import modeling_canary

from tests.support.layouts import layout_folder, perturbed, random_model
from whisper_spec import Transcriber, speculative_generate
from whisper_spec.backends.transformers.backend import TransformersNetwork
from whisper_spec.errors import ModelError

DECODE = modeling_canary.CanaryDecoder.forward


def counts_its_own_positions(self, input_ids, cache=None, **arguments):
    """Right in plain decoding, and wrong only after a rollback."""
    first = getattr(cache, "n_seen", 0)
    if cache is not None:
        cache.n_seen = first + input_ids.shape[1]
    arguments["position_ids"] = torch.arange(first, first + input_ids.shape[1])[None]
    return DECODE(self, input_ids, cache=cache, **arguments)


def looks_ahead(self, input_ids, cache=None, **arguments):
    """Right one token at a time, and wrong only in a verifying pass."""
    if cache is not None and (n_held := cache.get_seq_length()):
        arguments["attention_mask"] = torch.zeros(len(input_ids), 1, input_ids.shape[1], n_held + input_ids.shape[1])
    return DECODE(self, input_ids, cache=cache, **arguments)


def needs_another_cache(self, input_ids, cache=None, **arguments):
    return DECODE(self, input_ids, cache=cache and cache.recurrent_state, **arguments)


def ignores_the_frames_mask(self, input_ids, **arguments):
    return DECODE(self, input_ids, **arguments | {"encoder_attention_mask": None})


FAULTS = [(counts_its_own_positions, "disagree"), (looks_ahead, "disagree"), (needs_another_cache, "recurrent_state")]


@pytest.mark.parametrize(("fault", "reason"), FAULTS)
def test_a_checkpoint_that_cannot_be_rolled_back_is_refused_as_it_loads(tmp_path, monkeypatch, fault, reason):
    monkeypatch.setattr(modeling_canary.CanaryDecoder, "forward", fault)
    with pytest.raises(ModelError, match=f"cannot be rolled back.*{reason}"):
        Transcriber(layout_folder("canary", tmp_path), device="cpu")


@pytest.mark.parametrize(("fault", "reason"), FAULTS)
def test_speculative_generate_refuses_it_too(monkeypatch, fault, reason):
    monkeypatch.setattr(modeling_canary.CanaryDecoder, "forward", fault)
    with pytest.raises(ModelError, match=f"CanaryForConditionalGeneration cannot be rolled back.*{reason}"):
        speculative_generate(random_model("canary"), None, torch.randn(1, 80, 128), max_new_tokens=3)


@pytest.mark.parametrize(
    ("failure", "message"), [("can't allocate memory", "Memory ran out"), ("wrong shape", "encoder does not run")]
)
def test_an_encoder_that_fails_is_told_from_one_that_lacks_memory(tmp_path, monkeypatch, failure, message):
    def fail(*_, **__):
        raise RuntimeError(failure)

    folder = layout_folder("canary", tmp_path)
    monkeypatch.setattr(TransformersNetwork, "run_encoder", fail)
    with pytest.raises(ModelError, match=message):
        Transcriber(folder, device="cpu")


def test_a_model_that_does_not_mask_its_frames_gets_one_window_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(modeling_canary.CanaryDecoder, "forward", ignores_the_frames_mask)
    transcriber = Transcriber(layout_folder("canary", tmp_path), device="cpu")
    assert transcriber._engine.models.backend.max_batch_size == 1


def test_speculative_generate_decodes_row_by_row_if_only_a_batch_goes_wrong(monkeypatch):
    def ignores_positions(self, input_ids, **arguments):
        return DECODE(self, input_ids, **arguments | {"position_ids": None})

    monkeypatch.setattr(modeling_canary.CanaryDecoder, "forward", ignores_positions)
    target, features = random_model("canary"), torch.randn(3, 80, 128)
    found, stats = speculative_generate(target, perturbed(target, 0.03), features, max_new_tokens=20, return_stats=True)
    assert torch.equal(found, target.generate(features, max_new_tokens=20)) and 0 < stats.accepted < stats.drafted
