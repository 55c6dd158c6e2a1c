"""The text that a user gives to draft from."""

import os
from pathlib import Path

from whisper_spec.options import DecodeOptions
from whisper_spec.transcript.spoken_lines import Line, plain_lines, read_spoken_lines

# Word processors put these in. Whisper writes the plain ones, and each that differs would cost a pass or two.
_TYPOGRAPHY = str.maketrans({"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2026": "..."})


def read_draft_lines(options: DecodeOptions) -> list[Line]:
    """Of `draft_text`, which is a file or its lines."""
    if not options.draft_text:
        return []
    if isinstance(options.draft_text, str | os.PathLike):
        lines = read_spoken_lines(Path(options.draft_text))
    else:
        lines = plain_lines("\n".join(options.draft_text))
    return [_as_a_model_writes(line) for line in lines]


def _as_a_model_writes(line: Line) -> Line:
    if line.last_token is not None:  # a model did write it
        return line
    return line._replace(text=line.text.translate(_TYPOGRAPHY))
