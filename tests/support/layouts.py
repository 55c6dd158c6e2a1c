"""Other speech models than Whisper, in their own layouts and with their own processors. They are tiny and random,
since most of the real ones cannot be fetched everywhere."""

import copy
import json

import sentencepiece
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

VOCAB_SIZE = 200
END_TOKEN = 2
LAYOUTS = ("canary", "cohere_asr", "cohere_asr_v2", "moonshine", "moonshine_streaming", "speech_to_text")

_LANGUAGES = ("en", "de", "fr")
_CONTROLS = ("startofcontext", "startoftranscript", "emo:undefined", "pnc", "noitn", "notimestamp", "nodiarize")
_SPECIAL = [f"<|{name}|>" for name in (*_CONTROLS, *_LANGUAGES, "unklang")]
_IDS = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": END_TOKEN}
_LAYERS = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
_SPREAD = {"initializer_range": 0.3}
_DECODER = _LAYERS | _SPREAD | _IDS | {"vocab_size": VOCAB_SIZE, "head_dim": 16}
_CONFORMER = _LAYERS | _SPREAD | {"num_mel_bins": 128, "subsampling_conv_channels": 4}
_TEMPLATES = {
    "canary": "<|startofcontext|><|{{ asked.source_language }}|><|{{ asked.target_language }}|><|pnc|>",
    "cohere_asr_v2": "<|startofcontext|><|{{ asked.language or 'unklang' }}|><|pnc|>",
}


def random_moonshine():
    """The same tiny model at every call."""
    torch.manual_seed(0)
    config = transformers.MoonshineConfig(
        vocab_size=VOCAB_SIZE,
        hidden_size=64,
        intermediate_size=96,
        initializer_range=0.3,
        encoder_num_hidden_layers=2,
        decoder_num_hidden_layers=2,
        encoder_num_attention_heads=2,
        decoder_num_attention_heads=2,
    )
    return transformers.MoonshineForConditionalGeneration(config).eval()


def perturbed(model, noise):
    """A draft that is sometimes right."""
    draft = copy.deepcopy(model)
    for weight in draft.parameters():
        spread = weight.data.std() if weight.numel() > 1 else 0
        weight.data += noise * spread * torch.randn_like(weight)
    return draft


def moonshine_folder(folder, noise=0.0):
    """Saves a checkpoint with no processor, whose token i is the word `wi`. With a noise of 0.03 it is a draft.
    It may not end its text, and transcribing then warns of the token limit."""
    perturbed(random_moonshine(), noise).save_pretrained(folder)
    words = {"</s>" if i == END_TOKEN else f"w{i}": i for i in range(VOCAB_SIZE)}
    vocabulary = Tokenizer(models.WordLevel(words, "w0"))
    vocabulary.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=vocabulary, eos_token="</s>").save_pretrained(folder)
    return folder


def _config(layout):
    whole = _IDS | _SPREAD | {"vocab_size": VOCAB_SIZE, "decoder_start_token_id": 4, "tie_word_embeddings": False}
    parakeet = _CONFORMER | {"model_type": "parakeet_encoder"}
    if layout == "canary":
        decoder = _DECODER | {"num_key_value_heads": 2}
        return transformers.CanaryConfig(encoder_config=parakeet, decoder_config=decoder, **whole)
    if layout == "cohere_asr":
        return transformers.CohereAsrConfig(encoder_config=parakeet | {"hidden_size": 48}, **_DECODER | whole)
    if layout == "cohere_asr_v2":
        return transformers.CohereAsrV2Config(
            encoder_config=_CONFORMER | {"hidden_size": 48},
            decoder_config=_DECODER | {"num_key_value_heads": 1},
            alignment_head_config={"word_timestamp_layer": 0, "word_boundary_layer": 1, "vocab_size": 9},
            **whole,
        )
    if layout == "moonshine_streaming":
        encoder = _LAYERS | _SPREAD | {"num_key_value_heads": 2, "sliding_windows": [[16, 4], [16, 0]]}
        return transformers.MoonshineStreamingConfig(encoder_config=encoder, num_key_value_heads=2, **_DECODER | whole)
    halves = {"layers": 2, "attention_heads": 2, "ffn_dim": 48}
    sizes = {f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in halves.items()}
    return transformers.Speech2TextConfig(d_model=32, conv_channels=32, init_std=0.3, **sizes, **whole)


def random_model(layout):
    """The same at every call."""
    if layout == "moonshine":
        return random_moonshine()
    torch.manual_seed(0)
    return transformers.AutoModelForSpeechSeq2Seq.from_config(_config(layout)).eval()


def _vocabulary():
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *_SPECIAL]
    return {piece: token for token, piece in enumerate(pieces + [f"▁w{i}" for i in range(len(pieces), VOCAB_SIZE)])}


def _tokenizer():
    """As SentencePiece's does, it drops the space that a text starts with."""
    pieces = Tokenizer(models.WordLevel(_vocabulary(), "<unk>"))
    pieces.pre_tokenizer, pieces.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    names = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=pieces, extra_special_tokens=_SPECIAL, **names)


def _sentencepiece_tokenizer(folder):
    (folder / "vocab.json").write_text(json.dumps(_vocabulary()))
    words = iter(f"w{i}" for i in range(VOCAB_SIZE))
    with (folder / "sentencepiece.bpe.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=words, model_writer=file, model_type="word", vocab_size=VOCAB_SIZE, minloglevel=2
        )
    return transformers.Speech2TextTokenizer(folder / "vocab.json", str(folder / "sentencepiece.bpe.model"))


def processor_of(layout, folder):
    template = "{% set asked = messages[0].content[1] %}" + _TEMPLATES.get(layout, "")
    samples = transformers.Wav2Vec2FeatureExtractor(do_normalize=False, return_attention_mask=True)
    if layout == "canary":
        return transformers.CanaryProcessor(transformers.ParakeetFeatureExtractor(128), _tokenizer(), template)
    if layout == "cohere_asr":
        return transformers.CohereAsrProcessor(transformers.CohereAsrFeatureExtractor(), _tokenizer())
    if layout == "cohere_asr_v2":
        extractor = transformers.CohereAsrFeatureExtractor()
        return transformers.CohereAsrV2Processor(extractor, _tokenizer(), _tokenizer(), template)
    if layout == "moonshine":
        return transformers.Wav2Vec2Processor(samples, _tokenizer())
    if layout == "moonshine_streaming":
        return transformers.MoonshineStreamingProcessor(samples, _tokenizer())
    extractor = transformers.Speech2TextFeatureExtractor()
    return transformers.Speech2TextProcessor(extractor, _sentencepiece_tokenizer(folder))


def inputs_of(processor, audio, language="en"):
    """As each model's own documentation makes them."""
    if hasattr(processor, "apply_transcription_request"):
        return processor.apply_transcription_request(audio, language)
    if isinstance(processor, transformers.CohereAsrProcessor):
        return processor(audio, language=language, sampling_rate=16000, return_tensors="pt")
    return processor(audio=audio, sampling_rate=16000, return_tensors="pt", padding=True)


def layout_folder(layout, folder, noise=0.0, **generation):
    """With a noise of 0.03 it is a draft for the one without."""
    model = perturbed(random_model(layout), noise)
    model.generation_config.update(**generation)
    model.save_pretrained(folder)
    processor_of(layout, folder).save_pretrained(folder)
    return folder
