"""The spoken words in a script, a subtitle file or a saved transcript."""

import html
import os
import re
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from whisper_spec.errors import FileError
from whisper_spec.options import DecodeOptions
from whisper_spec.system.text_file import parse_json, read_text
from whisper_spec.transcript.transcript import Transcript

_CUE_TIMES = re.compile(r"\d\ *-->\ *\d")
_SUBTITLE_MARKUP = re.compile(
    r"""^(?:.*\n)?.*\d\ *-->.*$   # a cue's times, with its number
    | </?[a-z\d][^<>\n]*>         # a tag; it stops at the next <, or each would search the whole line
    | \u2060""",
    re.MULTILINE | re.VERBOSE,
)
_SRT_OVERRIDE = re.compile(r"\{\\[^{}\n]*\}")  # such as {\an8}, which in WebVTT is text
_VTT_METADATA = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")
_LABELS = re.compile(r"^start\tend\ttext$|^\d+\t\d+\t|\[channel \d+\]|^\[\d+:\d\d:\d\d\]", re.MULTILINE)


class Line(NamedTuple):
    """A line of the file, or a segment of a JSON transcript, which also tells how it was closed."""

    text: str  # with its leading space
    window_seconds: float | None = None  # where its window started
    last_token: int | None = None


def read_draft_lines(options: DecodeOptions) -> list[Line]:
    """Of `draft_text`, which is a file or its lines."""
    if not options.draft_text:
        return []
    if isinstance(options.draft_text, str | os.PathLike):
        return read_spoken_lines(Path(options.draft_text))
    return _plain_lines("\n".join(options.draft_text))


def read_spoken_text(path: Path, between_lines: str = " ") -> str:
    lines = (re.sub("^ ", between_lines, line.text) for line in read_spoken_lines(path))
    return "".join(lines).strip()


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
        if "format_version" in stored:  # ours, in which a segment's text is what counts
            return [Line(segment.text) for segment in Transcript.load(path).segments]
    elif text.startswith("WEBVTT") or _CUE_TIMES.search(text):
        text = _cue_text(text)
    return _plain_lines(_LABELS.sub("", text))


def _plain_lines(text: str) -> list[Line]:
    return [Line(" " + " ".join(line.split())) for line in text.splitlines() if line.strip()]


def _cue_text(subtitles: str) -> str:
    if not subtitles.startswith("WEBVTT"):
        subtitles = _SRT_OVERRIDE.sub("", subtitles)
    blocks = [block.strip() for block in subtitles.split("\n\n")]
    cues = [block for block in blocks if _CUE_TIMES.search(block) or not _VTT_METADATA.match(block)]
    texts = [_SUBTITLE_MARKUP.sub("", cue).strip() for cue in cues]
    if "<u>" in subtitles:  # highlighting repeats each cue once for every word
        texts = [text for text, _ in groupby(filter(None, texts))]
    return html.unescape("\n".join(texts))


def _segment_lines(stored: Any) -> list[Line]:
    """Empty unless the segments have the fields that ours and openai-whisper's do."""
    try:
        return [
            Line(str(each["text"]), int(each["seek"]) / 100, int(each["tokens"][-1])) for each in stored["segments"]
        ]
    except (ValueError, LookupError, TypeError, OverflowError):
        return []
