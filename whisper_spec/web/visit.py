"""All that one open page knows. Every control is rendered from this, and only its methods change it."""

import tempfile
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from whisper_spec.transcript.corrections import with_text
from whisper_spec.web.downloads import save_downloads
from whisper_spec.web.live import MicrophoneFeed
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
    playable_copy: Path | None = None


class Visit:
    def __init__(self, served_folder: Path) -> None:
        self.source: Source | None = None
        self.runs: dict[Tab, Run] = {}  # each tab's last
        self.refusal = ""  # why a file or the microphone could not be used
        self.is_recording = False
        self.feed: MicrophoneFeed | None = None
        self._downloads: dict[Tab, list[Path]] = {}
        self._folder = tempfile.TemporaryDirectory(dir=served_folder)  # deleted with the visit

    @property
    def busy_tab(self) -> Tab | None:
        return next((tab for tab, run in self.runs.items() if run.is_busy), None)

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
        self.source = source
        self.refusal = ""
        for tab in self.runs.keys() - {Tab.LIVE}:
            self.runs.pop(tab).stop()

    def refuse_file(self, reason: str) -> None:
        self.choose(None)
        self.refusal = reason

    def refuse_microphone(self, reason: str) -> None:
        self.end_recording()
        if self.busy_tab is Tab.LIVE:
            self.runs[Tab.LIVE].end(State.FAILED, reason)
            self._close_feed()
        else:
            self.refusal = reason

    def start_recording(self) -> None:
        self.choose(None)
        self.is_recording = True

    def end_recording(self) -> None:
        self.is_recording = False

    def start(self, tab: Tab, run: Run) -> None:
        self.refusal = ""
        self.runs[tab] = run
        self._downloads.pop(tab, None)

    def stop(self) -> None:
        tab = self.busy_tab
        # Stop is how live input ends well: the job still transcribes what it has been sent.
        if tab and (tab is not Tab.LIVE or self.state(tab) is State.WAITING):
            self.runs[tab].stop()
        self._close_feed()

    def correct(self, tab: Tab, index: int, text: str) -> None:
        run = self.runs.get(tab)
        if not run or not run.transcript or index not in range(len(run.transcript.segments)):
            return
        segments = list(run.transcript.segments)
        # From the model's line, so that words that are deleted and typed again get their times back.
        segments[index] = with_text(run.segments[index], " ".join(text.split()))
        run.transcript = run.transcript.with_segments(segments)
        self._downloads.pop(tab, None)

    def downloads(self, tab: Tab) -> list[Path]:
        """Each version is written once, under a new address that no browser has cached."""
        run = self.runs[tab]
        if run.transcript and tab not in self._downloads:
            self._downloads[tab] = save_downloads(run.transcript, run.download_stem, self.new_folder())
        return self._downloads.get(tab, [])

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder.name))

    def _has_input(self, tab: Tab) -> bool:
        return tab is Tab.LIVE or self.source is not None

    def _close_feed(self) -> None:
        if self.feed:
            self.feed.close()
