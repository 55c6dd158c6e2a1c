"""`/transcribe` and `/compare`, for API clients. Their runs queue with the page's."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr

from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.transcript.formats import ALL_FORMATS
from whisper_spec.web import comparison, comparison_view, jobs, views
from whisper_spec.web.run import Run, State
from whisper_spec.web.run_queue import RunQueue

_UPDATE_SECONDS = 0.5


class Endpoints:
    def __init__(self, engine: Engine, defaults: DecodeOptions, queue: RunQueue) -> None:
        self._engine = engine
        self._defaults = defaults
        self._queue = queue

    def transcribe(self, recording: str | None, language: str, task: str, glossary: str) -> Iterator[tuple[Any, ...]]:
        """Yields the status, the segments and the downloads, and with those the text."""
        run = self._new_run(jobs.transcribe, recording, language, task, glossary)
        for status in self._follow(run):
            yield status, views.segment_list(run.segments), None, ""
        assert run.transcript
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{run.download_stem}.{suffix}") for suffix in ALL_FORMATS]
            for path in paths:
                run.transcript.save(path)
            yield self._status(run), views.segment_list(run.segments), list(map(str, paths)), run.transcript.text

    def compare(self, recording: str | None, language: str, task: str, glossary: str) -> Iterator[str]:
        """Yields the progress, and then the comparison."""
        run = self._new_run(comparison.compare, recording, language, task, glossary)
        yield from self._follow(run)
        yield self._status(run) + (comparison_view.comparison(run.comparison) if run.comparison else "")

    def _new_run(self, job: Callable[..., None], recording: str | None, language: str, task: str, glossary: str) -> Run:
        if not recording:
            raise _user_error("Upload a recording, record one, or click a sample first.")
        path = Path(recording)
        chosen = jobs.chosen_options(language, task, glossary)
        return jobs.new_run(partial(job, self._engine, path), self._defaults, chosen, path)

    def _follow(self, run: Run) -> Iterator[str]:
        """Yields the status until the run is done. A client that leaves stops it."""
        self._queue.submit(run)
        try:
            while not run.ended.wait(_UPDATE_SECONDS):
                yield self._status(run)
        finally:
            run.stop()
        if run.state is not State.DONE:
            raise _user_error(views.for_visitor(run.message, run.path))

    def _status(self, run: Run) -> str:
        return views.run_status(run, run.state, self._queue.place(run))


def _user_error(message: str) -> gr.Error:
    return gr.Error(escape(message), print_exception=False)
