"""The user's text: read from its file, and divided into words."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from whisper_spec.errors import FileError
from whisper_spec.languages import UNSPACED_LETTER, is_unspaced
from whisper_spec.transcript.boundaries import split_words
from whisper_spec.transcript.spoken_lines import plain_lines, read_spoken_lines
from whisper_spec.transcript.tables import CSV_HEADER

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
    CSV_HEADER.strip(): "a table",
}


def script_words(text: str) -> list[str]:
    """Each with its leading space. Where there are no spaces a word is a character, and a line's end is no space."""
    if not is_unspaced(text):
        return [f" {word}" for word in text.split()]
    lines = [line.text.lstrip() for line in plain_lines(text)]
    unwrapped = _WRAPPED_LINE.sub("", "\n".join(lines))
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


class Label(NamedTuple):
    """Where a speaker may begin in a script's text. One with no length is certain, as a JSON segment's speaker is."""

    start: int
    end: int
    name: str | None


class Script(NamedTuple):
    text: str
    speakers: list[Label]


def without_labels(text: str, labels: Sequence[Label]) -> str:
    starts = [0, *(label.end for label in labels)]
    ends = [*(label.start for label in labels), len(text)]
    return "".join(text[start:end] for start, end in zip(starts, ends, strict=True))


def read_script(path: Path) -> Script:
    text = ""
    labels: list[Label] = []
    for line in read_spoken_lines(path):
        if line.label or line.text.startswith(" "):
            text += "\n"  # in text without spaces, a line's end is not one
        if line.speaker is not None:
            labels.append(Label(len(text), len(text) + len(line.label), line.speaker or None))
        text += line.label + line.text.removeprefix(" ")
        if line.speaker and not line.label:  # a typed label holds until the next, and this one for its own line
            labels.append(Label(len(text), len(text), None))
    if not text.strip():
        raise FileError(f"{path} has no words to align. Give a script, subtitles or a transcript.")
    for opening, name in _UNREAD_FORMATS.items():
        if text.lstrip().lower().startswith(opening):
            raise FileError(f"{path} is {name}. Save it as plain text, SRT or WebVTT.")
    return Script(text, labels)
