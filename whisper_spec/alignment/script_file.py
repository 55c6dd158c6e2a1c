"""The file that holds the text to align."""

from pathlib import Path
from typing import NamedTuple

from whisper_spec.alignment.script import Speakers, n_visible
from whisper_spec.errors import FileError
from whisper_spec.transcript.spoken_lines import joined_lines, read_spoken_lines

# These are text too, so their markup would be timed as words.
_UNREAD_FORMATS = {"{\\rtf": "rich text", "[Script Info]": "SubStation Alpha", "<?xml": "XML", "<tt ": "TTML"}


class Script(NamedTuple):
    text: str
    speakers: Speakers


def read_script(path: Path) -> Script:
    lines = read_spoken_lines(path)
    text = joined_lines(lines, "\n")  # in text without spaces, a line's end is not one
    if not text:
        raise FileError(f"{path} has no words to align. Give a script, subtitles or a transcript.")
    for opening, name in _UNREAD_FORMATS.items():
        if text.startswith(opening):
            raise FileError(f"{path} is {name}. Save it as plain text, SRT or WebVTT.")
    speakers = [line.speaker for line in lines for _ in range(n_visible(line.text))]
    return Script(text, speakers)
