"""What each event of the page does to its visit. All but `make_playable` return at once."""

import base64
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from whisper_spec.audio.source import check_audio
from whisper_spec.errors import AudioError
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.web import comparison, jobs, live
from whisper_spec.web.playback import write_playable_copy
from whisper_spec.web.run import Run
from whisper_spec.web.run_queue import RunQueue
from whisper_spec.web.views import without_folder
from whisper_spec.web.visit import Source, Tab, Visit

# By the name of the browser's error.
_MICROPHONE_ADVICE = {
    "NotAllowedError": "The microphone was refused. Allow it in the site's settings, by the address, and try again.",
    "NotFoundError": "No microphone was found. Connect one, or upload a recording.",
    "InsecureContext": "Only https pages and localhost may use the microphone. Open one, or upload a recording.",
}
_OTHER_MICROPHONE_ADVICE = "The microphone cannot be opened. Close other programs that use it, or upload a recording."


class Actions:
    def __init__(
        self, engines: dict[str, Engine], defaults: DecodeOptions, queue: RunQueue, max_upload_mb: int
    ) -> None:
        """`engines` are by draft, the demo's own first."""
        self._engines = engines
        self._engine = next(iter(engines.values()))
        self._defaults = defaults
        self._queue = queue
        self._max_upload_mb = max_upload_mb
        self._feeds: WeakValueDictionary[str, live.MicrophoneFeed] = WeakValueDictionary()

    def choose(self, visit: Visit, name: str | None, *, is_take: bool) -> None:
        """The upload box or the recorder has changed."""
        if name is None:
            if visit.source and visit.source.is_take == is_take:  # the other is emptied whenever one is filled
                visit.choose(None)
            return
        if is_take:
            visit.end_recording()
        path = Path(name)
        if visit.source and visit.source.path == path:
            return
        try:
            check_audio(path, track=self._defaults.audio_track)
        except AudioError as error:
            visit.refuse_file(without_folder(str(error), path))
        else:
            visit.choose(Source(path, is_take))

    def refuse(self, visit: Visit, refused: dict[str, Any]) -> None:
        """For what only the browser sees: a file too large to send, or the microphone's error."""
        if "file" in refused:
            limit = f"the demo's limit of {self._max_upload_mb} MB"
            visit.refuse_file(f"{refused['file']} is over {limit}. Compress it, or use the command line.")
        else:
            visit.refuse_microphone(_MICROPHONE_ADVICE.get(refused["microphone"], _OTHER_MICROPHONE_ADVICE))

    def make_playable(self, visit: Visit) -> None:
        source = visit.source
        if source is None or source.playable_copy:
            return
        copy = visit.new_folder() / "playable.flac"
        try:
            write_playable_copy(source.path, copy, self._defaults.audio_track)
        except AudioError as error:
            if visit.source is source:
                visit.refusal = without_folder(str(error), source.path)
        else:
            source.playable_copy = copy

    def correct(self, visit: Visit, line: dict[str, Any]) -> None:
        visit.correct(Tab(line["tab"]), int(line["index"]), str(line["text"]))

    def transcribe(self, visit: Visit, language: str, task: str, glossary: str) -> None:
        chosen = jobs.chosen_options(language, task, glossary)
        self._start_on_source(visit, Tab.TRANSCRIBE, lambda path: partial(jobs.transcribe, self._engine, path), chosen)

    def compare(self, visit: Visit, language: str, task: str, glossary: str, draft: str, draft_length: int) -> None:
        """A `draft_length` of 0 adapts."""
        engine = self._engines[draft]
        chosen = jobs.chosen_options(language, task, glossary)
        chosen["draft_length"] = draft_length or None
        self._start_on_source(visit, Tab.COMPARE, lambda path: partial(comparison.compare, engine, path), chosen)

    def align(self, visit: Visit, language: str, task: str, glossary: str, script: str | None) -> None:
        chosen = jobs.chosen_options(language, task, glossary)
        text = script or ""
        self._start_on_source(visit, Tab.ALIGN, lambda path: partial(jobs.align, self._engine, path, text), chosen)

    def listen(self, visit: Visit, language: str, task: str, glossary: str) -> None:
        if not visit.can_start(Tab.LIVE):
            return
        chosen = jobs.chosen_options(language, task, glossary)
        feed = live.MicrophoneFeed()
        self._feeds[feed.token] = feed
        visit.feed = feed
        job = partial(live.listen, self._engine, feed)
        self._start(visit, Tab.LIVE, jobs.new_run(job, self._defaults, chosen))

    def feed(self, chunk: dict[str, Any]) -> None:
        if feed := self._feeds.get(chunk["token"]):
            feed.put(base64.b64decode(chunk["pcm16"]), int(chunk["sample_rate"]))

    def _start_on_source(
        self, visit: Visit, tab: Tab, job_for: Callable[[Path], jobs.Job], chosen: dict[str, Any]
    ) -> None:
        if visit.source and visit.can_start(tab):  # the second click of a double click finds a run going
            path = visit.source.path
            self._start(visit, tab, jobs.new_run(job_for(path), self._defaults, chosen, path))

    def _start(self, visit: Visit, tab: Tab, run: Run) -> None:
        visit.start(tab, run)
        self._queue.submit(run)
