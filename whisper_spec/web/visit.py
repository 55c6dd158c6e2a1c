"""All that one visitor's tab knows. Every control is rendered from this."""

import secrets
import tempfile
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from whisper_spec.web.downloads import PAGE_FORMATS, save_downloads
from whisper_spec.web.live import MicrophoneFeed
from whisper_spec.web.run import Run, State

_MAX_REPLACEABLE = 2  # uncorrected transcripts that stay set aside
_LOST = (
    "The server has restarted, or this page lay unused for hours, so any audio and text from before are gone. "
    "Choose a recording to go on."
)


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

    @property
    def is_irreplaceable(self) -> bool:
        """Corrections, dictation and a take cannot be made again by pressing a button."""
        is_take = self.source is not None and self.source.is_take
        return is_take or Tab.LIVE in self.runs or any(run.is_corrected for run in self.runs.values())


class Visit:
    def __init__(self, served_folder: Path, was_lost: bool = False) -> None:
        self.source: Source | None = None
        self.runs: dict[Tab, Run] = {}  # each tab's last
        self.earlier_comparisons: list[Run] = []  # on this audio
        self.set_aside: dict[int, SetAside] = {}  # by a number that is never used again
        self.settings: dict[str, Any] = {}  # as the page has them now
        self.refusal = ""  # why a file or the microphone could not be used
        self.notice = _LOST if was_lost else ""
        self.is_recording = False
        self.feed: MicrophoneFeed | None = None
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
        if self.busy_tab is not Tab.LIVE:
            self.refusal = reason
            return
        if self.feed and self.feed.has_sound:
            self.runs[Tab.LIVE].warnings.append(reason)
        else:
            self.runs[Tab.LIVE].end(State.FAILED, reason)
        self._close_feed()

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
        if last and (last.is_corrected or (tab is Tab.LIVE and last.segments)):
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

    def stop(self, message: str = "Stopped.") -> None:
        self.end_recording()
        tab = self.busy_tab
        # Stop is the normal end of live input: the job still transcribes what it has been sent.
        if tab and (tab is not Tab.LIVE or self.state(tab) is State.WAITING):
            self.runs[tab].stop(message)
        self._close_feed()

    def downloads(self, run: Run) -> list[Path]:
        """Each version is written once, under a new address that no browser has cached."""
        if not run.downloads:
            run.downloads = save_downloads(run.corrected(), run.download_stem, self.new_folder(), PAGE_FORMATS)
        return run.downloads

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder.name))

    def _put_aside(self, work: SetAside) -> None:
        self._n_set_aside += 1
        self.set_aside[self._n_set_aside] = work
        replaceable = [number for number, each in self.set_aside.items() if not each.is_irreplaceable]
        for number in replaceable[:-_MAX_REPLACEABLE]:
            del self.set_aside[number]

    def _has_input(self, tab: Tab) -> bool:
        return tab is Tab.LIVE or self.source is not None

    def _close_feed(self) -> None:
        if self.feed:
            self.feed.close()
