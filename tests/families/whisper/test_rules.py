import random

import pytest
import torch
from transformers import GenerationConfig, LogitsProcessorList
from transformers.generation import logits_process

from whisper_spec.backends.kernels import twins
from whisper_spec.families.whisper.row import WhisperRow, loop_period


@pytest.mark.parametrize("seed", range(5))
def test_the_rules_choose_as_transformers_processors_do(whisper, seed):
    torch.manual_seed(seed)
    rng, vocabulary, config = (
        random.Random(seed),
        whisper.vocabulary,
        GenerationConfig.from_pretrained("openai/whisper-base"),
    )
    theirs = LogitsProcessorList(
        [
            logits_process.SuppressTokensAtBeginLogitsProcessor(config.begin_suppress_tokens, 0),
            logits_process.SuppressTokensLogitsProcessor(config.suppress_tokens),
            logits_process.WhisperTimeStampLogitsProcessor(config, 0),
        ]
    )
    row, generated = WhisperRow(0, [0], 448, frozenset()), []
    for _ in range(40):
        logits = torch.randn(1, vocabulary.size)
        logits[0, vocabulary.first_timestamp :] -= rng.uniform(0, 7)
        logits[0, rng.choice([*config.suppress_tokens[-5:], vocabulary.no_timestamps, 220])] += rng.choice([0, 20])
        allowed = torch.tensor([whisper.rules.allowed(row, generated)])
        token, logprob = twins.pick(logits, torch.from_numpy(whisper.rules.biases), allowed, None)
        expected = theirs(torch.tensor([generated], dtype=torch.long), logits).log_softmax(1).max(1)
        assert (token.item(), logprob.item()) == (
            expected.indices.item(),
            pytest.approx(expected.values.item(), abs=1e-4),
        )
        generated.append(token.item())


def test_a_loop_is_told_from_speech_that_repeats():
    assert loop_period([*range(20), *[1, 2, 3, 4] * 4]) == 4  # as long as "I hope so."
    assert loop_period([*range(60), *[1, 2] * 6]) is None  # six zeros
    assert loop_period(list(range(30)) * 2) is None


def test_the_devices_rules_are_the_hosts(whisper):
    rules, first, generator = whisper.rules, whisper.vocabulary.first_timestamp, random.Random(0)
    rows = []
    for index in range(32):
        prompt = [first + 900] * generator.randint(0, 3) + [whisper.vocabulary.start_of_transcript]
        row = WhisperRow(index, prompt, 448, frozenset())
        for _ in range(20):
            _, text_start, text_end, time_start, time_end = rules.allowed(row, row.generated)
            text = [5] if text_start < 5 < text_end else []
            row.tokens.append(generator.choice([*text, *range(time_start, time_end)[:9:8]]))
        row.timestamps = index % 4 > 0
        rows.append(row)

    tokens = torch.tensor([row.tokens + [0] * (448 - len(row.tokens)) for row in rows])
    prompt_length = torch.tensor([[row.prompt_length] for row in rows])
    settings = torch.tensor([rules.settings(row) for row in rows])
    found = rules.allowed_on_device(tokens, prompt_length, settings, prompt_length + torch.arange(21)).tolist()
    for row, own in zip(rows, found, strict=True):
        assert own == [list(rules.allowed(row, row.generated[:count])) for count in range(21)]
