"""Loaded models, and runs over them. The API and every command sit on this."""

from collections.abc import Generator, Iterable

from whisper_spec.audio.source import Audio
from whisper_spec.models.hardware import computing
from whisper_spec.models.lineup import Lineup
from whisper_spec.models.pairing import check_request
from whisper_spec.options import DecodeOptions, ModelOptions
from whisper_spec.pipeline.batch import Batch
from whisper_spec.pipeline.job import Job, Request
from whisper_spec.pipeline.scheduler import Scheduler, Update
from whisper_spec.transcript import Stats
from whisper_spec.whisper.prompt import fixed_context, read_glossary


class Engine:
    def __init__(self, lineup: Lineup) -> None:
        self.lineup = lineup
        self._idle: dict[tuple[int, int | None], Batch] = {}  # the last run's, with its buffers paged in

    @classmethod
    def load(cls, model_options: ModelOptions, options: DecodeOptions) -> "Engine":
        """Refuses what it can of `options` before the models load."""
        read_glossary(options)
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
        return self._updates(audios, Request(options, context, sample_rate, trace), eager)

    def _updates(self, audios: Iterable[Audio], request: Request, eager: bool) -> Generator[Update, None, None]:
        lineup, backend, options = self.lineup, self.lineup.backend, request.options
        form = (options.batch_size or (4 if backend.device.type == "cpu" else 16), options.draft_window)
        batch = self._idle.pop(form, None)  # a run that overlaps this one finds none, and makes its own
        if batch is None:
            batch = Batch(lineup, *form)
        setup = {"model": lineup.target.label, "device": str(backend.device), "precision": backend.precision}
        jobs = (Job(audio, request, Stats(**setup)) for audio in audios)  # type: ignore[arg-type]
        scheduler = Scheduler(batch, jobs, 1 if eager else batch.size)
        try:
            while not scheduler.done:
                with computing(lineup.threads):
                    updates = scheduler.step()
                yield from updates
        finally:
            scheduler.close()
            self._idle = {form: batch}
