"""Moonshine with random weights, since the real checkpoints cannot be fetched everywhere."""

import copy

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

VOCAB_SIZE = 200
END_TOKEN = 2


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
        weight.data += noise * weight.data.std().nan_to_num() * torch.randn_like(weight)
    return draft


def moonshine_folder(folder, noise=0.0):
    """Saves a checkpoint whose token i is the word `wi`. With a noise of 0.03 it is a draft for the one without.
    It may not end its text, and transcribing then warns of the token limit."""
    perturbed(random_moonshine(), noise).save_pretrained(folder)
    words = {"</s>" if i == END_TOKEN else f"w{i}": i for i in range(VOCAB_SIZE)}
    vocabulary = Tokenizer(models.WordLevel(words, "w0"))
    vocabulary.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=vocabulary, eos_token="</s>").save_pretrained(folder)
    return folder
