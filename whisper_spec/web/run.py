"""One press of a main button: its state, and what it has to show so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from threading import Event, Lock
from typing import Any, NamedTuple

from whisper_spec.alignment.aligner import Gap
from whisper_spec.transcript.segments import Segment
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
    state: State = State.WAITING
    message: str = ""  # how far it is, then how it went
    share_done: float | None = None
    warnings: list[str] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)  # so far
    partial_text: str = ""
    transcript: Transcript | None = None  # once it is done
    gaps: Sequence[Gap] = ()  # speech that an aligned script lacks
    script: str | None = None  # as it was pasted
    download_stem: str = ""
    comparison: Comparison | None = None
    ended: Event = field(default_factory=Event)
    _lock: Lock = field(default_factory=Lock)

    @property
    def is_busy(self) -> bool:
        return self.state in (State.WAITING, State.RUNNING)

    def add(self, segments: list[Segment]) -> None:
        """Not after a Stop, when the text is already the visitor's to correct."""
        with self._lock:
            if self.is_busy:
                self.segments = self.segments + segments

    def result(self) -> Transcript:
        """For a run that has ended with some text."""
        if self.transcript:
            return self.transcript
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
