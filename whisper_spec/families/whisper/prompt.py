"""The text that the model is shown before each window."""

from itertools import chain

from whisper_spec.families.family import Context
from whisper_spec.families.glossary import read_glossary
from whisper_spec.families.whisper.segments import split_words
from whisper_spec.families.whisper.vocabulary import Vocabulary
from whisper_spec.options import DecodeOptions

MAX_ADDED_TOKENS = 10  # to the context: its timestamps, the token before it, and the four that start a transcript
_SEGMENT_WORDS = 10
_SEGMENT_BOUNDS = (0, 2.36, 4.84)  # seconds; shown round timestamps, the model rounds its own too
_EARLIER_SECONDS = 20


def max_context_tokens(max_length: int) -> int:
    """Half of the decoder, as in training; the transcript needs the rest."""
    return max_length // 2 - 1


def fixed_context(options: DecodeOptions, vocabulary: Vocabulary, max_length: int) -> Context:
    """The initial prompt, then as many whole glossary terms as fit."""
    limit = max_context_tokens(max_length)
    prompt = " ".join(str(options.initial_prompt or "").split())
    tokens = vocabulary.encode(f" {prompt}") if prompt else []
    losses = [f"the first {len(tokens) - limit} tokens of the initial prompt"] if len(tokens) > limit else []
    tokens = tokens[-limit:]  # as Whisper does
    terms = read_glossary(options)
    for index, term in enumerate(terms):
        more = vocabulary.encode(f" {term}{',' if index + 1 < len(terms) else '.'}")
        if len(tokens) + len(more) > limit:
            losses.append(f"{len(terms) - index} glossary terms, from {term!r} on")
            break
        tokens += more
    if not losses:
        return Context(tokens)
    return Context(tokens, f"The prompt is capped at {limit} tokens, which leaves out {' and '.join(losses)}.")


def prefix_tokens(options: DecodeOptions, vocabulary: Vocabulary) -> list[int]:
    """What the window's text is made to start with."""
    prefix = " ".join(str(options.prefix or "").split())
    if not prefix:
        return []
    opening = [vocabulary.first_timestamp] if options.timestamps else []
    return opening + vocabulary.encode(f" {prefix}")


def as_segments(context: list[int], vocabulary: Vocabulary) -> list[int]:
    """The text with its end laid out as two short timed segments. Whisper copies the form of what it is shown,
    and after bare text it may give a whole window as one segment."""
    words = [word.tokens for word in split_words(context, vocabulary)]
    if not words:
        return []
    segment_words = min((len(words) + 1) // 2, _SEGMENT_WORDS)
    earlier = words[: -2 * segment_words]
    first = words[len(earlier) :][:segment_words]
    second = words[len(earlier) + segment_words :]

    start_seconds = _EARLIER_SECONDS if earlier else 0
    start, middle, end = (vocabulary.timestamp(start_seconds + seconds) for seconds in _SEGMENT_BOUNDS)
    tokens = [*chain(*earlier), start] if earlier else []
    tokens += [start, *chain(*first), middle]
    if second:
        tokens += [middle, *chain(*second), end]
    return tokens
