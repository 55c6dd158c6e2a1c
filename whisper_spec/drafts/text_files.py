"""The spoken words in a script, a subtitle file or a saved transcript."""

import html
import re
from itertools import groupby
from pathlib import Path

from whisper_spec.errors import FileError
from whisper_spec.system.text_file import parse_json, read_text

_NOT_SPOKEN = re.compile(
    r"""^(?:.*\n)?.*\d\ *-->.*$   # a cue's times, with its number
    | </?[a-z\d][^<>\n]*>         # a tag; it stops at the next <, or each would search the whole line
    | ^WEBVTT.*$ | \u2060
    | ^start\tend\ttext$ | ^\d+\t\d+\t | \[channel\ \d+\]""",
    re.MULTILINE | re.VERBOSE,
)


def read_spoken_text(path: Path) -> str:
    text = read_text(path)
    if path.suffix.lower() == ".json":
        try:
            text = str(parse_json(text)["text"])
        except (ValueError, KeyError, TypeError):
            raise FileError(f'{path} is not a JSON transcript with a "text" key. Give one, or plain text.') from None
    # Highlighted subtitles repeat each cue once for every word.
    blocks = groupby(filter(None, (block.strip() for block in _NOT_SPOKEN.sub("", text).split("\n\n"))))
    return " ".join(html.unescape(" ".join(block for block, _ in blocks)).split())
