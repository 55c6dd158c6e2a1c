"""What `speculative_generate` does with each of `generate`'s options."""

from functools import cache

import pytest
import torch
import transformers

from tests.support.layouts import random_moonshine
from whisper_spec import WhisperSpecError, WhisperSpecWarning, speculative_generate
from whisper_spec.generation import settings

# `generate` applies these before our loop runs, mostly by making logits processors of them.
LEFT_TO_GENERATE = (
    *("max_length", "max_new_tokens", "min_length", "min_new_tokens", "exponential_decay_length_penalty"),
    *("do_sample", "temperature", "top_k", "top_p", "min_p", "top_h", "typical_p", "epsilon_cutoff", "eta_cutoff"),
    *("repetition_penalty", "no_repeat_ngram_size", "bad_words_ids", "sequence_bias"),
    *("suppress_tokens", "begin_suppress_tokens", "renormalize_logits", "remove_invalid_values"),
    *("forced_bos_token_id", "forced_eos_token_id", "pad_token_id", "bos_token_id", "eos_token_id"),
    "decoder_start_token_id",
)
# These do nothing in `generate` either, without beams or `return_dict_in_generate`, which we refuse.
INERT = (
    *("early_stopping", "length_penalty", "diversity_penalty", "low_memory"),
    *("output_attentions", "output_hidden_states", "output_scores", "output_logits"),
    *("is_assistant", "transformers_version", "_from_model_config"),
)
GROUPS = (LEFT_TO_GENERATE, INERT, settings.DRAFTING, settings.SPEED_ONLY, settings.ONLY_ONE, settings.UNSUPPORTED)
FIELDS = set(vars(transformers.GenerationConfig())) - {"_commit_hash"}
shared_moonshine = cache(random_moonshine)


def drafted(draft=None, **options):
    target = shared_moonshine()
    sound = torch.randn(1, 8000, generator=torch.Generator().manual_seed(0))
    options |= {"max_new_tokens": 30, "min_new_tokens": 30}
    return speculative_generate(target, draft or target, sound, return_stats=True, **options)[1]


def test_every_field_of_a_generation_config_has_been_decided_on():
    decided = [name for group in GROUPS for name in group]
    assert FIELDS - set(decided) == set() and len(decided) == len(set(decided))


@pytest.mark.parametrize("name", [*settings.ONLY_ONE, *settings.UNSUPPORTED])
def test_what_would_change_the_result_is_refused_by_name(name):
    with pytest.raises(WhisperSpecError, match=name):
        drafted(**{name: 2})


@pytest.mark.parametrize("name", settings.SPEED_ONLY)
def test_what_changes_only_the_speed_is_named_in_a_warning(name):
    with pytest.warns(WhisperSpecWarning, match=name):
        assert drafted(**{name: 2}).accepted


def test_a_draft_that_prompt_lookup_replaces_is_named_in_a_warning():
    with pytest.warns(WhisperSpecWarning, match="does not use the draft"):
        assert drafted(prompt_lookup_num_tokens=3).draft == "prompt lookup"


def test_a_proposal_ends_after_a_token_under_the_confidence_threshold():
    bold, timid = (drafted(assistant_confidence_threshold=value, num_assistant_tokens=9) for value in (1e-9, 1.0))
    assert (bold.drafted_by_position, timid.drafted_by_position) == ([3] * 9, [15])


def test_the_heuristic_schedule_adds_two_tokens_after_a_perfect_round_and_otherwise_takes_one():
    class Wrong:
        def __init__(self):
            self.limits = []

        def propose(self, tokens, limit):
            self.limits.append(limit)
            return [1] * limit

    heuristic = {"num_assistant_tokens": 3, "num_assistant_tokens_schedule": "heuristic"}
    assert drafted(**heuristic).drafted_by_position == [5, 4, 4, 3, 3, 2, 2, 1, 1]  # 3, 5, 7, 9, and the last 1
    wrong = Wrong()
    assert drafted(wrong, **heuristic).accepted == 0 and wrong.limits[:5] == [3, 2, 1, 1, 1]


def test_the_drafts_own_generation_config_counts_unless_the_caller_overrides_it():
    draft = random_moonshine()
    draft.generation_config.num_assistant_tokens = 4
    assert len(drafted(draft).drafted_by_position) == 4
    assert len(drafted(draft, num_assistant_tokens=2).drafted_by_position) == 2


@pytest.mark.slow
def test_a_draft_is_shown_each_text_of_a_batch_without_its_padding():
    class Copying:
        def __init__(self):
            self.contexts, self.states = [], {}

        def for_window(self, context):
            self.contexts.append(context)
            return self

        def propose(self, tokens, limit):
            context = self.contexts[-1]  # T5 runs one input at a time
            self.states[tuple(tokens)] = context.hidden_states
            return context.tokenize("Good morning")[len(tokens) - 1 :]

    target = transformers.AutoModelForSeq2SeqLM.from_pretrained("google/flan-t5-small")
    tokenizer = transformers.AutoTokenizer.from_pretrained("google/flan-t5-small")
    texts = ["Translate to German: Good morning, and welcome to the house.", "Translate to German: Good morning."]
    draft = Copying()
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    tokens, stats = speculative_generate(target, draft, inputs, max_new_tokens=8, return_stats=True)
    assert torch.equal(tokens, target.generate(**inputs, max_new_tokens=8)) and stats.accepted

    context = draft.contexts[1]
    assert context.input_ids.tolist() == tokenizer(texts[1]).input_ids and context.samples is None
    assert context.encoder_states.shape == (len(context.input_ids), target.config.d_model)
    prefix, states = list(draft.states.items())[-1]
    assert target.lm_head(states).argmax(1).tolist() == list(prefix[1:])


def test_a_draft_length_beats_the_drafts_own_generation_config():
    draft = random_moonshine()
    draft.generation_config.num_assistant_tokens = 9
    assert len(drafted(draft, draft_length=2).drafted_by_position) == 2
