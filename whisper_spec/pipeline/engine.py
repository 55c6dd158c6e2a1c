"""Loaded models, and runs over them. The API and every command sit on this."""

from collections.abc import Generator, Iterable
from dataclasses import replace
from pathlib import Path

from whisper_spec.audio.source import Audio
from whisper_spec.drafts.text import TextIndex
from whisper_spec.drafts.text_files import read_spoken_text
from whisper_spec.models.lineup import Lineup
from whisper_spec.models.pairing import check_request
from whisper_spec.options import DecodeOptions, ModelOptions
from whisper_spec.pipeline.batch import Batch
from whisper_spec.pipeline.job import Job, Request
from whisper_spec.pipeline.moonshine import MoonshineEngine, is_moonshine
from whisper_spec.pipeline.scheduler import Scheduler, Update
from whisper_spec.transcript import Stats
from whisper_spec.whisper.prompt import fixed_context, read_glossary

_READ_AHEAD = 4  # windows


class Engine:
    def __init__(self, lineup: Lineup) -> None:
        self.lineup = lineup
        self._idle: dict[tuple[int | None, int | None], Batch] = {}  # the last run's, with its buffers paged in

    @classmethod
    def load(cls, model_options: ModelOptions, options: DecodeOptions) -> "Engine":
        """Refuses what it can of `options` before the models load."""
        _check_files(options)
        return cls(Lineup(model_options, options))

    def run(
        self,
        audios: Iterable[Audio],
        options: DecodeOptions,
        sample_rate: int | None = None,
        *,
        eager: bool = False,
        trace: bool = False,
    ) -> Generator[Update, None, None]:
        """Checks the options at once. Updates come for one recording after another, in order.
        `eager` decodes the first window alone, for a caller that shows text as it comes.
        `trace` keeps every attempt at every window on its job."""
        request = replace(self.prepare(options), sample_rate=sample_rate, trace=trace)
        if eager:  # its caller may leave after the first text
            request = replace(request, read_ahead=min(request.read_ahead, 1))
        return self._updates(audios, request, eager)

    def prepare(self, options: DecodeOptions) -> Request:
        lineup = self.lineup
        check_request(lineup.checkpoint, options)
        context = fixed_context(options, lineup.vocabulary, lineup.checkpoint.shape.max_target_positions)
        known_text = None
        if options.draft_text:
            known_text = TextIndex(lineup.vocabulary.encode(f" {read_spoken_text(Path(options.draft_text))}"))
        return Request(options, context, known_text, read_ahead=_READ_AHEAD if lineup.threads > 1 else 0)

    def new_stats(self) -> Stats:
        backend = self.lineup.backend
        return Stats(self.lineup.target.label, None, str(backend.device), backend.precision)

    def new_batch(self, options: DecodeOptions) -> Batch:
        size = options.batch_size or (4 if self.lineup.backend.device.type == "cpu" else 16)
        return Batch(self.lineup, size, options.draft_window)

    def _updates(self, audios: Iterable[Audio], request: Request, eager: bool) -> Generator[Update, None, None]:
        form = (request.options.batch_size, request.options.draft_window)
        # A run that overlaps this one finds none, and makes its own.
        batch = self._idle.pop(form, None) or self.new_batch(request.options)
        self._idle = {}  # one of another size would only take its memory
        jobs = (Job(audio, request, self.new_stats()) for audio in audios)
        yield from Scheduler(batch, jobs, 1 if eager else batch.size).run(self.lineup.threads)
        self._idle = {form: batch}


def load_engine(model_options: ModelOptions, options: DecodeOptions) -> Engine | MoonshineEngine:
    return (
        MoonshineEngine(model_options, options) if is_moonshine(model_options) else Engine.load(model_options, options)
    )


def _check_files(options: DecodeOptions) -> None:
    read_glossary(options)
    if options.draft_text:
        read_spoken_text(Path(options.draft_text))
