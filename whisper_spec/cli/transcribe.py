"""`whisper-spec transcribe`."""

import sys
from typing import Any

import click
from click.core import ParameterSource

from whisper_spec.archive.plan import Input, Plan
from whisper_spec.cli.flags import Command, flags_of, output_flags, require_extra
from whisper_spec.cli.inputs import find_inputs
from whisper_spec.cli.openai_flags import as_our_options, openai_whisper_flags
from whisper_spec.cli.output import Destination, report_error, write_output
from whisper_spec.errors import AudioError, OptionError
from whisper_spec.options import DecodeOptions, ModelOptions, SubtitleOptions, split_options
from whisper_spec.system.collector import collector_paused
from whisper_spec.transcript.formats import text_lines
from whisper_spec.transcript.layout import check_speakers_are_known, laid_out
from whisper_spec.transcript.rttm import TurnsFile


@click.command(cls=Command)
@click.argument("files", nargs=-1, required=True, metavar="FILE_OR_FOLDER...")
@output_flags
@click.option("--overwrite", is_flag=True, help="Redo what is done. Edited and foreign files are kept as .bak.")
@click.option(
    "--ray",
    is_flag=False,
    flag_value="local",
    metavar="[ADDRESS]",
    help="Share the job out on a Ray cluster. With no address, on a new one on this machine.",
)
@flags_of(ModelOptions, DecodeOptions, SubtitleOptions)
@openai_whisper_flags
def transcribe(files: tuple[str, ...], overwrite: bool, ray: str | None, **given: Any) -> int:
    """Transcribe audio or video files, the recordings in a folder, or standard input (-).

    With --output-dir, running it again skips what is done and goes on where it stopped."""
    inputs = find_inputs(files)
    given = as_our_options(given)
    destination = Destination(inputs, given)
    output_dir, formats, layout = destination.folder, destination.formats, destination.layout
    context = click.get_current_context()
    if context.get_parameter_source("word_timestamps") is ParameterSource.DEFAULT:
        given["word_timestamps"] = "auto" if layout.needs_word_times(formats) else False
    model_options, options = split_options(given)
    check_speakers_are_known(layout, formats, model_options, options)
    if options.speaker_turns:
        TurnsFile(options.speaker_turns).check_covers(str(each.source) for each in inputs)
    if ray:
        if not output_dir or "-" in files:
            raise OptionError("--ray needs input files and --output-dir, both on storage that every node can reach.")
        require_extra("ray", "--ray", "ray", "pyarrow")
    if output_dir:
        from whisper_spec.cli.folder_job import run_folder_job

        plan = Plan(output_dir, formats, model_options, options, layout, overwrite)
        return run_folder_job(plan, inputs, ray)

    destination.make_folder()
    readable = [given_input for given_input in inputs if _is_readable(given_input, options)]
    if not readable:
        return 1
    try:
        n_written = _transcribe_and_write(readable, model_options, options, destination)
    finally:  # a table keeps the recordings that were done before an interruption
        destination.finish()
    return 0 if n_written == len(inputs) else 1


def _is_readable(given: Input, options: DecodeOptions) -> bool:
    from whisper_spec.audio.source import check_audio

    try:
        check_audio(given.source, track=options.audio_track)
    except AudioError as error:
        report_error(error)
        return False
    return True


def _transcribe_and_write(
    inputs: list[Input], model_options: ModelOptions, options: DecodeOptions, destination: Destination
) -> int:
    """To the file, or else to standard output. Returns how many inputs were transcribed."""
    with collector_paused():
        from whisper_spec.cli.progress import RecordingProgress, summary
        from whisper_spec.pipeline.engine import Engine

    layout = destination.layout
    (suffix,) = destination.formats
    needs_whole_text = layout.has_paragraphs(suffix) or options.labels_speakers or layout.speaker_names
    streams_text = suffix == "txt" and not destination.file and not needs_whole_text
    n_written = 0
    engine = Engine.load(model_options, options)
    sources = [given.source for given in inputs]
    unfinished = iter(inputs)
    updates = engine.run(sources, options, eager=streams_text)
    with RecordingProgress(options) as bar:
        for recording, segments, done in updates:
            bar.show_recording(recording)
            if streams_text and segments:
                with bar.hidden():
                    write_output(text_lines(laid_out(segments, layout, suffix)))
            if not done:
                continue
            given = next(unfinished)
            if recording.error:
                report_error(recording.error)
            else:
                transcript = recording.transcript()
                if not streams_text:
                    with bar.hidden():
                        destination.write(transcript, given)
                print(summary(recording.name, transcript, options), file=sys.stderr)
                n_written += 1
    return n_written
