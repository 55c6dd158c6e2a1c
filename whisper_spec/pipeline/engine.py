"""Loaded models, and runs over them. The API and every command sit on this."""

from collections.abc import Generator, Iterable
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
        self._idle: dict[tuple[int, int | None], Batch] = {}  # the last run's, with its buffers paged in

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
        lineup = self.lineup
        check_request(lineup.checkpoint, options)
        context = fixed_context(options, lineup.vocabulary, lineup.checkpoint.shape.max_target_positions)
        known_text = None
        if options.draft_text:
            known_text = TextIndex(lineup.vocabulary.encode(f" {read_spoken_text(Path(options.draft_text))}"))
        ahead = _READ_AHEAD if lineup.threads > 1 else 0
        return self._updates(audios, Request(options, context, known_text, sample_rate, trace, ahead), eager)

    def _updates(self, audios: Iterable[Audio], request: Request, eager: bool) -> Generator[Update, None, None]:
        lineup, backend, options = self.lineup, self.lineup.backend, request.options
        form = (options.batch_size or (4 if backend.device.type == "cpu" else 16), options.draft_window)
        batch = self._idle.pop(form, None)  # a run that overlaps this one finds none, and makes its own
        if batch is None:
            batch = Batch(lineup, *form)
        label, device = lineup.target.label, str(backend.device)
        jobs = (Job(audio, request, Stats(label, None, device, backend.precision)) for audio in audios)
        yield from Scheduler(batch, jobs, 1 if eager else batch.size).run(lineup.threads)
        self._idle = {form: batch}


def load_engine(model_options: ModelOptions, options: DecodeOptions) -> Engine | MoonshineEngine:
    return (
        MoonshineEngine(model_options, options) if is_moonshine(model_options) else Engine.load(model_options, options)
    )


def _check_files(options: DecodeOptions) -> None:
    read_glossary(options)
    if options.draft_text:
        read_spoken_text(Path(options.draft_text))
