"""The Live tab's job: sound from the browser's microphone, through a live session."""

import secrets
from collections.abc import Callable, Iterator
from queue import Empty, SimpleQueue
from threading import Lock
from time import monotonic
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whisper_spec.errors import AudioError
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.live_session import LiveSession
from whisper_spec.times import player_clock
from whisper_spec.transcript.live_update import LiveUpdate
from whisper_spec.transcript.transcript import Transcript
from whisper_spec.web.downloads import download_stem
from whisper_spec.web.run import Run

# Other visitors wait while a session lasts.
_MAX_SECONDS = 600
_MAX_SILENT_SECONDS = 30  # with no sound sent at all; it leaves time to answer the browser's question
_MAX_HOLE_SECONDS = 60
_MAX_RATE = 384_000
_POLL_SECONDS = 0.2


class Chunk(NamedTuple):
    samples: NDArray[np.int16]
    sample_rate: int
    arrival: float  # by `monotonic`


class MicrophoneFeed:
    """Chunks on their way from the page to the worker. The page names its feed by `token`."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.token = secrets.token_urlsafe()
        self.is_open = True
        self._warn = warn
        self._chunks: SimpleQueue[Chunk] = SimpleQueue()
        self._lock = Lock()
        self._sample_rate = 0
        self._n_samples = 0
        self._origins: dict[float, int] = {}  # by when a page opened the microphone: where its sound begins

    @property
    def has_sound(self) -> bool:
        return self._n_samples > 0

    def put(self, pcm16: bytes, sample_rate: int, started_at: float, first_sample: int) -> None:
        """`started_at` is in seconds on the browser's clock, and `first_sample` counts from then. A chunk may come
        twice. A reloaded page starts again, and the sound between the two becomes silence, so that no time shifts."""
        samples = np.frombuffer(pcm16, "<i2")
        with self._lock:
            self._sample_rate = self._sample_rate or sample_rate
            if started_at not in self._origins:
                since_first = started_at - next(iter(self._origins), started_at)
                self._origins[started_at] = max(round(since_first * sample_rate), self._n_samples)
            n_missing = self._origins[started_at] + first_sample - self._n_samples
            if sample_rate != self._sample_rate or n_missing > _MAX_HOLE_SECONDS * min(sample_rate, _MAX_RATE):
                self.give_up()
            if not self.is_open:
                return
            if n_missing > 0:
                start, end = (player_clock(n / sample_rate) for n in (self._n_samples, self._n_samples + n_missing))
                self._warn(f"No sound arrived from {start} to {end}, while the page was away.")
            samples = np.pad(samples[max(-n_missing, 0) :], (max(n_missing, 0), 0))
            self._n_samples += len(samples)
            self._chunks.put(Chunk(samples, sample_rate, monotonic()))

    def give_up(self) -> None:
        if self.is_open and self.has_sound:
            self._warn(f"No sound arrived after {player_clock(self._n_samples / self._sample_rate)}.")
        self.close()

    def close(self) -> None:
        self.is_open = False

    def chunks(self) -> Iterator[Chunk]:
        """Each holds all that has come since the last, so that a slow model catches up."""
        last_arrival = monotonic()
        while self.is_open or not self._chunks.empty():
            try:
                first = self._chunks.get(timeout=_POLL_SECONDS)
            except Empty:
                if monotonic() - last_arrival > _MAX_SILENT_SECONDS:
                    self.give_up()
                continue
            pieces = [first.samples]
            while not self._chunks.empty():
                pieces.append(self._chunks.get().samples)
            yield first._replace(samples=np.concatenate(pieces))
            last_arrival = monotonic()


def listen(engine: Engine, feed: MicrophoneFeed, options: DecodeOptions, run: Run) -> None:
    options = options.for_live()
    request = engine.prepare(options)
    session = None
    heard_seconds = 0.0
    run.download_stem = download_stem("live", options.task)
    run.report("Opening the microphone.")
    started = monotonic()
    for chunk in feed.chunks():
        if session is None:  # only the browser knows its sample rate
            recording = engine.open_live(request, chunk.sample_rate)
            session = LiveSession(recording, engine.new_batch(options), partials=True)
        _show(session.feed(chunk.samples), run)
        heard_seconds += len(chunk.samples) / chunk.sample_rate
        lag_seconds = monotonic() - chunk.arrival
        run.report(f"Listening: {player_clock(heard_seconds)}. Lag: {lag_seconds:.1f} s.")
        if feed.is_open and max(heard_seconds, monotonic() - started) > _MAX_SECONDS:
            run.warnings.append(f"The demo listens for up to {_MAX_SECONDS // 60} minutes. Start again for more.")
            feed.close()
    if session is None:
        raise AudioError("No sound came from the microphone. Allow this page to use it, and start again.")

    _show(session.finish(), run)
    language = run.segments[0].language if run.segments else None
    transcript = Transcript(language, heard_seconds, run.segments, session.stats, list(run.warnings))
    summary = f"Listened for {player_clock(heard_seconds)}."
    if not run.segments:
        summary += " No speech was found."
    run.finish(transcript, summary)


def _show(updates: list[LiveUpdate], run: Run) -> None:
    for update in updates:
        run.partial_text = "" if update.final else update.text
        run.add(update.segments)
