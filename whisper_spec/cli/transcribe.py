"""`whisper-spec transcribe`."""

import sys
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from whisper_spec.atomic import check_writable
from whisper_spec.cli.flags import Command, flags_of, output_flags
from whisper_spec.cli.inputs import Input, find_inputs, output_formats, refuse_collisions
from whisper_spec.cli.output import report_error
from whisper_spec.errors import AudioError, WhisperSpecError
from whisper_spec.options import DecodeOptions, ModelOptions, SubtitleOptions, split_options
from whisper_spec.writers.formats import render, text_line


@click.command(cls=Command)
@click.argument("files", nargs=-1, required=True, metavar="FILE_OR_FOLDER...")
@output_flags
@flags_of(ModelOptions, DecodeOptions, SubtitleOptions)
def transcribe(files: tuple[str, ...], output_dir: Path | None, output_format: str, **given: Any) -> int:
    """Transcribe audio or video files, the recordings in a folder, or standard input (-)."""
    inputs = find_inputs(files)
    formats = output_formats(output_format, output_dir, len(inputs))
    layout = SubtitleOptions(**{name: given.pop(name) for name in SubtitleOptions.specs()})
    if click.get_current_context().get_parameter_source("word_timestamps") is ParameterSource.DEFAULT:
        given["word_timestamps"] = bool({"srt", "vtt"} & set(formats))
    model_options, options = split_options(given)
    if output_dir:
        refuse_collisions(inputs, output_dir, formats)

    readable = [given_input for given_input in inputs if _is_readable(given_input, options)]
    if not readable:
        return 1
    if output_dir:
        check_writable(output_dir)
    written = _run(readable, model_options, options, output_dir, formats, layout)
    return int(written < len(inputs))


def _is_readable(given: Input, options: DecodeOptions) -> bool:
    from whisper_spec.audio.source import check_audio

    try:
        check_audio(given.source, track=options.audio_track)
    except AudioError as error:
        report_error(error)
        return False
    return True


def _run(
    inputs: list[Input],
    model_options: ModelOptions,
    options: DecodeOptions,
    output_dir: Path | None,
    formats: list[str],
    layout: SubtitleOptions,
) -> int:
    """Returns how many inputs were transcribed and written."""
    from whisper_spec.cli.progress import ProgressBar, summary
    from whisper_spec.pipeline.engine import load_engine

    streams_text = output_dir is None and formats == ["txt"]
    updates = load_engine(model_options, options).run((given.source for given in inputs), options, eager=streams_text)
    names, written = (given.output_name for given in inputs), 0
    with ProgressBar() as bar:
        for job, segments, done in updates:
            bar.show(job.name, job.position_seconds, job.declared_seconds)
            if streams_text and segments:
                bar.write_output("".join(f"{text_line(segment)}\n" for segment in segments))
            if not done:
                continue
            name, transcript = next(names), job.transcript()
            try:
                if job.error:
                    raise job.error
                if output_dir:
                    for suffix in formats:
                        transcript.save(f"{output_dir / name}.{suffix}", **vars(layout))
                elif not streams_text:
                    bar.write_output(render(transcript, formats[0], layout))
            except WhisperSpecError as error:
                report_error(error)
                continue
            print(summary(job.name, transcript), file=sys.stderr)
            written += 1
    return written
