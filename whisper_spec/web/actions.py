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
from whisper_spec.transcript.formats import ALL_FORMATS
from whisper_spec.transcript.segments import Segment
from whisper_spec.web import views

MAX_SECONDS = 3 * 3600
_UPDATE_SECONDS = 0.5


def _user_error(message: str) -> gr.Error:
    return gr.Error(escape(message), print_exception=False)


def _progress(label: str, recording: Recording) -> str:
    return views.progress(label, recording.assembler.position_seconds, recording.source.declared_seconds)


class Actions:
    def __init__(self, engine: Engine, defaults: DecodeOptions) -> None:
        self._engine = engine
        self._defaults = defaults

    def transcribe(self, recording: str | None, language: str, task: str, glossary: str) -> Iterator[tuple[Any, ...]]:
        """Yields the status, the segments and the downloads, and with those the text."""
        with self._request(recording, language, task, glossary) as (path, options, folder):
            yield from self._transcribe(path, replace(options, word_timestamps=True), folder)

    def compare(self, recording: str | None, language: str, task: str, glossary: str) -> Iterator[str]:
        """One run after the other, so that they do not share the cores, and a window at a time."""
        with self._request(recording, language, task, glossary) as (path, options, _):
            options = replace(options, batch_size=options.batch_size or 1)
            plain = yield from self._trace("Plain decoding", path, replace(options, speculate="never"))
            drafted = yield from self._trace("Drafted decoding", path, replace(options, speculate="always"))
        if not drafted.stats.drafted:
            yield views.status("Nothing was drafted: there is no speech, or the demo runs without a draft.")
            return
        difference = first_difference(plain.trace or [], drafted.trace or [], self._engine.models)
        text = list(self._text_by_origin(drafted))
        yield views.comparison(views.Comparison(plain.stats, drafted.stats, difference is None, text))

    def warm_up(self) -> None:
        """So that neither side of the first comparison pays for loading the draft or touching new memory."""
        warm_up(self._engine)

    @contextmanager
    def _request(
        self, recording: str | None, language: str, task: str, glossary: str
    ) -> Iterator[tuple[Path, DecodeOptions, Path]]:
        """Gives the upload, its options and a temporary folder. Our errors become Gradio's."""
        if not recording:
            raise _user_error("Upload a recording, record one, or click a sample first.")
        path = Path(recording)
        try:
            with tempfile.TemporaryDirectory() as name:
                terms = Path(name, "glossary")
                terms.write_text(glossary or "", encoding="utf-8")
                options = replace(self._defaults, language=language, task=task)
                if glossary and glossary.strip():
                    options = replace(options, glossary=terms)
                yield path, options, Path(name)
        except WhisperSpecError as error:
            raise _user_error(str(error).replace(f"{path.parent}/", "")) from None

    def _transcribe(self, path: Path, options: DecodeOptions, folder: Path) -> Iterator[tuple[Any, ...]]:
        segments: list[Segment] = []
        yield views.progress(path.name, 0, None), "", None, ""
        for recording, new_segments in self._updates(path, options, eager=True):
            segments += new_segments
            shown = views.segment_list(segments) if new_segments else gr.skip()
            yield _progress(path.name, recording), shown, gr.skip(), gr.skip()

        transcript = recording.transcript()
        downloads = [str(folder / f"{path.name[:60]}.{suffix}") for suffix in ALL_FORMATS]
        for download in downloads:
            transcript.save(download)
        summary = f"{path.name}: {transcript.duration:.1f} s of audio in {transcript.stats.seconds:.1f} s."
        summary += f" Language: {transcript.language}." if segments else " No speech was found."
        yield views.status(summary, *transcript.warnings), views.segment_list(segments), downloads, transcript.text

    def _trace(self, label: str, path: Path, options: DecodeOptions) -> Generator[str, None, Recording]:
        """Yields the progress, and returns the recording with its windows."""
        for recording, _ in self._updates(path, options, trace=True):
            yield _progress(label, recording)
        return recording

    def _updates(
        self, path: Path, options: DecodeOptions, *, eager: bool = False, trace: bool = False
    ) -> Iterator[tuple[Recording, list[Segment]]]:
        """The engine's updates, thinned out to those worth showing."""
        last_shown = 0.0
        for recording, segments, done in self._engine.run([path], options, eager=eager, trace=trace):
            if recording.error:
                raise recording.error
            known_seconds = max(recording.source.declared_seconds or 0, recording.assembler.position_seconds)
            if known_seconds > MAX_SECONDS:
                raise _user_error(f"The demo takes up to {MAX_SECONDS // 3600} hours. Use the command line for more.")
            if segments or done or monotonic() - last_shown > _UPDATE_SECONDS:
                last_shown = monotonic()
                yield recording, segments

    def _text_by_origin(self, recording: Recording) -> Iterator[tuple[str, bool]]:
        """Each token of the kept attempts as text, and whether it was drafted. Those of one character go together."""
        detokenize = self._engine.models.family.detokenize
        windows = sorted(recording.trace or (), key=lambda window: window.audio.first_sample)
        for row in (window.kept for window in windows if window.kept):
            tokens = row.generated
            start = 0
            for end in range(1, len(tokens) + 1):
                text = detokenize(tokens[start:end])
                if not text.endswith("\ufffd"):
                    yield text, all(row.from_draft[start:end])
                    start = end
