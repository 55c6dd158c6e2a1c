"""RollbackCache where transformers expects one of its own caches."""

import copy

import pytest
import torch
import transformers

from tests.support.layouts import LAYOUTS, inputs_of, processor_of, random_model
from tests.support.speech import RATE, sample
from whisper_spec import RollbackCache, WhisperSpecError

SOURCE = torch.arange(3, 18).view(3, 5)


@pytest.fixture(scope="module")
def t5gemma():
    """One sliding layer, and one full."""
    torch.manual_seed(0)
    half = {"vocab_size": 50, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "sliding_window": 4}
    half |= {"head_dim": 16, "initializer_range": 0.5}
    config = transformers.T5GemmaConfig(
        encoder=dict(half), decoder=dict(half), vocab_size=50, initializer_range=0.5, tie_word_embeddings=False
    )
    return transformers.T5GemmaForConditionalGeneration(config).eval().requires_grad_(False)


@pytest.mark.parametrize(
    ("name", "n_layers"),
    [("Canary", 8), ("CohereAsr", 8), ("CohereAsrV2", 8), ("MoonshineStreaming", 6), ("Speech2Text", 6), ("Dia", 18)],
)
def test_a_config_gives_its_decoders_layers_however_it_nests_them(name, n_layers):
    assert len(RollbackCache(getattr(transformers, f"{name}Config")())) == n_layers


def test_a_config_without_layers_is_refused():
    with pytest.raises(WhisperSpecError, match="no decoder layers"):
        RollbackCache(transformers.PreTrainedConfig())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_generate_searches_with_beams_on_it(tmp_path, layout):
    model = random_model(layout)
    inputs = inputs_of(processor_of(layout, tmp_path), [sample("hello.wav")[:RATE], sample("german.flac")[:9999]])
    search = {"num_beams": 3, "num_return_sequences": 3, "max_new_tokens": 10}
    cache = RollbackCache(model.config)
    assert torch.equal(model.generate(**inputs, **search, cache=cache), model.generate(**inputs, **search))
    assert len(cache.lengths) == 6 and min(cache.lengths) > 0


def test_beams_go_past_a_sliding_window_and_a_reset_cache_takes_another_batch(t5gemma):
    cache = RollbackCache(t5gemma.config, 9, max_rollback=2)
    for source in (SOURCE, SOURCE[:1]):
        search = {"num_beams": 3, "num_return_sequences": 3, "max_new_tokens": 20, "min_new_tokens": 20}
        assert torch.equal(t5gemma.generate(source, **search, cache=cache), t5gemma.generate(source, **search))
        cache.reset()


@pytest.mark.parametrize(
    ("method", "argument", "rows"),
    [
        ("reorder_cache", torch.tensor([2, 0, 0]), [2, 0, 0]),
        ("batch_select_indices", torch.tensor([1]), [1]),
        ("batch_select_indices", torch.tensor([True, False, True]), [0, 2]),
        ("batch_repeat_interleave", 2, [0, 0, 1, 1, 2, 2]),
    ],
)
def test_rows_keep_their_own_lengths_and_can_still_roll_back(t5gemma, method, argument, rows):
    torch.manual_seed(0)
    tokens, lengths = torch.randint(3, 50, (3, 12)), torch.tensor([12, 9, 10])
    expected = t5gemma(SOURCE, decoder_input_ids=tokens, use_cache=False).logits
    original = RollbackCache(t5gemma.config, 3, max_rollback=4)
    t5gemma(SOURCE, decoder_input_ids=tokens, cache=original)
    original.rollback(lengths)

    cache = copy.deepcopy(original)
    getattr(cache, method)(argument)
    assert (cache.lengths, original.lengths) == (lengths[rows].tolist(), lengths.tolist())
    cache.crop(-1)
    last = tokens[rows, lengths[rows] - 1][:, None]
    found = t5gemma(SOURCE[rows], decoder_input_ids=last, cache=cache, **cache.positions_and_mask(last)).logits
    torch.testing.assert_close(found[:, 0], expected[rows, lengths[rows] - 1], atol=1e-3, rtol=0)


def test_a_copy_goes_on_and_iterates_as_transformers_own_cache_does(t5gemma):
    tokens = torch.arange(10, 37).view(3, 9)
    ours = RollbackCache(t5gemma.config, 3)
    t5gemma(SOURCE, decoder_input_ids=tokens[:, :8], cache=ours)
    ours = copy.deepcopy(ours)
    t5gemma(SOURCE, decoder_input_ids=tokens[:, 8:], cache=ours)
    theirs = t5gemma(SOURCE, decoder_input_ids=tokens, use_cache=True).cache
    for found, expected in zip(ours, theirs, strict=True):
        torch.testing.assert_close(found[:3], expected[:3], atol=1e-3, rtol=0)
        assert found[3].shape == (3, 4, 5, 16)
    with pytest.raises(WhisperSpecError, match="3 rows, the input 1"):
        t5gemma(SOURCE[:1], decoder_input_ids=tokens[:1, :1], cache=ours)
