"""The text that the model is shown before each window."""

import warnings
from pathlib import Path

from whisper_spec.errors import WhisperSpecWarning
from whisper_spec.options import DecodeOptions
from whisper_spec.text_file import read_text
from whisper_spec.whisper.vocabulary import Vocabulary


def read_glossary(options: DecodeOptions) -> list[str]:
    if options.glossary is None:
        return []
    text = read_text(Path(options.glossary))
    # A spreadsheet leaves separators after a term, and quotes around it.
    terms = (" ".join(line.split()).strip(',;" ') for line in text.splitlines())
    return list(dict.fromkeys(filter(None, terms)))


def max_context_tokens(max_length: int) -> int:
    """Half of the decoder, as in training; the transcript needs the rest."""
    return max_length // 2 - 1


def fixed_context(options: DecodeOptions, vocabulary: Vocabulary, max_length: int) -> list[int]:
    """The initial prompt, then as many whole glossary terms as fit."""
    limit = max_context_tokens(max_length)
    prompt = " ".join(str(options.initial_prompt or "").split())
    tokens = vocabulary.encode(f" {prompt}") if prompt else []
    losses = [f"the last {len(tokens) - limit} tokens of the initial prompt"] if len(tokens) > limit else []
    terms = read_glossary(options)
    for index, term in enumerate(terms):
        more = vocabulary.encode(f" {term}{',' if index + 1 < len(terms) else '.'}")
        if len(tokens) + len(more) > limit:
            losses.append(f"{len(terms) - index} glossary terms, from {term!r} on")
            break
        tokens += more
    if losses:
        message = f"The prompt is capped at {limit} tokens, which leaves out {' and '.join(losses)}."
        warnings.warn(message, WhisperSpecWarning, stacklevel=2)
    return tokens[:limit]
