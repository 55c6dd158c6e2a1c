"""The visits, by the key that a browser's tab keeps. A visit outlives its pages, which may be reloaded at any time."""

from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock, Thread
from time import monotonic, sleep

from whisper_spec.web.controls import Shown
from whisper_spec.web.run_queue import RunQueue
from whisper_spec.web.visit import Visit

KEEP_SECONDS = 6 * 3600
SWEEP_SECONDS = 600
GRACE_SECONDS = 15  # for which others wait for the run of a visitor who has left
PARKED_SECONDS = 600  # for which the dictation of such a visitor can go on where it was
_MAX_PAGES = 8  # of one visit: a tab that is duplicated keeps its key


@dataclass
class Session:
    visit: Visit
    pages: dict[str | None, Shown] = field(default_factory=dict)  # by Gradio's session, the last to be heard from last
    last_seen: float = field(default_factory=monotonic)
    lock: Lock = field(default_factory=Lock)  # held while the visit is changed and rendered

    def note_presence(self) -> None:
        self.last_seen = monotonic()

    def page(self, page_id: str | None) -> Shown:
        self.pages[page_id] = self.pages.pop(page_id, Shown())
        for old_id in list(self.pages)[:-_MAX_PAGES]:
            del self.pages[old_id]
        return self.pages[page_id]


class Sessions:
    def __init__(self, served_folder: Path, queue: RunQueue) -> None:
        served_folder.mkdir(parents=True, exist_ok=True)
        self._served_folder = served_folder
        self._queue = queue
        self._sessions: dict[str, Session] = {}
        Thread(target=self._sweep_forever, name="whisper-spec demo sessions", daemon=True).start()

    def open(self, key: str, is_new: bool = False) -> Session:
        """A key that is neither new nor known is of a visit that is gone."""
        session = self._sessions.get(key) or Session(Visit(key, self._served_folder, was_lost=not is_new))
        session.note_presence()
        return self._sessions.setdefault(key, session)

    def sweep(self, now: float) -> None:
        """A visit's files are deleted with it."""
        for key, session in list(self._sessions.items()):
            away_seconds = now - session.last_seen
            if away_seconds > GRACE_SECONDS and self._queue.has_others_waiting(list(session.visit.runs.values())):
                session.visit.stop_file_run("Stopped, because the page was closed and others were waiting.")
            if away_seconds > PARKED_SECONDS and session.visit.dictation and session.visit.dictation.abandon():
                session.visit.dictation = None
            if away_seconds > KEEP_SECONDS:
                del self._sessions[key]

    def _sweep_forever(self) -> None:
        while True:
            sleep(1)
            self.sweep(monotonic())
