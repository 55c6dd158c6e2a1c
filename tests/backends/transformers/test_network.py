import random

import pytest
import torch
from transformers.models.moonshine.modeling_moonshine import MoonshineEncoderModelOutput as EncoderOutput

from tests.support.layouts import random_moonshine
from whisper_spec.backends.interface import BatchShape
from whisper_spec.backends.transformers.backend import TransformersNetwork

MAX_LENGTH = 12


@pytest.fixture(scope="module")
def model():
    return random_moonshine().requires_grad_(False)


def new_decoder(model):
    network = TransformersNetwork(model, model.get_encoder(), None)
    network.output_class = EncoderOutput
    return network.new_decoder(BatchShape(n_rows=3, max_length=MAX_LENGTH, max_prompt=1, max_proposal=4))


def recomputed(model, window, tokens):
    encoded = EncoderOutput(last_hidden_state=window[None])
    return model(encoder_outputs=encoded, decoder_input_ids=torch.tensor([tokens]), use_cache=False).logits[0, -1]


@pytest.mark.parametrize("seed", range(6))
def test_rows_of_uneven_tokens_and_frames_replaced_one_at_a_time_equal_recomputing(model, seed):
    rng = random.Random(seed)
    decoder = new_decoder(model)
    windows, held, released = {}, {}, []
    for _ in range(15):
        index = rng.randrange(min(len(windows) + 1, 3))
        if index not in windows or rng.random() < 0.3:
            windows[index], held[index] = torch.randn(rng.choice([7, 20, 33]), 64), []
            decoder.write_cross_attention(index, windows[index])

        for row in released:
            decoder.restart(row, 0)
            held[row] = []
        released = rng.sample(list(held), rng.randrange(len(held)))
        for row in released:
            decoder.release(row)

        sequences = {}
        busy = [row for row in held if row not in released]
        for row in rng.sample(busy, rng.randint(1, len(busy))):
            n_new = rng.randint(1, MAX_LENGTH - len(held[row]))
            sequences[row] = held[row] + rng.choices(range(200), k=n_new)
        found = decoder.logits(sequences, [1] * len(sequences))
        expected = [recomputed(model, windows[row], tokens) for row, tokens in sequences.items()]
        torch.testing.assert_close(found, torch.stack(expected), atol=1e-3, rtol=0)
        assert len(decoder.cache.lengths) == len(busy), "a released row would slow every pass"

        held |= {row: tokens[: rng.randrange(len(tokens))] for row, tokens in sequences.items()}
        decoder.shorten({row: len(tokens) for row, tokens in held.items()})


def test_a_nan_harms_neither_the_rows_next_window_nor_another_row(model):
    decoder = new_decoder(model)
    window = torch.randn(20, 64)
    decoder.write_cross_attention(0, window)
    decoder.write_cross_attention(1, torch.full_like(window, torch.nan))
    logits = decoder.logits({0: [1] * 8, 1: [1] * 8}, [1, 1])
    assert logits[0].isfinite().all()
    assert logits[1].isnan().all()

    decoder.write_cross_attention(1, window)
    (found,) = decoder.logits({1: [1, 5]}, [1])
    torch.testing.assert_close(found, recomputed(model, window, [1, 5]), atol=1e-3, rtol=0)
