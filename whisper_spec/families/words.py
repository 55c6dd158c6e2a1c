"""Tokens as words."""

from collections.abc import Callable

from whisper_spec.languages import UNSPACED_LETTER, is_spoken
from whisper_spec.transcript.decoded import DecodedWord

Decode = Callable[[list[int]], str]

BROKEN = "\ufffd"  # what part of a character's bytes decodes to
_MAX_TOKENS_A_CHARACTER = 4
_CLOSING_MARKS = ".,!?:;%»)]"
_OPENING_BRACKETS = ("「", "『", "（", "《")


def split_words(tokens: list[int], decode: Decode) -> list[DecodedWord]:
    words: list[DecodedWord] = []
    start = 0
    while start < len(tokens):
        end = _end_of_character(tokens, start, decode)
        text = decode(tokens[start:end]).replace(BROKEN, "")
        if words and not _begins_a_word(words[-1].text, text):
            words[-1].tokens += tokens[start:end]
            words[-1].text += text
        else:
            words.append(DecodedWord(tokens[start:end], text))
        start = end
    return words


def _end_of_character(tokens: list[int], start: int, decode: Decode) -> int:
    """Where the shortest run from `start` that decodes to whole characters ends. Without one, after one token."""
    last_end = min(start + 2 * _MAX_TOKENS_A_CHARACTER, len(tokens))
    for end in range(start + 1, last_end + 1):
        if not decode(tokens[start:end]).endswith(BROKEN):
            return end
    return start + 1


def _begins_a_word(before: str, text: str) -> bool:
    if not any(map(is_spoken, before)):  # an opening quote or dash joins its word
        return False
    marks = text.strip()
    if marks and all(mark in _CLOSING_MARKS for mark in marks):  # French spaces these
        return False
    if text[:1].isspace() or text.startswith(_OPENING_BRACKETS):
        return True
    if not text[:1].isalnum() or before.endswith(_OPENING_BRACKETS):
        return False
    return bool(UNSPACED_LETTER.search(before[-1:] + text[0]))
