import pytest
import torch
import transformers

from tests.support.layouts import LAYOUTS, inputs_of, perturbed, processor_of, random_model, random_moonshine
from tests.support.speech import RATE, sample
from whisper_spec import WhisperSpecError, speculative_generate

ONE_WINDOW = {"force_unique_generate_call": True}


def assert_equals_greedy(target, draft, inputs, reference=None, drafting=None, **options):
    expected = target.generate(**inputs, num_beams=1, do_sample=False, **options, **reference or {})
    found, stats = speculative_generate(target, draft, inputs, return_stats=True, **options, **drafting or {})
    assert found.tolist() == expected.tolist()
    assert 0 < stats.accepted < stats.drafted
    return found, stats


def random_bart():
    torch.manual_seed(0)
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    config = transformers.BartConfig(vocab_size=60, init_std=0.4, **sizes)
    return transformers.BartForConditionalGeneration(config).eval()


def random_whisper():
    torch.manual_seed(0)
    sizes = {"d_model": 24, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 8, "decoder_ffn_dim": 32}
    tokens = {"vocab_size": 99, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
    config = transformers.WhisperConfig(
        init_std=0.4, max_source_positions=20, begin_suppress_tokens=None, **sizes, **tokens
    )
    return transformers.WhisperForConditionalGeneration(config).eval()


def waveforms():
    mask = torch.arange(8000) < torch.tensor([[8000], [5000], [8000]])
    return {"input_values": torch.randn(3, 8000), "attention_mask": mask.long()}


@pytest.mark.slow
def test_whisper_gives_generates_tokens_with_timestamps():
    target = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    torch.manual_seed(0)
    draft = perturbed(target, 0.05)
    audio = [sample("hello.wav"), sample("german.flac")]
    inputs = transformers.WhisperFeatureExtractor()(audio, sampling_rate=RATE, return_tensors="pt")
    _, stats = assert_equals_greedy(
        target, draft, inputs, ONE_WINDOW, {"draft_length": 4}, return_timestamps=True, max_new_tokens=16
    )
    assert stats.judged_timestamps > 0
    assert stats.encoder_passes == 4


@pytest.mark.slow
def test_flan_t5_gives_generates_tokens():
    target = transformers.AutoModelForSeq2SeqLM.from_pretrained("google/flan-t5-small")
    tokenizer = transformers.AutoTokenizer.from_pretrained("google/flan-t5-small")
    prompts = ["Translate to German: The keeper climbed the stairs every evening and lit the lamp.", "Is ice cold?"]
    inputs = tokenizer(prompts, padding=True, return_tensors="pt")
    torch.manual_seed(0)
    assert_equals_greedy(target, perturbed(target, 0.1), inputs, max_new_tokens=20)
    plain = speculative_generate(target, None, **inputs, max_new_tokens=4)
    assert torch.equal(plain, target.generate(**inputs, max_new_tokens=4))


def test_moonshine_gives_generates_tokens():
    target = random_moonshine()
    assert_equals_greedy(target, perturbed(target, 0.03), waveforms(), max_new_tokens=30, repetition_penalty=1.3)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_speech_layout_gives_generates_tokens(tmp_path, layout):
    target = random_model(layout)
    inputs = inputs_of(processor_of(layout, tmp_path), [sample("hello.wav")[:RATE], sample("german.flac")[:9999]])
    assert_equals_greedy(target, perturbed(target, 0.03), inputs, max_new_tokens=20)
    # A draft that shares the encoder's output must not change it.
    found, stats = speculative_generate(target, target, inputs, max_new_tokens=9, draft_length=3, return_stats=True)
    assert torch.equal(found, target.generate(**inputs, max_new_tokens=9)) and stats.accepted == stats.drafted > 0


def test_a_model_that_no_list_names_gives_generates_tokens():
    torch.manual_seed(0)
    sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    config = transformers.PegasusConfig(vocab_size=60, init_std=0.5, **sizes)
    target = transformers.PegasusForConditionalGeneration(config).eval()
    assert_equals_greedy(target, perturbed(target, 0.2), {"input_ids": torch.randint(3, 60, (2, 9))}, max_new_tokens=30)


def test_a_model_whose_layers_each_ask_for_their_own_length_gives_generates_tokens():
    torch.manual_seed(0)
    config = transformers.UMT5Config(
        vocab_size=60, d_model=16, d_kv=8, d_ff=16, num_layers=3, num_heads=2, initializer_factor=3.0
    )
    target = transformers.UMT5ForConditionalGeneration(config).eval()
    assert_equals_greedy(target, perturbed(target, 0.3), {"input_ids": torch.randint(3, 60, (4, 9))}, max_new_tokens=20)


def test_bart_gives_generates_tokens():
    target = random_bart()
    mask = torch.arange(9) < torch.tensor([[9], [5]])
    inputs = {"input_ids": torch.randint(3, 60, (2, 9)), "attention_mask": mask.long()}
    assert_equals_greedy(target, perturbed(target, 0.05), inputs, max_new_tokens=25, no_repeat_ngram_size=3)


@pytest.mark.slow
@pytest.mark.parametrize("draft_length", [None, 30])
def test_t5gemma_rolls_back_well_past_its_sliding_window(draft_length):
    torch.manual_seed(0)
    half = {"vocab_size": 200, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "sliding_window": 4}
    half |= {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16, "initializer_range": 0.5}
    config = transformers.T5GemmaConfig(
        encoder=dict(half), decoder=dict(half), vocab_size=200, initializer_range=0.5, tie_word_embeddings=False
    )
    target = transformers.T5GemmaForConditionalGeneration(config).eval()
    target.lm_head.out_proj.weight.data = 10 * torch.randn_like(target.lm_head.out_proj.weight)
    inputs = {"input_ids": torch.randint(3, 200, (3, 9))}
    drafting = {"draft_length": draft_length}
    found, _ = assert_equals_greedy(
        target, perturbed(target, 0.04), inputs, drafting=drafting, max_new_tokens=90, min_new_tokens=90
    )
    assert all(len(set(row)) > 10 for row in found.tolist())


def test_a_whisper_decoder_drafts_from_one_pass_of_the_targets_encoder():
    target = random_whisper()
    draft = transformers.WhisperForCausalLM(random_whisper().config).eval()
    draft.model.decoder.load_state_dict(perturbed(target, 0.05).model.decoder.state_dict())
    inputs = {"input_features": torch.randn(2, 80, 40)}
    _, stats = assert_equals_greedy(target, draft, inputs, ONE_WINDOW, {"draft_length": 3}, max_new_tokens=25)
    assert stats.encoder_passes == 2

    passes = []
    target.get_encoder().register_forward_hook(lambda *_: passes.append(1))
    speculative_generate(target, draft, inputs, max_new_tokens=5)
    assert len(passes) == 1


def test_a_users_draft_cannot_change_the_result():
    target = random_moonshine()
    inputs = {"input_values": torch.randn(1, 8000)}
    (answer,) = target.generate(**inputs, max_new_tokens=20).tolist()

    class TwoRightThenWrong:
        def propose(self, tokens, limit):
            return [*answer[len(tokens) :][:2], 7, 10**9, -1] * 9

    assert_equals_greedy(target, TwoRightThenWrong(), inputs, max_new_tokens=20)


@pytest.mark.parametrize(
    "asked",
    [
        {"draft_length": 5},
        {"num_assistant_tokens": 5},
        {"generation_config": transformers.GenerationConfig(num_assistant_tokens=5)},
    ],
)
def test_a_fixed_length_is_proposed_whatever_the_confidence(asked):
    target = random_moonshine()
    lengths = {"max_new_tokens": 18, "min_new_tokens": 18}
    _, stats = speculative_generate(target, target, torch.randn(1, 8000), return_stats=True, **lengths, **asked)
    assert stats.accepted_by_position == [3] * 5
    assert (stats.tokens, stats.target_passes, stats.encoder_passes) == (18, 3, 1)


def test_prompt_lookup_copies_from_the_output_and_from_the_source():
    target = random_bart()
    inputs = {"input_ids": torch.randint(3, 60, (2, 30))}
    _, stats = assert_equals_greedy(target, None, inputs, drafting={"prompt_lookup_num_tokens": 3}, max_new_tokens=40)
    assert len(stats.drafted_by_position) == 3

    # After one token the output cannot have repeated itself.
    source = torch.tensor([[target.config.decoder_start_token_id, 5, 6]])
    _, stats = speculative_generate(
        target, None, source, prompt_lookup_num_tokens=3, max_new_tokens=2, return_stats=True
    )
    assert stats.drafted == 1


@pytest.mark.parametrize("family", ["moonshine", "whisper"])
def test_the_seed_decides_a_sample_and_the_draft_does_not(family):
    target = random_moonshine() if family == "moonshine" else random_whisper()
    inputs = torch.randn(8000).expand(2, -1) if family == "moonshine" else torch.randn(80, 40).expand(2, -1, -1)
    options = {"do_sample": True, "top_p": 0.95, "max_new_tokens": 12}
    plain = speculative_generate(target, None, inputs, seed=1, **options)
    drafted, stats = speculative_generate(
        target, perturbed(target, 0.03), inputs, seed=1, draft_length=3, return_stats=True, **options
    )
    assert drafted.tolist() == plain.tolist()
    assert stats.accepted > 0
    assert plain[0].tolist() != plain[1].tolist()
    assert speculative_generate(target, None, inputs, seed=2, **options).tolist() != plain.tolist()


def test_without_a_seed_torchs_generator_decides():
    target, audio = random_moonshine(), torch.randn(1, 4000)

    def sampled(seed):
        torch.manual_seed(seed)
        return speculative_generate(target, None, audio, do_sample=True, max_new_tokens=10).tolist()

    assert sampled(0) == sampled(0) != sampled(1)


def test_samples_follow_the_targets_distribution():
    target, audio = random_moonshine(), torch.randn(1, 1600)
    logits = target(audio, decoder_input_ids=torch.tensor([[1]])).logits[0, 0].detach()
    best = logits.topk(4)
    expected = torch.zeros(200).scatter(0, best.indices, (best.values / 0.5).softmax(0))
    options = {"do_sample": True, "temperature": 0.5, "top_k": 4, "max_new_tokens": 1, "seed": 0}
    tokens = speculative_generate(target, None, audio.expand(600, -1), **options)[:, 1]
    assert set(tokens.tolist()) <= set(best.indices.tolist())
    torch.testing.assert_close(tokens.bincount(minlength=200) / 600, expected, atol=0.05, rtol=0)


def test_what_is_no_encoder_decoder_or_no_draft_is_refused_by_name():
    gpt = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=9, n_embd=8, n_layer=1, n_head=1))
    with pytest.raises(WhisperSpecError, match="GPT2LMHeadModel is no encoder-decoder"):
        speculative_generate(gpt, None, torch.ones(1, 3).long())
    with pytest.raises(WhisperSpecError, match="eval"):
        speculative_generate(random_bart().train(), None, torch.ones(1, 3).long())
    with pytest.raises(WhisperSpecError, match="model_type"):
        speculative_generate(random_moonshine(), random_bart(), torch.randn(1, 4000))
    with pytest.raises(WhisperSpecError, match="str is not a draft"):
        speculative_generate(random_moonshine(), "tiny", torch.randn(1, 4000))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"num_beams": 3}, "num_beams"),
        ({"generation_config": transformers.GenerationConfig(num_beams=4)}, "num_beams"),
        ({"max_time": 1.0}, "max_time"),
        ({"temperature": (0.0, 0.2)}, "one temperature"),
        ({"draft_length": 0}, "draft_length"),
        ({"seed": -1}, "seed"),
        ({"input_features": torch.zeros(1, 80, 50)}, "30 s"),
    ],
)
def test_what_would_silently_differ_from_generate_is_refused(options, named):
    options = {"input_features": torch.zeros(1, 80, 40)} | options
    with pytest.raises(WhisperSpecError, match=named):
        speculative_generate(random_whisper(), None, **options)
