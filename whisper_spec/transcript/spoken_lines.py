"""The spoken words in a script, a subtitle file or a saved transcript."""

import html
import re
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from whisper_spec.errors import FileError, first_line
from whisper_spec.system.text_file import parse_json, read_text
from whisper_spec.transcript.transcript import Transcript

_CLOCK = r"\d+:[\d:.,]+"
# They open their line, so an arrow in prose is not one.
_CUE_TIMES = re.compile(rf"^[ \t]*{_CLOCK}[ \t]*-->[ \t]*\d.*", re.MULTILINE)
_SBV_TIMES = re.compile(r"^\d+:\d\d:\d\d\.\d+,\d+:\d\d:\d\d\.\d+$", re.MULTILINE)
_TSV_HEADER = "start\tend\ttext\n"
_TSV_CELL = re.compile(r"^\d+\t\d+\t(?:'(?=[-=+@]))?(.*)", re.MULTILINE)  # without the guard against formulas
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')
_SUBTITLE_MARKUP = re.compile(
    rf"""(?:\A.*\n|^\ *\d+\ *\n)?{_CUE_TIMES.pattern}  # a cue's times, with its name or number
    | <rt>[^<>\n]*                # how the characters before it are read
    | </?[a-z\d][^<>\n]*>         # a tag; it stops at the next <, or each would search the whole line
    | \u2060""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_EMPTY_LINE = re.compile(r"\n[ \t]*\n")
_SRT_OVERRIDE = re.compile(r"\{\\[^{}\n]*\}")  # such as {\an8}, which in WebVTT is text
_VTT_METADATA = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")
_LABELS = re.compile(
    rf"""^start\tend\ttext$ | ^\d+\t\d+\t       # TSV
    | \[channel\ \d+\]
    | ^\[{_CLOCK}(?:\ -->\ {_CLOCK})?\]         # a time mark, LRC, or what openai-whisper and whisper.cpp print
    | ^\[[\d.]+s\ ->\ [\d.]+s\]                 # what faster-whisper's example prints""",
    re.MULTILINE | re.VERBOSE,
)


class Line(NamedTuple):
    """A line of the file, or a segment of a JSON transcript, which also tells how it was closed."""

    text: str  # with its leading space
    window_seconds: float | None = None  # where its window started
    last_token: int | None = None
    speaker: str | None = None


def joined_lines(lines: list[Line], between_lines: str) -> str:
    return "".join(re.sub("^ ", between_lines, line.text) for line in lines).strip()


def read_spoken_lines(path: Path) -> list[Line]:
    text = read_text(path)
    if path.suffix.lower() == ".json":
        try:
            stored = parse_json(text)
            text = str(stored["text"])
        except ValueError as error:
            raise FileError(f"{path} is not a JSON transcript: {first_line(error)}.") from None
        except (KeyError, TypeError):
            raise FileError(f'{path} is not a JSON transcript with a "text" key. Give one, or plain text.') from None
        segments = _segment_lines(stored)
        if "".join(line.text for line in segments).strip() == text.strip():
            return segments
        if "format_version" in stored:  # ours, in which a segment's text is what counts
            return [Line(segment.text, speaker=segment.speaker) for segment in Transcript.load(path).segments]
    return spoken_lines(text)


def spoken_lines(text: str) -> list[Line]:
    """Without the times, markup and labels of whichever format the text is in."""
    if text.startswith("WEBVTT") or _CUE_TIMES.search(text):
        text = _cue_text(text)
    elif text.startswith(_TSV_HEADER):
        text = _TSV_CELL.sub(_cell_text, text)
    return plain_lines(_LABELS.sub("", _SBV_TIMES.sub("", text)))


def _cell_text(row: re.Match[str]) -> str:
    """openai-whisper quotes no cell, so a quotation mark need not be one that a spreadsheet would take away."""
    quoted = _QUOTED_CELL.fullmatch(row[1])
    if quoted and '""' in quoted[1]:
        return quoted[1].replace('""', '"')
    return row[1]


def plain_lines(text: str) -> list[Line]:
    return [Line(" " + " ".join(line.split())) for line in text.splitlines() if line.strip()]


def _cue_text(subtitles: str) -> str:
    if not subtitles.startswith("WEBVTT"):
        subtitles = _SRT_OVERRIDE.sub("", subtitles)
    blocks = [block.strip() for block in _EMPTY_LINE.split(subtitles)]
    cues = [block for block in blocks if _CUE_TIMES.search(block) or not _VTT_METADATA.match(block)]
    texts = [_SUBTITLE_MARKUP.sub("", cue).strip() for cue in cues]
    if "<u>" in subtitles:  # highlighting repeats each cue once for every word
        texts = _without_repeats(texts)
    elif "><c>" in subtitles:  # YouTube's automatic captions roll, so each line is in three cues
        texts = _without_repeats([line.strip() for text in texts for line in text.splitlines()])
    return html.unescape("\n".join(texts))


def _without_repeats(texts: list[str]) -> list[str]:
    return [text for text, _ in groupby(filter(None, texts))]


def _speaker(segment: dict[str, Any]) -> str | None:
    return str(segment["speaker"]) if segment.get("speaker") else None


def _segment_lines(stored: Any) -> list[Line]:
    """Empty unless the segments have the fields that ours and openai-whisper's do."""
    try:
        return [
            Line(str(each["text"]), int(each["seek"]) / 100, int(each["tokens"][-1]), _speaker(each))
            for each in stored["segments"]
        ]
    except (ValueError, LookupError, TypeError, OverflowError):
        return []
