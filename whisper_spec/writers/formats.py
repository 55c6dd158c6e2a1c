"""The output formats."""

from __future__ import annotations

import html
import json
from collections.abc import Callable
from typing import TYPE_CHECKING

from whisper_spec.errors import OptionError

if TYPE_CHECKING:
    from whisper_spec.transcript import Segment, Transcript


def text_line(segment: Segment) -> str:
    label = "" if segment.channel is None else f"[channel {segment.channel}] "
    return label + " ".join(segment.text.split())


def _clock(seconds: float, decimal_mark: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{milliseconds:03}"


def _txt(transcript: Transcript) -> str:
    return "".join(f"{text_line(segment)}\n" for segment in transcript.segments)


def _srt_text(text: str) -> str:
    """SRT has no escapes. An invisible word joiner keeps players from seeing a tag or a time line."""
    for syntax, broken in (("-->", "--\u2060>"), ("<", "<\u2060"), ("{", "{\u2060")):
        text = text.replace(syntax, broken)
    return text


def _srt(transcript: Transcript) -> str:
    return "".join(
        f"{number}\n{_clock(segment.start, ',')} --> {_clock(segment.end, ',')}\n{_srt_text(text_line(segment))}\n\n"
        for number, segment in enumerate(transcript.segments, 1)
    )


def _vtt(transcript: Transcript) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_clock(segment.start, '.')} --> {_clock(segment.end, '.')}\n{html.escape(text_line(segment), quote=False)}\n\n"
        for segment in transcript.segments
    )


def _tsv_cell(text: str) -> str:
    """A spreadsheet takes a cell that starts with one of these for a formula, or for a quoted field."""
    if text.startswith(("=", "+", "-", "@")):
        return f"'{text}"
    return '"' + text.replace('"', '""') + '"' if text.startswith('"') else text


def _tsv(transcript: Transcript) -> str:
    rows = (f"{round(s.start * 1000)}\t{round(s.end * 1000)}\t{_tsv_cell(text_line(s))}\n" for s in transcript.segments)
    return "start\tend\ttext\n" + "".join(rows)


def _json(transcript: Transcript) -> str:
    return json.dumps(transcript.to_dict(), ensure_ascii=False) + "\n"


FORMATS: dict[str, Callable[[Transcript], str]] = {"txt": _txt, "srt": _srt, "vtt": _vtt, "tsv": _tsv, "json": _json}


def render(transcript: Transcript, output_format: str) -> str:
    if output_format not in FORMATS:
        raise OptionError(f"There is no output format {output_format!r}. End the name in one of: {', '.join(FORMATS)}.")
    return FORMATS[output_format](transcript)
