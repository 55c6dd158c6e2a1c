"""The spoken words in a script, a subtitle file or a saved transcript."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from whisper_spec.errors import FileError, first_line, warn
from whisper_spec.system.text_file import parse_json, read_text
from whisper_spec.transcript.stored import read_value
from whisper_spec.transcript.subtitles import CUE_TIMES, CueText, read_cues
from whisper_spec.transcript.transcript import Transcript

_CLOCK = r"\d+:[\d:.,]+"
_SBV_TIMES = re.compile(r"^\d+:\d\d:\d\d\.\d+,\d+:\d\d:\d\d\.\d+$", re.MULTILINE)
_TSV_HEADER = re.compile(r'\A\s*"?start"?\t"?end"?\t"?text"?[ \t]*$', re.IGNORECASE | re.MULTILINE)
_TSV_TIMES = r"^\d[\d:.,]*\t\d[\d:.,]*\t"
_TSV_CELL = re.compile(rf"{_TSV_TIMES}(?:'(?=[-=+@]))?(.*)", re.MULTILINE)  # without the guard against formulas
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')
# In Markdown it is bold, and whisperX puts it in brackets.
_SPEAKER_LABEL = re.compile(r"\s*(?:\*\*|\[)?(?P<name>\w[^:：\n!?\]]{0,39})\]?(?::(?:\*\*)?(?:\s+|$)|：)")
# Otter and Rev put a speaker's time on the line of the name.
_TIMED_LABEL = re.compile(rf"^(\w[^:\n]{{0,39}}?)(?: {{2,}}{_CLOCK}[ \t]*$| \({_CLOCK}\):)", re.MULTILINE)
_MARKDOWN_ESCAPE = re.compile(r"\\([^\w\s]|_)")
_CHANNEL = re.compile(r"(?:\*\*\\?)?\[channel \d+\\?\](?:\*\*)?")
_TIMES = re.compile(
    rf"""{_TSV_TIMES}
    | ^\[{_CLOCK}(?:\ -->\ {_CLOCK})?\]         # a time mark, LRC, or what openai-whisper and whisper.cpp print
    | ^\d+:\d\d:\d\d(?:[.,]\d+)?(?=\s|$)
    | ^\[[\d.]+s\ ->\ [\d.]+s\]                 # what faster-whisper's example prints""",
    re.MULTILINE | re.VERBOSE,
)


class Line(NamedTuple):
    """A line of the file, or a segment of a JSON transcript, which also tells how it was closed."""

    text: str  # with its leading space
    window_seconds: float | None = None  # where its window started
    last_token: int | None = None
    speaker: str | None = None  # empty where only a channel is named
    label: str = ""  # the `Host: ` that `speaker` was read from, which may as well be a spoken `Step 1: `
    start: float = 0.0  # of its share of a cue
    end: float = 0.0


def read_spoken_lines(path: Path) -> list[Line]:
    text = read_text(path, newline="")
    if path.suffix.lower() == ".json":
        return _json_lines(path, text)
    if path.suffix.lower() == ".md":
        text = _MARKDOWN_ESCAPE.sub(r"\1", text)
    return spoken_lines(text)


def _json_lines(path: Path, text: str) -> list[Line]:
    try:
        stored = read_value(dict, parse_json(text), "the whole")
    except ValueError as error:
        raise FileError(f"{path} is not a JSON transcript: {first_line(error)}.") from None
    as_decoded = _segment_lines(stored)
    whole_text = str(stored.get("text", ""))
    is_unedited = bool(as_decoded) and "".join(line.text for line in as_decoded).strip() == whole_text.strip()
    needs_segments = '"speaker"' in text or "text" not in stored
    if is_unedited and not needs_segments:
        return as_decoded
    if "format_version" in stored or (needs_segments and stored.keys() & {"segments", "transcription"}):
        return [Line(segment.text, speaker=segment.speaker) for segment in Transcript.load(path).segments]
    if "text" not in stored:
        raise FileError(f'{path} is not a JSON transcript with a "text" key. Give one, or plain text.')
    if as_decoded:
        message = f'{path}: The top-level "text" differs from the segments, and is used. Delete it to use theirs.'
        warn(message)
    return spoken_lines(whole_text)


def spoken_lines(text: str) -> list[Line]:
    """Without the times, markup and labels of whichever format the text is in."""
    text = re.sub(r"\r?\r\n|\r", "\n", text)  # a program that translates line ends twice leaves CR CR LF
    if text.startswith("WEBVTT") or CUE_TIMES.search(text):
        entries = read_cues(text)
    else:
        if _TSV_HEADER.match(text):
            text = _TSV_CELL.sub(_cell_text, _TSV_HEADER.sub("", text))
        text = _TIMED_LABEL.sub(r"\1:", text)
        entries = [CueText(line) for line in _SBV_TIMES.sub("", text).splitlines()]
    return [line for entry in entries for line in _timed(_entry_lines(entry), entry)]


def _timed(lines: list[Line], cue: CueText) -> list[Line]:
    times = [cue.start + (cue.end - cue.start) * index / max(len(lines), 1) for index in range(len(lines) + 1)]
    return [line._replace(start=start, end=end) for line, (start, end) in zip(lines, pairwise(times), strict=True)]


def _entry_lines(entry: CueText) -> list[Line]:
    text = _TIMES.sub("", entry.text)
    lines = plain_lines(_CHANNEL.sub("", text))
    if entry.speaker or _CHANNEL.search(text):
        return [line._replace(speaker=entry.speaker or "") for line in lines]
    if lines and (label := _SPEAKER_LABEL.match(lines[0].text)):
        words = lines[0].text[label.end() :]
        lines[0] = Line(words and f" {words}", speaker=label["name"].strip(), label=label[0].lstrip())
    return lines


def _cell_text(row: re.Match[str]) -> str:
    """openai-whisper quotes no cell, so a quotation mark need not be one that a spreadsheet would take away."""
    quoted = _QUOTED_CELL.fullmatch(row[1])
    if quoted and '""' in quoted[1]:
        return quoted[1].replace('""', '"')
    return row[1]


def plain_lines(text: str) -> list[Line]:
    return [Line(" " + " ".join(line.split())) for line in text.splitlines() if line.strip()]


def _segment_lines(stored: Any) -> list[Line]:
    """Empty unless the segments have the fields that ours and openai-whisper's do."""
    try:
        return [
            Line(str(each["text"]), int(each["seek"]) / 100, int(each["tokens"][-1])) for each in stored["segments"]
        ]
    except (ValueError, LookupError, TypeError, OverflowError):
        return []
