"""The one thread that owns the model, and works through the windows of every request and live stream."""

import asyncio
import logging
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO, Literal, NamedTuple, TypeVar

from starlette.requests import ClientDisconnect

from whisper_spec.audio.source import LengthLimit
from whisper_spec.errors import ModelError
from whisper_spec.families.glossary import read_glossary
from whisper_spec.options import DecodeOptions, ModelOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.live_recording import LiveRecording
from whisper_spec.pipeline.live_source import SpeechEdge
from whisper_spec.pipeline.recording import Recording
from whisper_spec.pipeline.scheduler import Scheduler
from whisper_spec.pipeline.source import Reading
from whisper_spec.pipeline.warm_up import warm_up
from whisper_spec.server.listener import Listener
from whisper_spec.server.model_names import ModelNames
from whisper_spec.transcript.live_update import LiveUpdate
from whisper_spec.transcript.replacement_list import read_replacements
from whisper_spec.transcript.segments import Segment
from whisper_spec.transcript.transcript import Transcript
from whisper_spec.window import Request

Event = Segment | Transcript | Exception  # the last of a request's events is not a segment

_Item = TypeVar("_Item")
_POLL_SECONDS = 0.005  # between looks, while every request is still being read
_log = logging.getLogger(__name__)


@dataclass(eq=False)
class QueuedRequest:
    """A checked request, as the service takes it."""

    file: BinaryIO  # in use until the last event
    request: Request
    limit: LengthLimit
    emit: Callable[[Event], None]  # called in the service's thread
    disconnected: threading.Event


class StreamEnd(NamedTuple):
    error: Exception | None


StreamEvent = SpeechEdge | LiveUpdate | str | StreamEnd  # text is a warning


@dataclass(eq=False)
class QueuedStream:
    """Live input, as the service takes it. Feeding or finishing it must wake the service's `listener`, and
    disconnecting it must wake the service."""

    recording: LiveRecording
    emit: Callable[[StreamEvent], None]  # called in the service's thread, and in its listener's
    disconnected: threading.Event


def on_loop(callback: Callable[[_Item], None]) -> Callable[[_Item], None]:
    """For an `emit` that hands events from the service's thread to the running loop."""
    loop = asyncio.get_running_loop()

    def emit(event: _Item) -> None:
        with suppress(RuntimeError):  # a second Ctrl-C has closed the loop
            loop.call_soon_threadsafe(callback, event)

    return emit


def _with_files_read(options: DecodeOptions) -> DecodeOptions:
    """So that no request depends on a file that has since been changed or removed."""
    replacements = read_replacements(options.replace)
    replacements.refuse_doubts()
    return options.changed({"glossary": read_glossary(options), "replace": replacements.pairs.values()})


class Service:
    def __init__(self, model_options: ModelOptions, options: DecodeOptions) -> None:
        """Returns once the models are loaded. That happens in the same thread as the work, because
        a second OpenMP team, even an idle one, makes the first sleep between kernels."""
        self.defaults = _with_files_read(options)
        self._queue: queue.SimpleQueue[QueuedRequest | QueuedStream | Literal["wake"] | None] = queue.SimpleQueue()
        self._active: dict[Recording, QueuedRequest | QueuedStream] = {}
        self._was_idle = False
        self._is_stopping = False
        self.listener = Listener(self.wake, is_model_busy=lambda: not self._was_idle)
        loaded: Future[None] = Future()
        self._thread = threading.Thread(target=self._run, args=(model_options, loaded), daemon=True)
        self._thread.start()
        loaded.result()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def prepare(self, options: DecodeOptions) -> Request:
        """Raises if the model cannot do what `options` ask. A cut prompt is not logged: the warning may quote it."""
        return self.engine.prepare(options, warns=False)

    def submit(self, queued: QueuedRequest | QueuedStream) -> None:
        if isinstance(queued, QueuedStream):
            queued.recording.source.on_edge = queued.recording.warnings.on_new = queued.emit
        self._queue.put(queued)
        if isinstance(queued, QueuedStream):
            self.listener.add(queued.recording.source)

    def wake(self) -> None:
        self._queue.put("wake")

    def stop(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def _run(self, model_options: ModelOptions, loaded: Future[None]) -> None:
        try:
            self._load(model_options)
        except Exception as error:
            loaded.set_exception(error)
            return
        loaded.set_result(None)
        while not self._is_stopping:
            scheduler = Scheduler(self.engine.new_batch(self.defaults))
            try:
                while not self._is_stopping:
                    self._step(scheduler)
            except Exception as error:
                _log.exception("The batch failed, with every request in it.")
                self._end_all(error)
        self._end_all(ClientDisconnect())

    def _load(self, model_options: ModelOptions) -> None:
        """All that a request could need, so that none loads anything."""
        self.engine = Engine.load(model_options, self.defaults)
        self.prepare(self.defaults)  # a default that cannot work stops the start, not every request
        self.engine.prepare(self.defaults.changed({"temperature": 0.0}))  # warns of what no request could use
        self.model_names = ModelNames(self.engine.models.checkpoint.name)
        warm_up(self.engine)

    def _step(self, scheduler: Scheduler) -> None:
        self._take_requests(scheduler)
        for recording, queued in list(self._active.items()):
            if queued.disconnected.is_set():
                scheduler.drop(recording)
                self._end(recording, ClientDisconnect())
        self._was_idle = False
        self._was_idle = not scheduler.step()
        for recording, queued in list(self._active.items()):
            is_done = self._report_stream(queued) if isinstance(queued, QueuedStream) else _report(recording, queued)
            if is_done or recording.error:
                scheduler.drop(recording)
                self._end(recording, recording.error)

    def _report_stream(self, stream: QueuedStream) -> bool:
        """Emits what is new, and returns whether that was all."""
        recording = stream.recording
        for update in recording.take_updates():
            stream.emit(update)
        if recording.source.can_search:  # a cut was taken, which leaves room for another
            self.listener.wake()
        if recording.error:
            _log.error("A live stream failed.", exc_info=recording.error)
        return recording.done

    def _take_requests(self, scheduler: Scheduler) -> None:
        """Waits for one as long as there is nothing else to do."""
        timeout: float | None = 0
        if self._was_idle:
            timeout = _POLL_SECONDS if any(map(_goes_on_unwoken, self._active.values())) else None
        with suppress(queue.Empty):
            while queued := self._queue.get(timeout=timeout):
                timeout = 0
                if isinstance(queued, QueuedRequest):
                    reading = Reading(ahead=1, waits=False, limit=queued.limit)  # no request holds up another
                    recording = self.engine.open(queued.file, queued.request, reading)
                elif isinstance(queued, QueuedStream):
                    recording = queued.recording
                else:
                    continue
                self._active[recording] = queued
                scheduler.add(recording)
            self._is_stopping = True

    def _end(self, recording: Recording, error: Exception | None) -> None:
        queued = self._active[recording]
        if isinstance(queued, QueuedStream):
            self.listener.remove(queued.recording.source)
            queued.emit(StreamEnd(error))
        else:  # the replacement list is the operator's, and no client is to be shown it
            queued.emit(error or recording.transcript(warns_of_unused_replacements=False))
        del self._active[recording]  # last, so that the client still hears of a failure above

    def _end_all(self, error: Exception) -> None:
        for recording in list(self._active):
            recording.source.close()
            self._end(recording, error)


def _report(recording: Recording, queued: QueuedRequest) -> bool:
    """Emits a request's new segments, and returns whether they were its last."""
    update = recording.update()
    for segment in update.segments:
        queued.emit(segment)
    if isinstance(recording.error, ModelError):
        _log.error("A request failed.", exc_info=recording.error)
    return update.done


def _goes_on_unwoken(queued: QueuedRequest | QueuedStream) -> bool:
    """A file is being read, or a stream's wait for its language may run out."""
    return isinstance(queued, QueuedRequest) or bool(queued.recording.vote.waiting)
