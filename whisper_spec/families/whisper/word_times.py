"""Timing a decoded window's words, while its row still holds the window."""

import math

from whisper_spec.backends.interface import CachedDecoder
from whisper_spec.families.whisper.alignment import alignment_heads, spoken_tokens, time_words, token_starts
from whisper_spec.families.whisper.traits import Traits
from whisper_spec.families.whisper.vocabulary import SECONDS_PER_TIMESTAMP
from whisper_spec.window import Window

_PAUSE_SECONDS = 0.45


def add_word_times(window: Window, traits: Traits, decoder: CachedDecoder, index: int) -> None:
    """A pass of the target alone over the text alone, so neither the draft nor the prompt has a say."""
    assert window.kept
    vocabulary, audio = traits.vocabulary, window.audio
    heads = alignment_heads(traits.generation, traits.shape.decoder_layers, traits.shape.decoder_attention_heads)
    prompt = vocabulary.prompt(str(window.language), window.options.task, timestamps=False)
    attention = decoder.cross_attention(index, prompt + spoken_tokens(window.passages, vocabulary), heads)

    # A position predicts the token after it, so the prompt's last stands for the first of the text.
    n_frames = math.ceil(audio.seconds / SECONDS_PER_TIMESTAMP)
    offsets = token_starts(head[len(prompt) - 1 :, :n_frames] for head in attention)
    starts = [audio.start_seconds + seconds for seconds in offsets]
    time_words(window.passages, window.kept.logprobs, starts, audio.stretches(_PAUSE_SECONDS), vocabulary)
