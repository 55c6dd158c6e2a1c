"""NIST's RTTM, in which diarisers exchange who speaks when."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from whisper_spec.errors import FileError, OptionError
from whisper_spec.options import StrPath, SubtitleOptions
from whisper_spec.system.text_file import read_text
from whisper_spec.transcript.boundaries import one_line
from whisper_spec.transcript.segments import Turn, Writable
from whisper_spec.transcript.speakers import joined_turns, turns_of

_SECONDS = r"\d{1,8}(?:[.,]\d*)?(?:e-\d+)?"
# People put spaces in both names. A speaker's is whole only where both fields after it are there, and empty.
_LINE = re.compile(
    rf"SPEAKER (?P<recording>(?:(?!<NA>).)+?) \S+ (?P<start>{_SECONDS}) (?P<duration>{_SECONDS}) [^\d ]\S* \S+ (?!<NA>)"
    r"(?:(?P<name>(?:(?!<NA>).)+) <NA> <NA>|(?P<one_word>\S+)(?: (?:<NA>|\d*\.\d+)){0,2})",
    re.IGNORECASE,
)


def rttm(transcript: Writable, _: SubtitleOptions) -> str:
    turns = transcript.speaker_turns or turns_of(transcript.segments)
    if not turns and any(segment.text.strip() for segment in transcript.segments):
        raise OptionError("The format rttm needs speakers, and there are none. Give --diarize or --speaker-turns.")
    recording = _field(Path(transcript.audio_name).stem or "audio")
    return "".join(_line(recording, turn) for turn in joined_turns(turns, 0.0) if turn.end > turn.start)


def _line(recording: str, turn: Turn) -> str:
    times = f"{turn.start:.3f} {turn.end - turn.start:.3f}"
    return f"SPEAKER {recording} 1 {times} <NA> <NA> {_field(turn.speaker)} <NA> <NA>\n"


def _field(text: str) -> str:
    """Spaces part the fields, and the format has no escapes. An invisible word joiner tells a name from <NA>."""
    joined = one_line(text).replace(" ", "_") or "_"
    return re.sub("(?i)<(?=NA>)", "<\u2060", joined)


class TurnsFile:
    """The turns of one recording, or of several, each under its name."""

    def __init__(self, path: StrPath) -> None:
        self._path = Path(path)
        self._claimed_by: dict[str, str] = {}
        self.recordings: dict[str, list[Turn]] = defaultdict(list)
        for number, line in enumerate(read_text(self._path).splitlines(), 1):
            fields = line.lstrip("\ufeff").split()  # files that were joined have a byte order mark each
            if fields and fields[0].upper() == "SPEAKER":  # other lines are comments, or about words and noises
                recording, turn = self._recording_and_turn(" ".join(fields), number)
                self.recordings[recording].append(turn)
        if not self.recordings:
            raise FileError(f"{path} has no SPEAKER lines. Give an RTTM file, in UTF-8.")

    def turns_for(self, audio_name: str) -> list[Turn]:
        if known := self._claim(audio_name):
            return self.recordings[known]
        first, *others = self.recordings
        stem = Path(_field(audio_name)).stem
        raise FileError(f"{self._path} has the turns of {first} and {len(others)} more, but none of {stem}.")

    def check_covers(self, audio_names: Iterable[str]) -> None:
        """Refuses, before any work, to give two recordings the same turns."""
        for name in audio_names:
            self._claim(name)

    def _claim(self, audio_name: str) -> str | None:
        """Returns this file's name for the recording. A file that holds one is taken whatever it calls it."""
        name = Path(_field(audio_name))
        candidates = self.recordings if len(self.recordings) == 1 else (name.name, name.stem)
        known = next((each for each in candidates if each in self.recordings), None)
        if known and self._claimed_by.setdefault(known, audio_name) != audio_name:
            both = f"both {self._claimed_by[known]} and {audio_name}"
            raise OptionError(f"{self._path} has the turns of one recording, {known}, for {both}. Give one.")
        return known

    def _recording_and_turn(self, line: str, number: int) -> tuple[str, Turn]:
        found = _LINE.fullmatch(line)
        if not found:
            raise FileError(
                f"{self._path}, line {number}, is not of the form "
                "SPEAKER RECORDING 1 START DURATION <NA> <NA> NAME <NA> <NA>, with times in seconds."
            )
        start, duration = (float(found[name].replace(",", ".")) for name in ("start", "duration"))
        return _field(found["recording"]), Turn(start, round(start + duration, 3), found["name"] or found["one_word"])
