"""`whisper-spec align`."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from whisper_spec.alignment.script import read_script
from whisper_spec.cli.flags import Command, flags_of, output_flags
from whisper_spec.cli.inputs import find_inputs
from whisper_spec.cli.output import Destination
from whisper_spec.errors import OptionError
from whisper_spec.options import DecodeOptions, ModelOptions, SubtitleOptions, split_options
from whisper_spec.system.collector import collector_paused
from whisper_spec.transcript.layout import check_speakers_are_known


@click.command(cls=Command)
@click.argument("audio")
@click.argument("text_file", metavar="TEXT", type=Path)
@output_flags
@flags_of(ModelOptions, DecodeOptions, SubtitleOptions, without={"word_timestamps"})
def align(audio: str, text_file: Path, **given: Any) -> None:
    """Time your own words against a recording. TEXT is a script, subtitles or a JSON transcript.

    Speech that TEXT lacks, and text that is not spoken, get a warning each. A file that this would change is kept
    as .bak."""
    if os.path.isdir(audio):  # noqa: PTH112 (to Path, an empty name is this folder)
        raise OptionError(f"{audio} is a folder. Give one recording, and then its text.")
    (recording,) = find_inputs((audio,))
    destination = Destination([recording], given)
    model_options, options = split_options(given | {"word_timestamps": True})
    script = read_script(text_file)
    has_speakers = any(script.speakers)
    check_speakers_are_known(destination.layout, destination.formats, model_options, options, has_speakers)
    destination.make_folder()

    from whisper_spec.audio.source import check_audio, name_of

    check_audio(recording.source, track=options.audio_track)
    with collector_paused():
        from whisper_spec.alignment.run import run_alignment
        from whisper_spec.cli.progress import RecordingProgress, summary
        from whisper_spec.pipeline.engine import Engine

    engine = Engine.load(model_options, options)
    with RecordingProgress(options) as bar:
        transcript, _ = run_alignment(
            engine, recording.source, script.text, options, on_progress=bar.show_recording, speakers=script.speakers
        )
    print(summary(name_of(recording.source), transcript, options), file=sys.stderr)
    destination.write(transcript, recording)
    destination.finish()
