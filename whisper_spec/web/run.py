"""One press of a main button: its state, and what it has to show so far."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from threading import Event, Lock
from typing import Any, NamedTuple

from whisper_spec.alignment.aligner import Gap
from whisper_spec.transcript.corrections import with_text
from whisper_spec.transcript.segments import Segment
from whisper_spec.transcript.speakers import renamed
from whisper_spec.transcript.stats import Stats
from whisper_spec.transcript.transcript import Transcript


class Origin(NamedTuple):
    """Where a token of a drafted run came from."""

    kind: str  # "drafted", "corrected" where the draft guessed wrong, or "unasked"
    wrong_guess: str = ""


Character = tuple[str, Origin]


class State(StrEnum):
    EMPTY = "empty"
    READY = "ready"
    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    STOPPED = "stopped"
    FAILED = "failed"


class Interrupted(Exception):
    """Unwinds the job of a run that has been ended from outside."""


@dataclass(frozen=True)
class Comparison:
    plain: Sequence[Stats]  # one for each time that it was run
    drafted: Sequence[Stats]
    difference: dict[str, Any] | None  # as `first_difference` gives it
    text: Sequence[Character]


@dataclass(eq=False)
class Run:
    """The worker's thread writes what there is to show, and the page's threads read it."""

    job: Callable[["Run"], None]
    path: Path | None = None  # None for live input
    settings: dict[str, Any] = field(default_factory=dict)  # those of the page that it was started with
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    state: State = State.WAITING
    message: str = ""  # how far it is, then how it went
    share_done: float | None = None
    warnings: list[str] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)  # so far, and never corrected
    partial_text: str = ""
    transcript: Transcript | None = None  # once it is done
    gaps: Sequence[Gap] = ()  # speech that an aligned script lacks
    corrections: dict[int, str] = field(default_factory=dict)  # by line
    names: dict[str, str] = field(default_factory=dict)  # by the speaker's label
    download_stem: str = ""
    downloads: list[Path] = field(default_factory=list)  # with the corrections so far, once they are written
    comparison: Comparison | None = None
    ended: Event = field(default_factory=Event)
    _typed_at: dict[int | str, float] = field(default_factory=dict)  # by line or speaker, on the browser's clock
    _lock: Lock = field(default_factory=Lock)

    @property
    def is_busy(self) -> bool:
        return self.state in (State.WAITING, State.RUNNING)

    @property
    def is_corrected(self) -> bool:
        return bool(self.corrections or self.names)

    @property
    def speakers(self) -> list[str]:
        return list(dict.fromkeys(segment.speaker for segment in self.segments if segment.speaker))

    def add(self, segments: list[Segment]) -> None:
        """Not after a Stop, when the text is already the visitor's to correct."""
        with self._lock:
            if self.is_busy:
                self.segments = self.segments + segments

    def correct_line(self, index: int, text: str, typed_at: float) -> None:
        if index in range(len(self.segments)) and self._is_newest(index, typed_at):
            self.corrections[index] = " ".join(text.split())
            if text.split() == self.segments[index].text.split():
                del self.corrections[index]
            self.downloads = []

    def name_speaker(self, number: int, name: str, typed_at: float) -> None:
        """`number` is by the speakers' order."""
        if number in range(len(self.speakers)) and name.strip() and self._is_newest(self.speakers[number], typed_at):
            self.names[self.speakers[number]] = " ".join(name.split())
            self.downloads = []

    def _is_newest(self, place: int | str, typed_at: float) -> bool:
        """A page sends all that it has typed again and again, and a second tab may have typed over it."""
        self._typed_at[place] = max(typed_at, self._typed_at.get(place, 0))
        return typed_at == self._typed_at[place]

    def corrected(self) -> Transcript:
        """For a run that has ended with some text."""
        transcript = self.transcript or self._text_so_far()
        # From the model's lines, so that words that are deleted and typed again get their times back.
        segments = list(self.segments)
        for index, text in self.corrections.items():
            segments[index] = with_text(segments[index], text)
        return transcript.with_segments([renamed(segment, self.names) for segment in segments])

    def _text_so_far(self) -> Transcript:
        first, last = self.segments[0], self.segments[-1]
        warnings = [*self.warnings, "The run ended early, so this is only the start of the text."]
        transcript = Transcript(first.language, last.end, self.segments, Stats(), warnings)
        return replace(transcript, audio_name=self.path.name if self.path else "")

    def report(self, message: str, share_done: float | None = None) -> None:
        """A job calls this between steps, and is stopped here."""
        with self._lock:
            if not self.is_busy:
                raise Interrupted
            self.state = State.RUNNING
            self.message = message
            self.share_done = share_done

    def end(self, state: State, message: str, transcript: Transcript | None = None) -> None:
        """The first ending stands, so that a job's last step cannot undo a Stop."""
        with self._lock:
            if self.is_busy:
                if transcript is not None:
                    self.segments = transcript.segments
                    self.transcript = transcript
                self.message = message
                self.state = state
        self.ended.set()

    def finish(self, transcript: Transcript, message: str) -> None:
        self.end(State.DONE, message, transcript)

    def stop(self, message: str = "Stopped.") -> None:
        self.end(State.STOPPED, message)
