"""`whisper-spec convert`."""

from pathlib import Path
from typing import Any

import click

from whisper_spec.archive.plan import Input
from whisper_spec.cli.flags import Command, flags_of, output_flags
from whisper_spec.cli.inputs import output_formats, refuse_collisions, writable_output_file
from whisper_spec.cli.output import publish, report_error
from whisper_spec.errors import FileError
from whisper_spec.options import DecodeOptions, SubtitleOptions
from whisper_spec.transcript.formats import render
from whisper_spec.transcript.replacement_list import read_replacements
from whisper_spec.transcript.transcript import Transcript


@click.command(cls=Command)
@click.argument("files", nargs=-1, required=True, metavar="TRANSCRIPT.json...")
@output_flags
@flags_of(DecodeOptions, SubtitleOptions, without=DecodeOptions.specs().keys() - {"replace"})
def convert(
    files: tuple[str, ...],
    output_dir: Path | None,
    output_file: Path | None,
    output_format: tuple[str, ...],
    replace: str | None,
    **given: Any,
) -> int:
    """Lay saved JSON transcripts out again, with no model. talk.mp3.json gives talk.mp3.srt.

    Corrections to a segment's text, start and end are followed. A file that this would change is kept as .bak."""
    layout = SubtitleOptions(**given)
    read_replacements(replace)  # a wrong list is one error, not one a file
    inputs = [Input(file, Path(Path(file).stem)) for file in dict.fromkeys(files)]
    formats = output_formats(output_format, output_dir, output_file, len(inputs))
    if output_file:
        output_file = writable_output_file(output_file, inputs[0])
    if output_dir:
        refuse_collisions(inputs, output_dir, formats)
    failed = False
    for file in inputs:
        try:
            transcript = Transcript.load(str(file.source))
            if replace:
                transcript = transcript.replaced(replace)
            for suffix in formats:
                publish(render(transcript, suffix, layout), f"{file.output_name}.{suffix}", output_dir, output_file)
        except FileError as error:
            report_error(error)
            failed = True
    return int(failed)
