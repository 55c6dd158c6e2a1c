"""The user's text, as words."""

import re
import unicodedata
from collections.abc import Sequence

from whisper_spec.errors import OptionError
from whisper_spec.languages import UNSPACED_LETTER, is_unspaced
from whisper_spec.transcript.boundaries import split_words

Speakers = Sequence[str | None]  # of each character of a script that is not a space

_WRAPPED_LINE = re.compile(rf"(?<={UNSPACED_LETTER.pattern})\n(?={UNSPACED_LETTER.pattern})")


def check_script(text: object) -> None:
    if not isinstance(text, str):
        raise OptionError(f"text must be a string, not {type(text).__name__}. For a file, give what it holds.")
    if not text.strip():
        raise OptionError("The text has no words to align. Give the words that are spoken.")


def script_lines(text: str) -> list[str]:
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def script_words(text: str) -> list[str]:
    """Each with its leading space. Where there are no spaces a word is a character, and a line's end is no space."""
    if not is_unspaced(text):
        return [f" {word}" for word in text.split()]
    unwrapped = _WRAPPED_LINE.sub("", "\n".join(script_lines(text)))
    words = split_words(unwrapped.replace("\n", " "))
    for index in range(len(words) - 1):
        while words[index] and is_opening_mark(words[index][-1]):  # it goes with the next word
            words[index + 1] = words[index][-1] + words[index + 1]
            words[index] = words[index][:-1]
        if words[index].isspace():
            words[index + 1] = f" {words[index + 1]}"
    return [word for word in words if word.strip()]


def n_visible(text: str) -> int:
    """Its characters but for spaces, which are all that dividing it into lines or words changes."""
    return len("".join(text.split()))


def is_opening_mark(character: str) -> bool:
    return unicodedata.category(character) in ("Ps", "Pi")
