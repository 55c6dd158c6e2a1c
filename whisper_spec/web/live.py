"""The Live tab's job: sound from the browser's microphone, through a live session."""

from dataclasses import replace
from threading import Condition
from time import monotonic
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.live_session import LiveSession
from whisper_spec.times import player_clock
from whisper_spec.transcript.live_update import LiveUpdate
from whisper_spec.transcript.segments import Segment
from whisper_spec.transcript.transcript import Transcript
from whisper_spec.web.jobs import download_stem, new_run
from whisper_spec.web.run import Run
from whisper_spec.web.run_queue import RunQueue

_MAX_MINUTES = 10
MAX_SAMPLES = _MAX_MINUTES * 60 * SAMPLE_RATE
_STEP_SAMPLES = 10 * SAMPLE_RATE  # of a backlog, between two showings of the text
# Other visitors wait while a dictation has the worker. It gives the worker up until more sound comes if none has come
# for a while, or if sound that trickles in has kept it for a whole turn.
_PATIENT_SECONDS = 30
_TURN_SECONDS = 660

_WARNINGS = {  # by how it ended
    "stopped": "",
    "reloaded": "The page was reloaded or closed at {}, which turned the microphone off.",
    "elsewhere": "It was stopped in another tab, so no sound arrived after {}.",
    "full": f"The demo listens for up to {_MAX_MINUTES} minutes. Press Listen for more.",
}


class Dictation:
    """The page's threads put sound in, and the worker transcribes it."""

    def __init__(
        self, token: str, engine: Engine, queue: RunQueue, defaults: DecodeOptions, chosen: dict[str, Any]
    ) -> None:
        self.token = token  # by which the page names it
        self.run = new_run(self._listen, defaults, chosen)
        self._engine = engine
        self._queue = queue
        self._parked_session: LiveSession | None = None
        self._changed = Condition()
        self._unheard: NDArray[np.int16] = np.empty(0, np.int16)
        self._holes: list[Segment] = []
        self._n_samples = 0
        self._heard_seconds = 0.0
        self._is_open = True
        self._is_parked = False  # it has given the worker up

    def progress(self) -> dict[str, Any]:
        """It is open while it takes sound, and done when its run has ended."""
        amounts = {"n_samples": self._n_samples, "heard_seconds": self._heard_seconds}
        return amounts | {"is_open": self._is_open, "is_done": not self.run.is_busy}

    def put(self, first_sample: int, samples: NDArray[np.int16]) -> None:
        """Sound may come twice. Sound that never comes is taken for silence, so that no time shifts."""
        with self._changed:
            if not self._is_open:
                return
            n_missing = min(first_sample, MAX_SAMPLES) - self._n_samples
            if n_missing > 0:
                self._mark_hole(self._n_samples / SAMPLE_RATE, (self._n_samples + n_missing) / SAMPLE_RATE)
            samples = np.pad(samples[max(-n_missing, 0) :], (max(n_missing, 0), 0))[: MAX_SAMPLES - self._n_samples]
            self._unheard = np.concatenate([self._unheard, samples])
            self._n_samples += len(samples)
            if self._n_samples == MAX_SAMPLES:
                self.close("full")
            self._wake()

    def close(self, ending: str) -> None:
        with self._changed:
            if self._is_open and (warning := _WARNINGS.get(ending)):
                self.run.warnings.append(warning.format(player_clock(self._n_samples / SAMPLE_RATE)))
            self._is_open = False
            self._wake()

    def abandon(self) -> bool:
        """Frees the model's buffers, if it is parked. A page that comes back sends all of its sound again."""
        with self._changed:
            if self._is_parked:
                self._parked_session = None
                self._is_open = self._is_parked = False
                self.run.stop("No more sound arrived.")
                return True
        return False

    def _mark_hole(self, start: float, end: float) -> None:
        span = f"{player_clock(start)} to {player_clock(end)}"
        self.run.warnings.append(f"The sound from {span} was lost.")
        self._holes.append(Segment(0, 0, round(start, 3), round(end, 3), f" [Sound lost, {span}]", [], 0, 0, 0, 0))

    def _wake(self) -> None:
        self._changed.notify()
        if self._is_parked:
            self._is_parked = False
            self._queue.put_last(self.run)

    def _listen(self, options: DecodeOptions, run: Run) -> None:
        """It is called again after each time that it was parked."""
        session, self._parked_session = self._parked_session, None
        if session is None:
            options = options.for_live()
            run.download_stem = download_stem("live", options.task)
            recording = self._engine.open_live(self._engine.prepare(options), SAMPLE_RATE)
            session = LiveSession(recording, self._engine.new_batch(options), partials=True)
        turn_end = monotonic() + _TURN_SECONDS
        while True:
            run.report(f"Transcribed up to {player_clock(self._heard_seconds)}.")
            with self._changed:
                patience = min(_PATIENT_SECONDS, turn_end - monotonic())
                if not self._changed.wait_for(lambda: len(self._unheard) or not self._is_open, patience):
                    self._parked_session = session
                    self._is_parked = True
                    return
                samples, self._unheard = np.split(self._unheard, [_STEP_SAMPLES])
            if not len(samples):
                return self._finish(session)
            self._show(session.feed(samples))
            self._heard_seconds += len(samples) / SAMPLE_RATE

    def _finish(self, session: LiveSession) -> None:
        self._show(session.finish())
        spoken = self.run.segments
        in_order = sorted([*spoken, *self._holes], key=lambda segment: segment.start)
        segments = [replace(segment, id=number) for number, segment in enumerate(in_order)]
        language = spoken[0].language if spoken else None
        transcript = Transcript(language, self._heard_seconds, segments, session.stats, list(self.run.warnings))
        summary = f"Listened for {player_clock(self._heard_seconds)}."
        self.run.finish(transcript, summary if spoken else f"{summary} No speech was found.")

    def _show(self, updates: list[LiveUpdate]) -> None:
        for update in updates:
            self.run.partial_text = "" if update.final else update.text
            self.run.add(update.segments)
