"""`whisper-spec convert`."""

from pathlib import Path
from typing import Any

import click

from whisper_spec.archive.plan import Input
from whisper_spec.cli.flags import Command, flags_of, output_flags
from whisper_spec.cli.inputs import find_transcripts
from whisper_spec.cli.output import Destination, report_error
from whisper_spec.errors import FileError, OptionError, warn
from whisper_spec.options import DecodeOptions, SubtitleOptions
from whisper_spec.transcript.replacement_list import read_replacements
from whisper_spec.transcript.rttm import TurnsFile
from whisper_spec.transcript.segments import Turn
from whisper_spec.transcript.speakers import misfit_warnings, with_speakers
from whisper_spec.transcript.transcript import Transcript


@click.command(cls=Command)
@click.argument("files", nargs=-1, required=True, metavar="JSON_OR_FOLDER...")
@output_flags
@flags_of(DecodeOptions, SubtitleOptions, without=DecodeOptions.specs().keys() - {"replace", "speaker_turns"})
def convert(files: tuple[str, ...], replace: str | None, speaker_turns: str | None, **given: Any) -> int:
    """Lay saved JSON transcripts out again, with no model. talk.mp3.json gives talk.mp3.srt.
    With --output-file all.csv, all of them go in one table.

    Corrections to a segment's text, start, end and speaker are followed. A file that this would change is kept as
    .bak. It also reads the JSON of openai-whisper, whisperX and whisper.cpp."""
    read_replacements(replace)  # a wrong list is one error, not one a file
    inputs = find_transcripts(files)
    turns_file = TurnsFile(speaker_turns) if speaker_turns else None
    if turns_file:
        turns_file.check_covers(map(_audio_name, inputs))
    destination = Destination(inputs, given)
    destination.make_folder()
    failed = False
    for file in inputs:
        try:
            transcript = Transcript.load(str(file.source))
            if replace:
                transcript = transcript.replaced(replace)
            if turns_file:
                transcript = _with_turns(transcript, turns_file.turns_for(_audio_name(file)))
            destination.write(transcript, file)
        except (FileError, OptionError) as error:
            report_error(error if isinstance(error, FileError) else f"{file.source}: {error}")
            failed = True
    destination.finish()
    return int(failed)


def _audio_name(file: Input) -> str:
    return str(Path(str(file.source)).parent / file.output_name.name)


def _with_turns(transcript: Transcript, turns: list[Turn]) -> Transcript:
    segments = with_speakers(transcript.segments, turns)
    for message in misfit_warnings(segments, turns):
        warn(f"{transcript.audio_name}: {message}")
    return transcript.with_segments(segments, turns)
