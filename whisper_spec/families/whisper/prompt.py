"""The text that the model is shown before each window."""

import re
from itertools import chain

from whisper_spec.families.family import Context
from whisper_spec.families.glossary import read_glossary
from whisper_spec.families.whisper.segments import Words
from whisper_spec.families.whisper.traits import Traits
from whisper_spec.families.whisper.vocabulary import Vocabulary
from whisper_spec.families.words import split_words
from whisper_spec.options import DecodeOptions
from whisper_spec.window import Window

MAX_ADDED_TOKENS = 10  # to the context: its timestamps, the token before it, and the four that start a transcript
ALWAYS_PRIMED = "zh"
_PRIMERS = {
    "zh": ("好的，我们明白了。", "那么，就这样吧。"),
    "ja": ("はい、わかりました。", "では、そうしましょう。"),
}
_PRIMER_BOUNDS = (2.36, 3.2, 5.4)  # seconds: the first sentence's end, and the second's start and end
_PRIMER_FORM = " {}, {} {}. {} {}? {}."
_PRIMER_WORDS = 6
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


def window_prompt(window: Window, context: list[int], timestamps: bool, traits: Traits) -> list[int]:
    """The context, as much of the text before the window as then fits, and the tokens that start a transcript."""
    vocabulary = traits.vocabulary
    room = max_context_tokens(traits.shape.max_target_positions) - len(context)
    previous = window.previous_tokens
    if timestamps != window.options.timestamps:
        previous = vocabulary.text_tokens(previous)
    primer = [] if previous else _first_primer(window, timestamps, traits)
    if timestamps and not window.is_single_pass:
        context = as_segments(context, vocabulary)
    context = (primer if len(primer) <= room else []) + context + previous[max(len(previous) - room, 0) :]
    return vocabulary.prompt(str(window.language), window.options.task, timestamps, context)


def _first_primer(window: Window, timestamps: bool, traits: Traits) -> list[int]:
    """Whisper punctuates as the text before it does. With none, it seldom punctuates Chinese."""
    is_wanted = window.language == ALWAYS_PRIMED and traits.punctuates(window.language)
    if not is_wanted or window.options.task != "transcribe" or window.is_single_pass:
        return []
    first, second = map(traits.vocabulary.encode, _PRIMERS[ALWAYS_PRIMED])
    first_end, start, end = map(traits.vocabulary.timestamp, _PRIMER_BOUNDS)
    return [*first, first_end, start, *second, end] if timestamps else first + second


def primer_from(words: Words, window: Window, traits: Traits) -> list[int]:
    """The user's context, and then punctuated text in the words' own language. They are taken backwards and far apart,
    since the model would skip speech that repeats them."""
    picked = [word.spelling for word in words[:: -(len(words) // _PRIMER_WORDS)]]
    made_up = re.sub(r"(?:^|[.?]) \w", lambda opening: opening[0].upper(), _PRIMER_FORM.format(*picked))
    tokens = window.request.context + traits.vocabulary.encode("".join(_PRIMERS.get(str(window.language), [made_up])))
    return tokens[-max_context_tokens(traits.shape.max_target_positions) :]


def prefix_tokens(options: DecodeOptions, vocabulary: Vocabulary, timestamps: bool) -> list[int]:
    """What the window's text is made to start with."""
    prefix = " ".join(str(options.prefix or "").split())
    if not prefix:
        return []
    opening = [vocabulary.first_timestamp] if timestamps else []
    return opening + vocabulary.encode(f" {prefix}")


def as_segments(context: list[int], vocabulary: Vocabulary) -> list[int]:
    """The text with its end laid out as two short timed segments. Whisper copies the form of what it is shown,
    and after bare text it may give a whole window as one segment."""
    words = [word.tokens for word in split_words(context, vocabulary.decode)]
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
