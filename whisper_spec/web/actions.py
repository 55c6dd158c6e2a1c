"""What the demo's buttons do. The work runs only while Gradio asks for the next update, so Stop stops it."""

import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from html import escape
from pathlib import Path
from time import monotonic
from typing import Any

import gradio as gr

from whisper_spec.errors import WhisperSpecError
from whisper_spec.evaluation.exactness import first_difference
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.recording import Recording
from whisper_spec.pipeline.warm_up import warm_up
from whisper_spec.transcript.formats import FORMATS
from whisper_spec.transcript.segments import Segment
from whisper_spec.web import views

MAX_SECONDS = 3 * 3600
_UPDATE_SECONDS = 0.5


def _refuse(message: str) -> gr.Error:
    return gr.Error(escape(message), print_exception=False)


class Actions:
    def __init__(self, engine: Engine, defaults: DecodeOptions) -> None:
        self._engine = engine
        self._defaults = defaults

    def transcribe(self, recording: str | None, language: str, task: str, glossary: str) -> Iterator[tuple[Any, ...]]:
        """Yields the status, the segments and the downloads, and with those the text."""
        with self._request(recording, language, task, glossary) as (path, options, folder):
            segments: list[Segment] = []
            yield views.progress(path.name, 0, None), "", None, ""
            for job, new in self._follow(path, replace(options, word_timestamps=True), eager=True):
                segments += new
                shown = views.segment_list(segments) if new else gr.skip()
                yield (
                    views.progress(path.name, job.assembler.position_seconds, job.source.declared_seconds),
                    shown,
                    gr.skip(),
                    gr.skip(),
                )
            transcript = job.transcript()
            downloads = [folder / f"{path.name[:60]}.{suffix}" for suffix in FORMATS]
            for download in downloads:
                transcript.save(download)
            done = f"{path.name}: {transcript.duration:.1f} s of audio in {transcript.stats.seconds:.1f} s."
            done += f" Language: {transcript.language}." if segments else " No speech was found."
            yield (
                views.status(done, *transcript.warnings),
                views.segment_list(segments),
                list(map(str, downloads)),
                transcript.text,
            )

    def compare(self, recording: str | None, language: str, task: str, glossary: str) -> Iterator[str]:
        """One run after the other, so that they do not share the cores, and a window at a time."""
        with self._request(recording, language, task, glossary) as (path, options, _):
            jobs = []
            for label, speculate in (("Plain decoding", "never"), ("Drafted decoding", "always")):
                own = replace(options, speculate=speculate, batch_size=options.batch_size or 1)
                for job, _segments in self._follow(path, own, trace=True):
                    yield views.progress(label, job.assembler.position_seconds, job.source.declared_seconds)
                jobs.append(job)
        plain, drafted = jobs
        if not drafted.stats.drafted:
            yield views.status("Nothing was drafted: there is no speech, or the demo runs without a draft.")
            return
        identical = first_difference(plain.trace or [], drafted.trace or [], self._engine.models) is None
        yield views.comparison(views.Comparison(plain.stats, drafted.stats, identical, list(self._origins(drafted))))

    def warm_up(self) -> None:
        """So that neither side of the first comparison pays for loading the draft or touching new memory."""
        warm_up(self._engine)

    @contextmanager
    def _request(
        self, recording: str | None, language: str, task: str, glossary: str
    ) -> Iterator[tuple[Path, DecodeOptions, Path]]:
        if not recording:
            raise _refuse("Upload a recording, record one, or click a sample first.")
        path = Path(recording)
        try:
            with tempfile.TemporaryDirectory() as name:
                terms = Path(name, "glossary")
                terms.write_text(glossary or "", encoding="utf-8")
                chosen = terms if (glossary or "").strip() else self._defaults.glossary
                yield path, replace(self._defaults, language=language, task=task, glossary=chosen), Path(name)
        except WhisperSpecError as error:
            raise _refuse(str(error).replace(f"{path.parent}/", "")) from None

    def _follow(
        self, path: Path, options: DecodeOptions, **how: bool
    ) -> Generator[tuple[Recording, list[Segment]], None, None]:
        last_shown = 0.0
        for job, segments, done in self._engine.run([path], options, None, **how):
            if job.error:
                raise job.error
            if max(job.source.declared_seconds or 0, job.assembler.position_seconds) > MAX_SECONDS:
                raise _refuse(f"The demo takes up to {MAX_SECONDS // 3600} hours. Use the command line for more.")
            if segments or done or monotonic() - last_shown > _UPDATE_SECONDS:
                last_shown = monotonic()
                yield job, segments

    def _origins(self, job: Recording) -> Iterator[tuple[str, bool]]:
        """The text of the attempts that were kept. Tokens that make one character go together."""
        detokenize = self._engine.models.family.detokenize
        for window in sorted(job.trace or (), key=lambda window: window.audio.first_sample):
            if row := window.kept:
                start, generated = 0, row.generated
                for end in range(1, len(generated) + 1):
                    text = detokenize(generated[start:end])
                    if not text.endswith("\ufffd"):
                        yield text, all(row.from_draft[start:end])
                        start = end
