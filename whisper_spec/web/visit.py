"""All that one visitor's tab knows. Every control is rendered from this."""

import secrets
import tempfile
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from whisper_spec.web.live import Dictation
from whisper_spec.web.run import Run, State


class Tab(StrEnum):
    TRANSCRIBE = "transcribe"
    COMPARE = "compare"
    ALIGN = "align"
    LIVE = "live"


@dataclass
class Source:
    """The audio that the page shows."""

    path: Path
    is_take: bool  # from the recorder, and not from the upload box
    seconds: float | None = None  # as far as it is known
    plays_otherwise: bool = False  # a browser would not play what the model hears
    playable_copy: Path | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(8))


@dataclass
class SetAside:
    """Work that something else has taken the place of."""

    source: Source | None  # None for dictation
    runs: dict[Tab, Run]


class Visit:
    def __init__(self, key: str, served_folder: Path, was_lost: bool = False) -> None:
        self.key = key
        self.was_lost = was_lost  # until a recording is chosen
        self.source: Source | None = None
        self.runs: dict[Tab, Run] = {}  # each tab's last
        self.earlier_comparisons: list[Run] = []  # on this audio
        self.set_aside: dict[int, SetAside] = {}  # by a number that is never used again
        self.refusal = ""  # why a file or the microphone could not be used
        self.notice = ""
        self.is_recording = False
        self.dictation: Dictation | None = None
        self._n_set_aside = 0
        self._folder = tempfile.TemporaryDirectory(dir=served_folder)  # deleted with the visit

    @property
    def busy_tab(self) -> Tab | None:
        return next((tab for tab, run in list(self.runs.items()) if run.is_busy), None)

    def state(self, tab: Tab) -> State:
        if tab in self.runs:
            return self.runs[tab].state
        if self.refusal:
            return State.FAILED
        return State.READY if self._has_input(tab) else State.EMPTY

    def can_start(self, tab: Tab) -> bool:
        return self._has_input(tab) and not self.can_stop()

    def can_stop(self) -> bool:
        return self.is_recording or self.busy_tab is not None

    def choose(self, source: Source | None) -> None:
        """Whatever was made of the audio before goes with it."""
        runs = {tab: self.runs.pop(tab) for tab in self.runs.keys() - {Tab.LIVE}}
        for run in runs.values():
            run.stop()
        if any(run.segments for run in runs.values()) or (self.source and self.source.is_take):
            self._put_aside(SetAside(self.source, runs))
        self.source = source
        self.earlier_comparisons = []
        self.was_lost = False
        self.refusal = self.notice = ""

    def drop_expired_source(self) -> None:
        """Gradio deletes an upload by its age, even while its visit goes on."""
        if self.source and not self.source.path.exists():
            self.notice = f"{self.source.path.name} has been deleted from the server. Its text stays."
            self.source = None

    def refuse_file(self, reason: str) -> None:
        self.choose(None)
        self.refusal = reason

    def lose_microphone(self, reason: str) -> None:
        self.end_recording()
        self.refusal = reason

    def start_recording(self) -> None:
        self.choose(None)
        self.is_recording = True

    def end_recording(self) -> None:
        self.is_recording = False

    def start(self, tab: Tab, run: Run) -> None:
        self.refusal = self.notice = ""
        last = self.runs.get(tab)
        self.runs[tab] = run
        if last and last.comparison:
            self.earlier_comparisons.append(last)
        if last and last.segments:
            self._put_aside(SetAside(None if tab is Tab.LIVE else self.source, {tab: last}))

    def bring_back(self, number: int) -> None:
        """What it takes the place of is set aside in turn."""
        if self.can_stop() or number not in self.set_aside:
            return
        work = self.set_aside.pop(number)
        if Tab.LIVE not in work.runs and work.source != self.source:
            self.choose(work.source)
        for tab, run in work.runs.items():
            self.start(tab, run)
        self.drop_expired_source()

    def stop(self, is_dictating: bool) -> None:
        """The page that dictates ends its dictation itself, with the last of the sound."""
        self.end_recording()
        self.stop_file_run("Stopped.")
        if self.dictation and not is_dictating:
            self.dictation.close("elsewhere")

    def stop_file_run(self, message: str) -> None:
        tab = self.busy_tab
        if tab and tab is not Tab.LIVE:
            self.runs[tab].stop(message)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder.name))

    def _put_aside(self, work: SetAside) -> None:
        self._n_set_aside += 1
        self.set_aside[self._n_set_aside] = work

    def _has_input(self, tab: Tab) -> bool:
        return tab is Tab.LIVE or self.source is not None
