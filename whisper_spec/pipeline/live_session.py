"""Live input for a caller that feeds it, and waits for the text."""

import warnings
from time import perf_counter
from typing import Any

from whisper_spec.audio.arrays import chunk_samples
from whisper_spec.errors import AudioError, OptionError, WhisperSpecWarning
from whisper_spec.pipeline.batch import Batch
from whisper_spec.pipeline.live_recording import LiveRecording
from whisper_spec.pipeline.scheduler import Scheduler
from whisper_spec.transcript.live_update import LiveUpdate
from whisper_spec.transcript.stats import Stats

_FAR_BEHIND_SECONDS = 10.0


class LiveSession:
    """Made by `Transcriber.live`. Use it from one thread at a time."""

    def __init__(self, recording: LiveRecording, batch: Batch, partials: bool) -> None:
        self._recording = recording
        self._partials = partials
        self._scheduler: Scheduler | None = Scheduler(batch)
        self._scheduler.add(recording)
        # These two assume that the sound arrives in real time.
        self._busy_seconds = 0.0  # processing time that the sound fed since has not yet covered
        self._behind_seconds = 0.0  # how much longer the processing has taken than the sound lasts
        self._has_warned = False
        self._shows_partial = False

    @property
    def stats(self) -> Stats:
        """Of the final text."""
        return self._recording.stats

    @property
    def warnings(self) -> list[str]:
        return list(self._recording.warnings)

    def feed(self, samples: Any) -> list[LiveUpdate]:
        """Takes the next samples of one channel, any number of them, and returns once their work is done."""
        if self._scheduler is None:
            raise OptionError("This live session is finished. Start another with live().")
        source = self._recording.source
        fed_before = source.duration
        try:
            source.feed(chunk_samples(samples))
        except AudioError as error:
            raise AudioError(f"live: {error}.") from None
        chunk_seconds = source.duration - fed_before

        self._busy_seconds = max(self._busy_seconds - chunk_seconds, 0.0)
        self._recording.wants_partials = self._partials and not self._busy_seconds and not self._behind_seconds
        started = perf_counter()
        updates = self._work(self._scheduler)
        work_seconds = perf_counter() - started
        self._busy_seconds += work_seconds
        self._behind_seconds = max(self._behind_seconds + work_seconds - chunk_seconds, 0.0)
        self._check_pace()
        return updates

    def finish(self) -> list[LiveUpdate]:
        """Ends the last utterance, and the session. A second call returns nothing."""
        if self._scheduler is None:
            return []
        self._recording.source.finish()
        updates = self._work(self._scheduler)
        self._scheduler = None
        return updates

    def _work(self, scheduler: Scheduler) -> list[LiveUpdate]:
        source = self._recording.source
        has_work = True
        while has_work:
            while source.can_search:
                source.search_next_chunk()
            has_work = scheduler.step() or source.can_search
        if self._recording.error:
            self._scheduler = None
            raise self._recording.error

        updates = []
        for event in self._recording.take_updates():
            if event.text:
                updates.append(event)
            elif self._shows_partial:  # it was no speech after all
                updates.append(LiveUpdate(False, "", event.start, event.end, 0))
            self._shows_partial = bool(event.text) and not event.final
        return updates

    def _check_pace(self) -> None:
        if not self._behind_seconds:
            self._has_warned = False
        elif self._behind_seconds > _FAR_BEHIND_SECONDS and not self._has_warned:
            self._has_warned = True
            message = (
                f"Live text has fallen {self._behind_seconds:.0f} s behind the speech. None of it is lost. "
                "A smaller model, such as base, is faster."
            )
            warnings.warn(message, WhisperSpecWarning, stacklevel=3)
