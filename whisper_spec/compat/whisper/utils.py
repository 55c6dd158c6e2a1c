"""The result writers of `whisper.utils`, over `Transcript.render`."""

import io
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TextIO

from whisper_spec.compat.display import format_timestamp as format_timestamp
from whisper_spec.errors import OptionError
from whisper_spec.options import StrPath
from whisper_spec.system.atomic import replace_text
from whisper_spec.transcript import Segment, Stats, Transcript, Word

Result = Mapping[str, Any]
Options = Mapping[str, Any] | None

_LAYOUT = ("max_line_width", "max_line_count", "highlight_words", "max_words_per_line")


class ResultWriter:
    extension: str

    def __init__(self, output_dir: StrPath) -> None:
        self.output_dir = output_dir

    def __call__(self, result: Result, audio_path: StrPath, options: Options = None, **kwargs: Any) -> None:
        """Writes a file in `output_dir` that is named after the audio."""
        text = io.StringIO()
        self.write_result(result, file=text, options=options, **kwargs)
        replace_text(Path(self.output_dir, f"{Path(audio_path).stem}.{self.extension}"), text.getvalue())

    def write_result(self, result: Result, file: TextIO, options: Options = None, **kwargs: Any) -> None:
        file.write(_transcript(result).render(self.extension))


class SubtitlesWriter(ResultWriter):
    def write_result(self, result: Result, file: TextIO, options: Options = None, **kwargs: Any) -> None:
        # Programs pass all their settings as `options`, and None for those that are unset.
        layout = {name: value for name, value in (options or {}).items() if value and name in _LAYOUT}
        layout |= {name: value for name, value in kwargs.items() if value}
        file.write(_transcript(result).render(self.extension, **layout))


class WriteTXT(ResultWriter):
    extension = "txt"


class WriteVTT(SubtitlesWriter):
    extension = "vtt"


class WriteSRT(SubtitlesWriter):
    extension = "srt"


class WriteTSV(ResultWriter):
    extension = "tsv"


class WriteJSON(ResultWriter):
    extension = "json"

    def write_result(self, result: Result, file: TextIO, options: Options = None, **kwargs: Any) -> None:
        json.dump(result, file)


_WRITERS = {writer.extension: writer for writer in (WriteTXT, WriteVTT, WriteSRT, WriteTSV, WriteJSON)}


def get_writer(output_format: str, output_dir: StrPath) -> Callable[..., None]:
    if output_format in _WRITERS:
        return _WRITERS[output_format](output_dir)
    if output_format != "all":
        raise OptionError(f"There is no output format {output_format!r}. Use one of: {', '.join(_WRITERS)}, all.")

    def write_all(result: Result, file: StrPath, options: Options = None, **kwargs: Any) -> None:
        for writer in _WRITERS.values():
            writer(output_dir)(result, file, options, **kwargs)

    return write_all


def _transcript(result: Result) -> Transcript:
    """Programs edit results and build their own, so only the text and its times are asked for."""
    language = result.get("language")
    segments = [_segment(number, segment, language) for number, segment in enumerate(result["segments"])]
    duration = max((segment.end for segment in segments), default=0.0)
    return Transcript(language, duration, segments, Stats())


def _segment(number: int, given: Result, language: str | None) -> Segment:
    words = [Word(word["word"], word["start"], word["end"], 1.0) for word in given.get("words") or ()]
    return Segment(number, 0, given["start"], given["end"], given["text"], [], 0.0, 0.0, 0.0, 0.0, words, language)
