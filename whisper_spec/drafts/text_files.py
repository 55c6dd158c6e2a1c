"""The spoken words in a script, a subtitle file or a saved transcript."""

import html
import re
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from whisper_spec.errors import FileError
from whisper_spec.system.text_file import parse_json, read_text

_NOT_SPOKEN = re.compile(
    r"""^(?:.*\n)?.*\d\ *-->.*$   # a cue's times, with its number
    | </?[a-z\d][^<>\n]*>         # a tag; it stops at the next <, or each would search the whole line
    | ^WEBVTT.*$ | \u2060
    | ^start\tend\ttext$ | ^\d+\t\d+\t | \[channel\ \d+\]""",
    re.MULTILINE | re.VERBOSE,
)


class Line(NamedTuple):
    """A line of the file, or a segment of a JSON transcript, which also tells how it was closed."""

    text: str  # with its leading space
    window_seconds: float | None = None  # where its window started
    last_token: int | None = None


def read_spoken_text(path: Path) -> str:
    return "".join(line.text for line in read_spoken_lines(path)).strip()


def read_spoken_lines(path: Path) -> list[Line]:
    text = read_text(path)
    if path.suffix.lower() == ".json":
        try:
            stored = parse_json(text)
            text = str(stored["text"])
        except (ValueError, KeyError, TypeError):
            raise FileError(f'{path} is not a JSON transcript with a "text" key. Give one, or plain text.') from None
        segments = _segment_lines(stored)
        if "".join(line.text for line in segments).strip() == text.strip():
            return segments
    # Highlighted subtitles repeat each cue once for every word.
    blocks = groupby(filter(None, (block.strip() for block in _NOT_SPOKEN.sub("", text).split("\n\n"))))
    lines = html.unescape("\n".join(block for block, _ in blocks)).splitlines()
    return [Line(" " + " ".join(line.split())) for line in lines if line.strip()]


def _segment_lines(stored: Any) -> list[Line]:
    """Empty unless the segments have the fields that ours and openai-whisper's do."""
    try:
        return [
            Line(str(each["text"]), int(each["seek"]) / 100, int(each["tokens"][-1])) for each in stored["segments"]
        ]
    except (ValueError, LookupError, TypeError, OverflowError):
        return []
