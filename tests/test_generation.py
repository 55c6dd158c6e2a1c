import copy

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.support.speech import RATE, sample, tokens
from whisper_spec import Transcriber, WhisperSpecError, speculative_generate
from whisper_spec.generation import generate_rows


def assert_equals_greedy(target, draft, inputs, reference=None, **options):
    expected = target.generate(**inputs, num_beams=1, do_sample=False, **options, **reference or {})
    found, rows = generate_rows(target, draft, inputs, options)
    assert found.tolist() == expected.tolist()
    assert 0 < sum(row.work.accepted for row in rows) < sum(row.work.drafted for row in rows)
    return rows


def perturbed(model, noise):
    """A draft that is sometimes right."""
    draft = copy.deepcopy(model)
    for weight in draft.parameters():
        weight.data += noise * weight.data.std().nan_to_num() * torch.randn_like(weight)
    return draft


@pytest.mark.parametrize("timestamps", [True, False])
def test_whisper(timestamps):
    target, draft = (
        transformers.WhisperForConditionalGeneration.from_pretrained(f"openai/whisper-{n}") for n in ("base", "tiny")
    )
    inputs = transformers.WhisperFeatureExtractor()(
        [sample("hello.wav"), sample("german.flac")], sampling_rate=RATE, return_tensors="pt"
    )
    assert_equals_greedy(target, draft, inputs, {"force_unique_generate_call": True}, return_timestamps=timestamps)


def test_flan_t5():
    target, draft = (
        transformers.AutoModelForSeq2SeqLM.from_pretrained(f"google/flan-t5-{n}") for n in ("base", "small")
    )
    prompts = ["Translate to German: The keeper climbed the stairs every evening and lit the lamp.", "Is ice cold?"]
    inputs = transformers.AutoTokenizer.from_pretrained("google/flan-t5-base")(
        prompts, padding=True, return_tensors="pt"
    )
    assert_equals_greedy(target, draft, inputs, max_new_tokens=30)
    assert torch.equal(
        speculative_generate(target, None, **inputs, max_new_tokens=4), target.generate(**inputs, max_new_tokens=4)
    )


def moonshine():
    torch.manual_seed(0)
    sizes = {
        f"{half}_num_{part}": 2 for half in ("encoder", "decoder") for part in ("hidden_layers", "attention_heads")
    }
    config = transformers.MoonshineConfig(
        vocab_size=200, hidden_size=64, intermediate_size=96, initializer_range=0.3, **sizes
    )
    return transformers.MoonshineForConditionalGeneration(config).eval()


def test_moonshine():
    target, mask = moonshine(), torch.arange(8000) < torch.tensor([[8000], [5000], [8000]])
    inputs = {"input_values": torch.randn(3, 8000), "attention_mask": mask.long()}
    assert_equals_greedy(target, perturbed(target, 0.03), inputs, max_new_tokens=40, repetition_penalty=1.3)


def test_t5gemma_rolls_back_well_past_its_sliding_window():
    torch.manual_seed(0)
    half = {"vocab_size": 200, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "sliding_window": 4}
    half |= {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16, "initializer_range": 0.5}
    config = transformers.T5GemmaConfig(
        encoder=dict(half), decoder=dict(half), vocab_size=200, initializer_range=0.5, tie_word_embeddings=False
    )
    target = transformers.T5GemmaForConditionalGeneration(config).eval()
    target.lm_head.out_proj.weight.data = 10 * torch.randn_like(target.lm_head.out_proj.weight)
    inputs = {"input_ids": torch.randint(3, 200, (3, 9))}
    rows = assert_equals_greedy(target, perturbed(target, 0.04), inputs, max_new_tokens=120, min_new_tokens=120)
    assert all(len(set(row.generated)) > 10 and not all(row.from_draft[-60:]) for row in rows)


def test_a_model_that_cannot_be_rolled_back_is_refused_by_name():
    config = transformers.BartConfig(
        vocab_size=9, d_model=16, encoder_layers=1, decoder_layers=1, encoder_ffn_dim=8, decoder_ffn_dim=8
    )
    with pytest.raises(WhisperSpecError, match="BartForConditionalGeneration"):
        speculative_generate(transformers.BartForConditionalGeneration(config), None, torch.ones(1, 3).long())
    with pytest.raises(WhisperSpecError, match="greedy"):
        speculative_generate(moonshine(), None, torch.randn(1, 4000), num_beams=3)


@pytest.mark.filterwarnings("ignore:.*token limit")
def test_transcriber_takes_a_moonshine_folder(tmp_path):
    target, vocabulary = moonshine(), Tokenizer(models.WordLevel({f"w{i}": i for i in range(200)}, "w0"))
    vocabulary.pre_tokenizer = pre_tokenizers.Whitespace()
    for name, model in (("target", target), ("draft", perturbed(target, 0.03))):
        model.save_pretrained(tmp_path / name)
        transformers.PreTrainedTokenizerFast(tokenizer_object=vocabulary).save_pretrained(tmp_path / name)
    audio = sample("hello.wav")
    transcript = Transcriber(tmp_path / "target", tmp_path / "draft", device="cpu").transcribe(audio, vad=False)
    expected = [t for t in target.generate(torch.tensor(audio)[None], max_length=40)[0, 1:].tolist() if t != 2]
    assert tokens(transcript) == expected and transcript.text == " ".join(f"w{token}" for token in expected)
    assert transcript.stats.accepted > 0


def test_what_would_silently_differ_from_generate_is_refused():
    with pytest.raises(WhisperSpecError, match="greedy"):
        speculative_generate(
            moonshine(), None, torch.randn(1, 4000), generation_config=transformers.GenerationConfig(num_beams=4)
        )
    whisper = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    with pytest.raises(WhisperSpecError, match="30 s"):
        speculative_generate(whisper, None, torch.randn(1, 80, 3700))
