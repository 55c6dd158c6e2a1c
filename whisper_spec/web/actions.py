"""What each event of the page does to its visit. All but `make_playable` return at once."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from whisper_spec.audio.source import open_audio
from whisper_spec.errors import AudioError
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.web import comparison, jobs
from whisper_spec.web.live import Dictation
from whisper_spec.web.run_queue import RunQueue
from whisper_spec.web.views import for_visitor
from whisper_spec.web.visit import Source, Tab, Visit

# By the name of the browser's error.
_MICROPHONE_ADVICE = {
    "NotAllowedError": "The microphone was refused. Allow it in the site's settings, by the address, and try again.",
    "NotFoundError": "No microphone was found. Connect one, or upload a recording.",
    "Ended": "The microphone stopped, perhaps because it was unplugged. What it had heard is kept.",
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
            with open_audio(path, track=self._defaults.audio_track) as reader:
                has_other_tracks = bool(reader.notices) or self._defaults.audio_track is not None
                source = Source(path, is_take, reader.declared_seconds, has_other_tracks)
        except AudioError as error:
            visit.refuse_file(for_visitor(str(error), path))
        else:
            visit.choose(source)

    def refuse(self, visit: Visit, refused: dict[str, Any]) -> None:
        """For what only the browser sees: a file too large to send, or the microphone's error."""
        if "file" in refused:
            limit = f"the demo's limit of {self._max_upload_mb} MB"
            visit.refuse_file(f"{refused['file']} is over {limit}. Compress it, or use the command line.")
        else:
            visit.lose_microphone(_MICROPHONE_ADVICE.get(refused["microphone"], _OTHER_MICROPHONE_ADVICE))

    def make_playable(self, visit: Visit) -> None:
        source = visit.source
        if source is None or source.playable_copy:
            return
        copy = visit.new_folder() / "playable.flac"
        try:
            jobs.write_playable_copy(source.path, copy, self._defaults.audio_track)
        except AudioError as error:
            if visit.source is source:
                visit.refusal = for_visitor(str(error), source.path)
        else:
            source.playable_copy = copy

    def arrive(self, visit: Visit) -> None:
        """A page has loaded."""
        if visit.is_recording:
            visit.end_recording()
            visit.notice = "If this page was recording when it was reloaded, that take is lost."

    def transcribe(self, visit: Visit, language: str, task: str, glossary: str, diarize: bool, n_speakers: int) -> None:
        """With `n_speakers` at 0, the number is found."""
        chosen = jobs.chosen_options(language, task, glossary) | {"diarize": diarize}
        if diarize and n_speakers:
            chosen["num_speakers"] = n_speakers
        self._start_on_source(visit, Tab.TRANSCRIBE, lambda path: partial(jobs.transcribe, self._engine, path), chosen)

    def compare(self, visit: Visit, language: str, task: str, glossary: str, draft: str, draft_length: int) -> None:
        engine = self._engines[draft]
        settings = jobs.page_settings(language, task, glossary, draft, draft_length)
        chosen = {name: value for name, value in settings.items() if name != "draft"}
        self._start_on_source(visit, Tab.COMPARE, lambda path: partial(comparison.compare, engine, path), chosen, draft)

    def align(self, visit: Visit, language: str, task: str, glossary: str, script: str | None) -> None:
        chosen = jobs.chosen_options(language, task, glossary)
        text = script or ""
        self._start_on_source(visit, Tab.ALIGN, lambda path: partial(jobs.align, self._engine, path, text), chosen)

    def listen(self, visit: Visit, token: str, language: str, task: str, glossary: str) -> bool:
        """Whether that dictation has started, now or before. The page keeps its sound, and asks until it has."""
        is_started = visit.dictation is not None and visit.dictation.token == token
        if is_started or self._queue.is_full or not visit.can_start(Tab.LIVE):
            return is_started
        chosen = jobs.chosen_options(language, task, glossary)
        visit.dictation = Dictation(token, self._engine, self._queue, self._defaults, chosen)
        visit.start(Tab.LIVE, visit.dictation.run)
        self._queue.put_last(visit.dictation.run)
        return True

    def _start_on_source(
        self, visit: Visit, tab: Tab, job_for: Callable[[Path], jobs.Job], chosen: dict[str, Any], draft: str = ""
    ) -> None:
        if visit.source and visit.can_start(tab):  # the second click of a double click finds a run going
            path = visit.source.path
            run = jobs.new_run(job_for(path), self._defaults, chosen, path)
            run.settings["draft"] = draft
            visit.start(tab, run)
            self._queue.submit(run)
