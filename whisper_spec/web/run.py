"""One press of a main button: its state, and what it has to show so far."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from threading import Event, Lock
from typing import TYPE_CHECKING

from whisper_spec.transcript.segments import Segment
from whisper_spec.transcript.transcript import Transcript

if TYPE_CHECKING:
    from whisper_spec.web.comparison import Comparison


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


@dataclass(eq=False)
class Run:
    """The worker's thread writes what there is to show, and the page's threads read it."""

    job: Callable[["Run"], None]
    path: Path | None = None  # None for live input
    state: State = State.WAITING
    message: str = ""  # how far it is, then how it went
    share_done: float | None = None
    warnings: list[str] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)  # so far, and never corrected
    partial_text: str = ""
    transcript: Transcript | None = None  # once it is done, with any corrections
    download_stem: str = ""
    comparison: "Comparison | None" = None
    ended: Event = field(default_factory=Event)
    _lock: Lock = field(default_factory=Lock)

    @property
    def is_busy(self) -> bool:
        return self.state in (State.WAITING, State.RUNNING)

    def report(self, message: str, share_done: float | None = None) -> None:
        """A job calls this between steps, and is stopped here."""
        with self._lock:
            if not self.is_busy:
                raise Interrupted
            self.state = State.RUNNING
            self.message = message
            self.share_done = share_done

    def end(self, state: State, message: str) -> None:
        """The first ending stands, so that a job's last step cannot undo a Stop."""
        with self._lock:
            if self.is_busy:
                self.message = message
                self.state = state
        self.ended.set()

    def finish(self, transcript: Transcript, download_stem: str, message: str) -> None:
        self.segments = transcript.segments
        self.partial_text = ""
        self.transcript = transcript
        self.download_stem = download_stem
        self.end(State.DONE, message)

    def stop(self) -> None:
        self.end(State.STOPPED, "Stopped.")
