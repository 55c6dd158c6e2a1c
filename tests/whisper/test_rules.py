import random

import numpy as np
import pytest
import torch
from transformers import GenerationConfig, LogitsProcessorList
from transformers.generation import logits_process
from transformers.models.whisper.tokenization_whisper import LANGUAGES

from whisper_spec.errors import OptionError
from whisper_spec.backends.kernels import twins
from whisper_spec.languages import NAMES, language_codes
from whisper_spec.whisper.row import WhisperRow, loop_period
from whisper_spec.whisper.rules import allowed_after, suppression_biases


@pytest.mark.parametrize("seed", range(5))
def test_the_rules_choose_as_transformers_processors_do(lineup, seed):
    torch.manual_seed(seed)
    rng, vocabulary, config = (
        random.Random(seed),
        lineup().vocabulary,
        GenerationConfig.from_pretrained("openai/whisper-base"),
    )
    theirs = LogitsProcessorList(
        [
            logits_process.SuppressTokensAtBeginLogitsProcessor(config.begin_suppress_tokens, 0),
            logits_process.SuppressTokensLogitsProcessor(config.suppress_tokens),
            logits_process.WhisperTimeStampLogitsProcessor(config, 0),
        ]
    )
    generated = []
    for _ in range(40):
        logits = torch.randn(1, vocabulary.size)
        logits[0, vocabulary.first_timestamp :] -= rng.uniform(0, 7)
        logits[0, rng.choice([*config.suppress_tokens[-5:], vocabulary.no_timestamps, 220])] += rng.choice([0, 20])
        allowed = torch.tensor([allowed_after(generated, vocabulary, True)])
        token, logprob = twins.pick(logits, suppression_biases(vocabulary), allowed, None)
        expected = theirs(torch.tensor([generated], dtype=torch.long), logits).log_softmax(1).max(1)
        assert (token.item(), logprob.item()) == (
            expected.indices.item(),
            pytest.approx(expected.values.item(), abs=1e-4),
        )
        generated.append(token.item())


def test_noise_samples_the_tempered_distribution():
    row, logits = WhisperRow(0, [0], 9, frozenset([9]), temperature=0.5, noise_key=(1,)), np.log([0.6, 0.3, 0.1])
    draws = [np.argmax(logits + row.noise(position, 3)) for position in range(3000)]
    assert np.bincount(draws) / 3000 == pytest.approx(np.array([0.36, 0.09, 0.01]) / 0.46, abs=0.025)


def test_a_loop_is_told_from_speech_that_repeats():
    assert loop_period([*range(20), *[1, 2, 3] * 16]) == 3
    assert loop_period([*range(60), *[1, 2, 3] * 6]) is None
    assert loop_period(list(range(30)) * 4) is None


def test_languages_are_whispers_under_any_spelling():
    assert NAMES == LANGUAGES
    assert {language_codes(name) for name in ("de", "DE", "German", " de-DE", "de_AT")} == {("de",)}
    assert language_codes("de, English") == ("de", "en")
    with pytest.raises(OptionError, match="Did you mean German"):
        language_codes("Germn")
