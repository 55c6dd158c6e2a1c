"""The visits, by the key that a browser's tab keeps.

Gradio reloads a page after any break in the network, and gives it a new session. So a visit outlives its pages.
"""

from dataclasses import dataclass, field
from pathlib import Path
from threading import Thread
from time import monotonic, sleep

from whisper_spec.web.controls import Shown
from whisper_spec.web.run_queue import RunQueue
from whisper_spec.web.visit import Visit

KEEP_SECONDS = 6 * 3600
SWEEP_SECONDS = 600
GRACE_SECONDS = 15  # for which others wait for the run of a visitor who has left
_LATE_SECONDS = 5  # for which a closed page's last events may still be in Gradio's queue
_MAX_PAGES = 4  # of one visit: a tab that is duplicated keeps its key


@dataclass
class Session:
    visit: Visit
    pages: dict[str | None, Shown] = field(default_factory=dict)  # by Gradio's session, the last to be heard from last
    last_seen: float = 0.0  # by `monotonic`
    left_at: float | None = None

    def page(self, page_id: str | None) -> Shown:
        if page_id not in self.pages:
            self.left_at = None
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

    def __contains__(self, key: str) -> bool:
        return key in self._sessions

    def open(self, key: str, is_new: bool = False) -> Session:
        """A key that is neither new nor known is of a visit that is gone."""
        session = self._sessions.get(key) or Session(Visit(self._served_folder, was_lost=not is_new))
        session.last_seen = monotonic()
        if session.left_at is not None and session.last_seen - session.left_at > _LATE_SECONDS:
            session.left_at = None
        session.visit.drop_expired_source()
        self._sessions[key] = session
        return session

    def disconnect(self, page_id: str | None) -> None:
        for session in list(self._sessions.values()):
            if list(session.pages)[-1:] == [page_id]:
                session.left_at = monotonic()

    def sweep(self, now: float) -> None:
        """A visit's downloads are deleted with it."""
        for key, session in list(self._sessions.items()):
            has_left = session.left_at is not None and now - session.left_at > GRACE_SECONDS
            if has_left and self._queue.has_others_waiting(list(session.visit.runs.values())):
                session.visit.stop("Stopped, because the page was closed and others were waiting.")
            if now - session.last_seen > KEEP_SECONDS:
                del self._sessions[key]

    def _sweep_forever(self) -> None:
        while True:
            sleep(1)
            self.sweep(monotonic())
