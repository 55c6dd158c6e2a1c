"""`whisper-spec listen`."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from whisper_spec.cli.flags import Command, flags_of, pop_options, require_extra
from whisper_spec.cli.output import aligned, write_output
from whisper_spec.errors import OptionError
from whisper_spec.options import SPEAKER_OPTIONS, DecodeOptions, ModelOptions, SubtitleOptions, split_options
from whisper_spec.transcript.appending import AppendedFile
from whisper_spec.transcript.live_update import LiveUpdate

if TYPE_CHECKING:
    from whisper_spec.cli.live_loop import LiveReader

_FILE_OPTIONS = {"split_channels", "audio_track", "clip_timestamps", "vad", *SPEAKER_OPTIONS}
_FILE_LAYOUT = {"paragraphs", "paragraph_pause", "time_marks", "channel_names", "speaker_names", "offset"}


@click.command(cls=Command)
@click.argument("source", required=False, metavar="[-]")
@click.option("--mic", metavar="NUMBER|NAME", help="The microphone, by number or part of its name, or default.")
@click.option("--list-mics", is_flag=True, help="List the microphones, and exit.")
@click.option(
    "--rate",
    type=click.IntRange(1000, 1_000_000),
    metavar="HERTZ",
    help="Standard input is raw 16-bit little-endian PCM at this rate. Or the rate to ask of the microphone.",
)
@click.option("--channels", type=click.IntRange(1, 8), help="Of raw PCM, by default 1. Or to ask of the microphone.")
@click.option(
    "--output-format",
    "-f",
    type=click.Choice(["txt", "json"], case_sensitive=False),
    default="txt",
    show_default=True,
    help="Of standard output: a line for each utterance, or a JSON object for each update.",
)
@click.option(
    "--partials/--no-partials", default=None, help="Show text while it is spoken. By default, for txt in a terminal."
)
@click.option(
    "--append",
    type=Path,
    multiple=True,
    metavar="FILE",
    help="Add final text to a .txt, .srt or .vtt. May be repeated.",
)
@click.option("--diarize", is_flag=True, hidden=True)  # so that it is refused with the reason
@flags_of(ModelOptions, DecodeOptions, SubtitleOptions, without=_FILE_OPTIONS | _FILE_LAYOUT)
def listen(
    source: str | None,
    mic: str | None,
    list_mics: bool,
    rate: int | None,
    channels: int | None,
    output_format: str,
    partials: bool | None,
    append: tuple[Path, ...],
    **given: Any,
) -> None:
    """Transcribe speech as it comes, from the microphone or from standard input (-).

    Standard input is read if it is not a terminal. It is raw PCM with --rate, or else a stream such as WAV, Ogg, MP3
    or FLAC. Ctrl-C finishes the last utterance and exits."""
    from whisper_spec.cli.live_loop import transcribe_live
    from whisper_spec.cli.live_output import live_output

    if list_mics:
        _list_microphones()
        return

    layout = pop_options(SubtitleOptions, given)
    if click.get_current_context().get_parameter_source("word_timestamps") is ParameterSource.DEFAULT:
        has_subtitles = any(path.suffix.lower() in (".srt", ".vtt") for path in append)
        given["word_timestamps"] = "auto" if has_subtitles else False
    model_options, options = split_options(given)
    options = options.for_live()  # it may raise, which should come before the microphone opens
    partials = _wants_partials(partials, output_format)

    with _open_reader(source, mic, rate, channels) as reader:
        files = [AppendedFile(path, layout) for path in dict.fromkeys(append)]
        with live_output(output_format, partials) as show:

            def write(update: LiveUpdate) -> None:
                if update.final:
                    for file in files:
                        file.append(update.segments)
                show(update)

            transcribe_live(reader, model_options, options, partials, write)


def _wants_partials(asked: bool | None, output_format: str) -> bool:
    from whisper_spec.cli.live_output import is_terminal

    if output_format == "json" or asked is False:
        return bool(asked)
    if asked and not is_terminal():
        raise OptionError("Only a terminal can replace a partial line. For partials in a pipe, add -f json.")
    return is_terminal()


def _open_reader(
    source: str | None, mic: str | None, rate: int | None, channels: int | None
) -> AbstractContextManager["LiveReader"]:
    from whisper_spec.audio.microphone import MicrophoneReader, find_device
    from whisper_spec.audio.pipe import PipeReader

    if source not in (None, "-"):
        raise OptionError(f"listen takes no file. Use whisper-spec transcribe, or pipe {source} in.")
    if source and mic:
        raise OptionError("Give - for standard input, or --mic, not both.")
    is_piped = sys.stdin is not None and not sys.stdin.isatty()
    if mic or not (source or is_piped):
        _require_microphone_extra()
        return MicrophoneReader(find_device(None if mic == "default" else mic), rate, channels)

    if not is_piped:
        raise OptionError("Nothing is piped to standard input. Pipe sound in, or leave out - to use the microphone.")
    if channels and not rate:
        raise OptionError("--channels describes raw PCM. Give its --rate too, or leave both out.")
    return nullcontext(PipeReader(sys.stdin.fileno(), rate, channels or 1))


def _list_microphones() -> None:
    from whisper_spec.audio.microphone import input_devices

    _require_microphone_extra()
    rows = [["number", "name", "channels", "hertz", ""]]
    for device in input_devices():
        mark = "default" if device.is_default else ""
        rows.append([str(device.number), device.name, str(device.n_channels), str(device.rate), mark])
    write_output(aligned(rows, str.ljust) + "\n")


def _require_microphone_extra() -> None:
    require_extra("mic", "The microphone", "sounddevice")
