"""The visits, by Gradio's session.

Gradio cannot tell a closed page from a laptop that has gone to sleep, so a visit outlives its connection.
"""

from dataclasses import dataclass, field
from pathlib import Path
from threading import Thread
from time import monotonic, sleep

from whisper_spec.web.controls import Properties
from whisper_spec.web.visit import Visit

KEEP_SECONDS = 6 * 3600
SWEEP_SECONDS = 600


@dataclass
class Session:
    visit: Visit
    sent: Properties = field(default_factory=dict)  # what its page shows
    last_seen: float = 0.0  # by `monotonic`


class Sessions:
    def __init__(self, served_folder: Path) -> None:
        served_folder.mkdir(parents=True, exist_ok=True)
        self._served_folder = served_folder
        self._sessions: dict[str | None, Session] = {}
        Thread(target=self._sweep, name="whisper-spec demo sessions", daemon=True).start()

    def open(self, key: str | None) -> Session:
        session = self._sessions.get(key) or Session(Visit(self._served_folder))
        session.last_seen = monotonic()
        self._sessions[key] = session
        return session

    def disconnect(self, key: str | None) -> None:
        if session := self._sessions.get(key):
            session.visit.stop()

    def forget_idle(self, now: float) -> None:
        """A visit's downloads are deleted with it."""
        for key, session in list(self._sessions.items()):
            if now - session.last_seen > KEEP_SECONDS:
                del self._sessions[key]

    def _sweep(self) -> None:
        while True:
            sleep(SWEEP_SECONDS)
            self.forget_idle(monotonic())
