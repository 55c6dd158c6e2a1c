"""A text or subtitle file that grows as the speech goes on."""

from contextlib import suppress
from pathlib import Path

from whisper_spec.errors import FileError, OptionError, first_line
from whisper_spec.options import SubtitleOptions
from whisper_spec.system.atomic import check_writable
from whisper_spec.system.text_file import read_text
from whisper_spec.times import parse_seconds
from whisper_spec.transcript.corrections import retimed
from whisper_spec.transcript.formats import text_lines
from whisper_spec.transcript.segments import Segment
from whisper_spec.transcript.subtitles import VTT_HEADER, parse_cues, srt_cues, vtt_cues

_FORMATS = ("txt", "srt", "vtt")


class AppendedFile:
    """It is valid after each `append`. Its cues' numbers and times go on from those that it already had."""

    def __init__(self, path: Path, layout: SubtitleOptions) -> None:
        self.format = path.suffix.removeprefix(".").lower()
        if self.format not in _FORMATS:
            raise OptionError(f"Cannot append to {path}. End the name in one of: {', '.join(_FORMATS)}.")
        self._path = path
        self._layout = layout
        self._last_number = 0
        self._end_seconds = 0.0  # of the last cue

        existing = self._read()
        self._count_cues(existing)
        self._offset_seconds = self._end_seconds
        self._newline = "\r\n" if existing and b"\r\n" in path.read_bytes() else "\n"
        self._write(self._opening(existing))

    def append(self, segments: list[Segment]) -> None:
        segments = [retimed(segment, self._on_file_clock) for segment in segments]
        if self.format == "txt":
            text = text_lines(segments)
        elif self.format == "srt":
            text = srt_cues(segments, self._layout, self._last_number + 1)
        else:
            text = vtt_cues(segments, self._layout)
        self._write(text)
        self._count_cues(text)

    def _read(self) -> str:
        if not self._path.exists():
            check_writable(self._path.parent)
            return ""
        if not self._path.is_file():
            raise OptionError(f"{self._path} is a folder or a device. Give --append the name of a file.")
        return read_text(self._path)

    def _opening(self, existing: str) -> str:
        """What has to come between the file's text and ours."""
        if not existing:
            return VTT_HEADER if self.format == "vtt" else ""
        is_vtt = existing.startswith("WEBVTT")
        if self.format == "vtt" and not is_vtt:
            raise FileError(f"{self._path} is not a WebVTT file. Append to another.")
        if self.format == "srt" and existing.strip() and (is_vtt or not self._last_number):
            raise FileError(f"{self._path} is not a SubRip file. Append to another.")
        n_wanted = 1 if self.format == "txt" else 2
        n_newlines = len(existing) - len(existing.rstrip("\n"))
        return "\n" * max(n_wanted - n_newlines, 0)

    def _count_cues(self, text: str) -> None:
        for cue in parse_cues(text):
            with suppress(ValueError):  # stray text has no end, and a player skips a cue whose end is no time
                self._end_seconds = max(self._end_seconds, parse_seconds(cue.end.replace(",", ".")))
                number = int(cue.name) if cue.name.strip().isdecimal() else 0
                self._last_number = max(self._last_number + 1, number)

    def _on_file_clock(self, seconds: float) -> float:
        return max(self._offset_seconds + seconds, self._end_seconds)  # the last cue lingers, and is written

    def _write(self, text: str) -> None:
        try:
            with self._path.open("a", encoding="utf-8", errors="replace", newline=self._newline) as file:
                file.write(text)
        except OSError as error:
            raise FileError(f"Cannot write {self._path}: {first_line(error)}.") from error
