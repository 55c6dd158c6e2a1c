"""The user's text: read from its file, and divided into words."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from whisper_spec.errors import FileError, OptionError
from whisper_spec.languages import UNSPACED_LETTER, is_unspaced
from whisper_spec.transcript.boundaries import split_words
from whisper_spec.transcript.spoken_lines import joined_lines, read_spoken_lines

Speakers = Sequence[str | None]  # of each character of a script that is not a space

_WRAPPED_LINE = re.compile(rf"(?<={UNSPACED_LETTER.pattern})\n(?={UNSPACED_LETTER.pattern})")
# These are text too, so their markup would be timed as words.
_UNREAD_FORMATS = {
    "{\\rtf": "rich text",
    "[script info]": "SubStation Alpha",
    "<?xml": "XML",
    "<tt ": "TTML",
    "<!doctype": "HTML",
    "<html": "HTML",
}


def check_script(text: object) -> None:
    if not isinstance(text, str):
        raise OptionError(f"text must be a string, not {type(text).__name__}. For a file, pass its contents.")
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


class Script(NamedTuple):
    text: str
    speakers: Speakers


def read_script(path: Path) -> Script:
    lines = read_spoken_lines(path)
    text = joined_lines(lines, "\n")  # in text without spaces, a line's end is not one
    if not text:
        raise FileError(f"{path} has no words to align. Give a script, subtitles or a transcript.")
    for opening, name in _UNREAD_FORMATS.items():
        if text[: len(opening)].lower() == opening:
            raise FileError(f"{path} is {name}. Save it as plain text, SRT or WebVTT.")
    speakers = [line.speaker for line in lines for _ in range(n_visible(line.text))]
    return Script(text, speakers)
