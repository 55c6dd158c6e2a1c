"""The output formats."""

import json
from collections.abc import Callable

from whisper_spec.errors import OptionError
from whisper_spec.options import SubtitleOptions
from whisper_spec.transcript.layout import label, laid_out
from whisper_spec.transcript.paragraphs import markdown, plain_paragraphs
from whisper_spec.transcript.segments import Segment, Writable
from whisper_spec.transcript.subtitles import srt, vtt


def text_line(segment: Segment) -> str:
    return " ".join(f"{label(segment)} {segment.text}".split())


def text_lines(segments: list[Segment]) -> str:
    return "".join(f"{text_line(segment)}\n" for segment in segments if segment.text.strip())


def _txt(transcript: Writable, layout: SubtitleOptions) -> str:
    if layout.has_paragraphs("txt"):
        return plain_paragraphs(transcript, layout)
    return text_lines(transcript.segments)


def _tsv_cell(text: str) -> str:
    """A spreadsheet takes a cell that starts with one of these for a formula, or for a quoted field."""
    if text.startswith(("=", "+", "-", "@")):
        return f"'{text}"
    if text.startswith('"'):
        escaped = text.replace('"', '""')
        return f'"{escaped}"'
    return text


def _tsv(transcript: Writable, _: SubtitleOptions) -> str:
    rows = ["start\tend\ttext\n"]
    for segment in transcript.segments:
        start_ms = round(segment.start * 1000)
        end_ms = round(segment.end * 1000)
        rows.append(f"{start_ms}\t{end_ms}\t{_tsv_cell(text_line(segment))}\n")
    return "".join(rows)


def _json(transcript: Writable, _: SubtitleOptions) -> str:
    return json.dumps(transcript.to_dict(), ensure_ascii=False) + "\n"


FORMATS: dict[str, Callable[[Writable, SubtitleOptions], str]] = {
    "txt": _txt,
    "srt": srt,
    "vtt": vtt,
    "tsv": _tsv,
    "json": _json,
    "md": markdown,
}
ALL_FORMATS = ("txt", "srt", "vtt", "tsv", "json")  # what `-f all` means, here as in openai-whisper


def render(transcript: Writable, output_format: str, layout: SubtitleOptions) -> str:
    if output_format not in FORMATS:
        raise OptionError(f"There is no output format {output_format!r}. Use one of: {', '.join(FORMATS)}.")
    segments = laid_out(transcript.segments, layout, output_format)
    return FORMATS[output_format](transcript.with_segments(segments), layout)
