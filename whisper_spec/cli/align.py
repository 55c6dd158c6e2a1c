"""`whisper-spec align`."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from whisper_spec.alignment.script import Script, read_script
from whisper_spec.archive.plan import Input
from whisper_spec.cli.flags import Command, flags_of, output_flags
from whisper_spec.cli.inputs import find_inputs, output_formats, refuse_collisions, writable_output_file
from whisper_spec.cli.output import publish
from whisper_spec.errors import OptionError
from whisper_spec.options import DecodeOptions, ModelOptions, SubtitleOptions, split_options
from whisper_spec.system.atomic import check_writable
from whisper_spec.system.collector import collector_paused
from whisper_spec.transcript.layout import check_speakers_are_known, warn_of_unused_layout
from whisper_spec.transcript.transcript import Transcript


@click.command(cls=Command)
@click.argument("audio")
@click.argument("text_file", metavar="TEXT", type=Path)
@output_flags
@flags_of(ModelOptions, DecodeOptions, SubtitleOptions, without={"word_timestamps"})
def align(
    audio: str,
    text_file: Path,
    output_dir: Path | None,
    output_file: Path | None,
    output_format: tuple[str, ...],
    **given: Any,
) -> None:
    """Time your own words against a recording. TEXT is a script, subtitles or a JSON transcript.

    Speech that TEXT lacks, and text that is not spoken, get a warning each. A file that this would change is kept
    as .bak."""
    if os.path.isdir(audio):  # noqa: PTH112 (to Path, an empty name is this folder)
        raise OptionError(f"{audio} is a folder. Give one recording, and then its text.")
    (recording,) = find_inputs((audio,))
    formats = output_formats(output_format, output_dir, output_file, n_inputs=1)
    layout = SubtitleOptions(**{name: given.pop(name) for name in SubtitleOptions.specs()})
    warn_of_unused_layout(layout, formats)
    model_options, options = split_options(given | {"word_timestamps": True})
    script = read_script(text_file)
    check_speakers_are_known(layout, formats, model_options, options, script_has_speakers=any(script.speakers))
    if output_dir:
        refuse_collisions([recording], output_dir, formats)
        check_writable(output_dir)
    if output_file:
        output_file = writable_output_file(output_file, recording)

    transcript = _align(recording, script, model_options, options)
    publish(transcript, formats, layout, recording.output_name, output_dir, output_file)


def _align(recording: Input, script: Script, model_options: ModelOptions, options: DecodeOptions) -> Transcript:
    from whisper_spec.audio.source import check_audio, name_of

    check_audio(recording.source, track=options.audio_track)
    with collector_paused():
        from whisper_spec.alignment.run import run_alignment
        from whisper_spec.cli.progress import RecordingProgress, summary
        from whisper_spec.pipeline.engine import Engine

    engine = Engine.load(model_options, options)
    with RecordingProgress(options) as bar:
        transcript, _ = run_alignment(
            engine,
            recording.source,
            script.text,
            options,
            on_progress=bar.show_recording,
            speakers=script.speakers,
        )
    print(summary(name_of(recording.source), transcript, options), file=sys.stderr)
    return transcript
