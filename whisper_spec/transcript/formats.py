"""The output formats."""

import json
from collections.abc import Callable
from functools import partial

from whisper_spec.errors import OptionError
from whisper_spec.options import SubtitleOptions
from whisper_spec.transcript.editor import editor_page
from whisper_spec.transcript.layout import laid_out, laid_out_turns, text_line
from whisper_spec.transcript.paragraphs import markdown, plain_paragraphs
from whisper_spec.transcript.rttm import rttm
from whisper_spec.transcript.segments import Segment, Writable
from whisper_spec.transcript.subtitles import srt, vtt
from whisper_spec.transcript.tables import BYTE_ORDER_MARK, csv_table, tsv_table


def text_lines(segments: list[Segment]) -> str:
    return "".join(f"{text_line(segment)}\n" for segment in segments if segment.text.strip())


def _txt(transcript: Writable, layout: SubtitleOptions) -> str:
    if layout.has_paragraphs("txt"):
        return plain_paragraphs(transcript, layout)
    return text_lines(transcript.segments)


def _json(transcript: Writable, _: SubtitleOptions) -> str:
    return json.dumps(transcript.to_dict(), ensure_ascii=False) + "\n"


def _json_in_lines(transcript: Writable, _: SubtitleOptions) -> str:
    """A segment to a line, so that a person can correct it and a diff shows where."""
    dumps = partial(json.dumps, ensure_ascii=False)
    lines = []
    for key, value in transcript.to_dict().items():
        if key == "segments" and value:
            rows = ",\n".join(f"  {dumps(segment)}" for segment in value)
            lines.append(f' "segments": [\n{rows}\n ]')
        else:
            lines.append(f" {dumps(key)}: {dumps(value)}")
    return "{\n" + ",\n".join(lines) + "\n}\n"


FORMATS: dict[str, Callable[[Writable, SubtitleOptions], str]] = {
    "txt": _txt,
    "srt": srt,
    "vtt": vtt,
    "tsv": tsv_table,
    "json": _json,
    "md": markdown,
    "html": editor_page,
    "rttm": rttm,
    "csv": csv_table,
}
ALL_FORMATS = ("txt", "srt", "vtt", "tsv", "json")  # what `-f all` means, here as in openai-whisper


def render(transcript: Writable, output_format: str, layout: SubtitleOptions) -> str:
    if output_format not in FORMATS:
        raise OptionError(f"There is no output format {output_format!r}. Use one of: {', '.join(FORMATS)}.")
    return FORMATS[output_format](_laid_out(transcript, output_format, layout), layout)


def render_file(transcript: Writable, output_format: str, layout: SubtitleOptions) -> str:
    """As `render`, whose JSON is one line, for a pipe, and whose CSV has no byte order mark."""
    if output_format == "json":
        return _json_in_lines(_laid_out(transcript, output_format, layout), layout)
    text = render(transcript, output_format, layout)
    return BYTE_ORDER_MARK + text if output_format == "csv" else text


def _laid_out(transcript: Writable, output_format: str, layout: SubtitleOptions) -> Writable:
    segments = laid_out(transcript.segments, layout, output_format, transcript.audio_name)
    turns = transcript.speaker_turns and laid_out_turns(transcript.speaker_turns, transcript.segments, layout)
    return transcript.with_segments(segments, turns)
