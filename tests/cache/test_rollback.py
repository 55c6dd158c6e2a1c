import random
from types import SimpleNamespace

import pytest
import torch
from transformers import EncoderDecoderCache, WhisperConfig, WhisperForConditionalGeneration

from whisper_spec import RollbackCache, WhisperSpecError
from whisper_spec.backends.kernels import twins
from whisper_spec.cache.rows import RowCache

WINDOW = 5


def config(*layer_types, **more):
    kinds = [f"{kind}_attention" for kind in layer_types]
    return SimpleNamespace(num_hidden_layers=len(kinds), layer_types=kinds, sliding_window=WINDOW, **more)


def recomputed(history, window, pinned=0):
    """Attention for the last entry of a row's history of (query, key, value), from nothing."""
    seen = [entry for i, entry in enumerate(history) if window is None or i < pinned or i >= len(history) - window]
    keys, values = torch.stack(seen)[:, 1:].unbind(1)
    return (keys @ history[-1][0] / keys.shape[1] ** 0.5).softmax(0) @ values


def write(cache, steps):
    states = torch.zeros(len(cache.lengths), 1, steps, 4)
    cache.self_attention_cache.update(states, states, 0)


@pytest.mark.parametrize("seed", range(25))
def test_random_writes_and_rollbacks_equal_recomputing(seed):
    rng, n_rows, margin = random.Random(seed), 3, 4
    torch.manual_seed(seed)
    # Layers 2 and 3, and all of cross-attention, are never written.
    cache = RollbackCache(config("full", "sliding", "sliding", "full"), n_rows, max_length=400, max_rollback=margin)
    histories, furthest = [[] for _ in range(n_rows)], [0] * n_rows
    for _ in range(40):
        action = rng.choice(["write"] * 6 + ["rollback", "rollback", "crop", "crop twice", "reset"])
        spare = [min(len(h), len(h) - (f - margin)) for h, f in zip(histories, furthest, strict=True)]
        if action == "write":
            steps = rng.choice([1, 1, 2, 3, 12])
            new = torch.randn(3, n_rows, 1, steps, 4)
            masks = cache.positions_and_mask(torch.zeros(n_rows, steps))["decoder_attention_mask"]
            for row, history in enumerate(histories):
                history.extend(new[:, row, 0].unbind(1))
                furthest[row] = max(furthest[row], len(history))
            for layer, (kind, window) in enumerate([("full_attention", None), ("sliding_attention", WINDOW)]):
                keys, values = cache.self_attention_cache.update(new[1], new[2], layer)
                expected = [
                    [recomputed(h[: len(h) - back], window) for back in reversed(range(steps))] for h in histories
                ]
                found = twins.attend(new[0, :, 0], keys, values, masks[kind])
                torch.testing.assert_close(found, torch.stack([torch.stack(row) for row in expected]))
        elif action == "rollback":
            histories = [h[: len(h) - rng.randint(0, most)] for h, most in zip(histories, spare, strict=True)]
            cache.rollback(map(len, histories))
        elif action == "reset":
            histories, furthest = [[] for _ in range(n_rows)], [0] * n_rows
            cache.reset()
        else:
            count = rng.randint(0, min(spare))
            for part in [count] if action == "crop" else [count // 2, count - count // 2]:
                cache.crop(-part)
            histories = [h[: len(h) - count] for h in histories]
        assert cache.lengths == [len(history) for history in histories]


@pytest.mark.parametrize("seed", range(10))
def test_a_ring_keeps_the_pinned_prompt_in_view_through_wraps_and_rollbacks(seed):
    rng, pinned = random.Random(seed), [3, 6]
    torch.manual_seed(seed)
    cache = RowCache(config("sliding", pinned_positions=6), 2, None, max_rollback=4)
    layer, histories = cache.self_layers[0], [[], []]
    layer.allocate(1, 4, torch.zeros(1))
    for row, count in enumerate(pinned):
        cache.restart(row, count)
    for _ in range(30):
        row, steps = rng.randrange(2), rng.randint(1, cache.max_write)
        qkv, at = torch.randn(steps, 12), cache.advance({row: steps})
        queries = twins.store(qkv, layer.keys, layer.values, torch.tensor(at.rows), torch.tensor(at.slots))
        found = twins.attend(queries[None], layer.keys[[row]], layer.values[[row]], torch.tensor(at.visible))[0]
        for step in range(steps):
            histories[row].append(qkv[step].view(3, 4))
            torch.testing.assert_close(found[step], recomputed(histories[row], WINDOW, pinned[row]))
        del histories[row][len(histories[row]) - rng.randrange(steps) :]
        cache.shorten({row: len(histories[row])})


def test_a_rings_memory_does_not_grow():
    cache = RollbackCache(config("sliding"), max_rollback=3)
    for _ in range(500):
        write(cache, 3)
    assert cache.get_seq_length() == 1500
    assert cache.self_attention_cache.layers[0].keys.shape[2] == WINDOW + 3


def test_a_rollback_deeper_than_the_ring_raises_and_changes_nothing():
    cache = RollbackCache(config("sliding"), 2, max_rollback=3)
    write(cache, 30)
    with pytest.raises(WhisperSpecError, match="max_rollback"):
        cache.rollback([29, 20])
    assert cache.lengths == [30, 30]


def test_misuse_is_refused():
    cache = RollbackCache(config("full"), 2, max_length=4)
    write(cache, 3)
    for misuse in (
        lambda: cache.crop(1),
        lambda: cache.rollback([4, 0]),
        lambda: cache.rollback([1]),
        lambda: write(cache, 2),
    ):
        with pytest.raises(WhisperSpecError):
            misuse()
    assert cache.lengths == [3, 3]


def test_a_cache_not_yet_run_takes_every_operation():
    cache = RollbackCache(WhisperConfig(encoder_layers=32, decoder_layers=2))
    cache.crop(-3), cache.crop(0), cache.rollback([0]), cache.reset()
    assert isinstance(cache, EncoderDecoderCache)
    assert (len(cache), cache.lengths, cache.get_seq_length()) == (2, [0], 0)


class Stock:
    """A random Whisper on a cache of two rows, and its logits without a cache."""

    def __init__(self):
        torch.manual_seed(0)
        sizes = {"d_model": 24, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 8, "decoder_ffn_dim": 32}
        tokens = {"vocab_size": 99, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
        self.model = WhisperForConditionalGeneration(WhisperConfig(init_std=0.3, **sizes, **tokens))
        self.model.eval().requires_grad_(False)
        self.encoded = (torch.randn(2, 50, 24),)
        self.ids = torch.randint(99, (2, 12))
        self.expected = self.model(encoder_outputs=self.encoded, decoder_input_ids=self.ids, use_cache=False).logits
        self.cache = RollbackCache(self.model.config, 2)

    def run(self, ids, **more):
        output = self.model(encoder_outputs=self.encoded, decoder_input_ids=ids, cache=self.cache, **more)
        return output.logits


def test_a_stock_decoder_gives_the_same_logits_after_a_crop():
    stock = Stock()
    stock.run(torch.cat([stock.ids[:, :6], stock.ids[:, :4]], 1))
    stock.cache.crop(-1), stock.cache.crop(-3)
    torch.testing.assert_close(stock.run(stock.ids[:, 6:9]), stock.expected[:, 6:9], atol=2e-4, rtol=0)


@pytest.mark.parametrize("whose", ["the cache's", "the caller's"])
def test_uneven_rows_give_the_same_logits_with_positions_and_a_mask(whose):
    stock = Stock()
    stock.run(stock.ids[:, :9])
    stock.cache.rollback([3, 8])
    positions = torch.tensor([[3], [8]]) + torch.arange(4)
    ids = stock.ids.gather(1, positions)
    if whose == "the cache's":
        arguments = stock.cache.positions_and_mask(ids)
    else:
        mask = torch.arange(12) <= positions[:, None, :, None]
        arguments = {"decoder_position_ids": positions, "decoder_attention_mask": mask}
    expected = torch.stack([stock.expected[0, 3:7], stock.expected[1, 8:12]])
    torch.testing.assert_close(stock.run(ids, **arguments), expected, atol=2e-4, rtol=0)


def test_uneven_rows_without_a_mask_raise_and_change_nothing():
    stock = Stock()
    stock.run(stock.ids[:, :9])
    stock.cache.rollback([3, 8])
    with pytest.raises(WhisperSpecError, match="positions_and_mask"):
        stock.run(stock.ids[:, :1])
    assert stock.cache.lengths == [3, 8]
