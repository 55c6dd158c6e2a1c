"""The one thread that owns the model, and works through every request's windows."""

import logging
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from starlette.requests import ClientDisconnect

from whisper_spec.errors import ModelError
from whisper_spec.options import DecodeOptions, ModelOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.recording import Recording
from whisper_spec.pipeline.scheduler import Scheduler
from whisper_spec.pipeline.source import Reading
from whisper_spec.pipeline.warm_up import warm_up
from whisper_spec.transcript.segments import Segment
from whisper_spec.transcript.transcript import Transcript
from whisper_spec.window import Request

Event = Segment | Transcript | Exception  # the last of a request's events is not a segment

_READING = Reading(ahead=1, waits=False)  # no request holds up another while it is read
_READING_SECONDS = 0.005  # between looks, while every request is still being read
_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Ticket:
    file: BinaryIO  # in use until the last event
    request: Request
    tell: Callable[[Event], None]  # called in the service's thread
    hung_up: threading.Event


class Service:
    def __init__(self, model_options: ModelOptions, options: DecodeOptions) -> None:
        """Returns once the models are loaded. That happens in the same thread as the work, because
        a second OpenMP team, even an idle one, makes the first sleep between kernels."""
        self.defaults = options
        self._inbox: queue.SimpleQueue[Ticket | None] = queue.SimpleQueue()
        self._tickets: dict[Recording, Ticket] = {}
        self._was_idle = False
        self._is_stopping = False
        loaded: Future[None] = Future()
        self._thread = threading.Thread(target=self._run, args=(model_options, loaded), daemon=True)
        self._thread.start()
        loaded.result()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def prepare(self, options: DecodeOptions) -> Request:
        """Raises if the model cannot do what `options` ask."""
        return self.engine.prepare(options)

    def submit(self, ticket: Ticket) -> None:
        self._inbox.put(ticket)

    def stop(self) -> None:
        self._inbox.put(None)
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
                    self._turn(scheduler)
            except Exception as error:
                _log.exception("The batch failed, with every request in it.")
                self._end_all(error)
        self._end_all(ClientDisconnect())

    def _load(self, model_options: ModelOptions) -> None:
        """All that a request could need, so that none loads anything."""
        self.engine = Engine.load(model_options, self.defaults)
        self.engine.prepare(self.defaults)  # a default that cannot work stops the start, not every request
        warm_up(self.engine)

    def _turn(self, scheduler: Scheduler) -> None:
        self._take_tickets(scheduler)
        for recording, ticket in list(self._tickets.items()):
            if ticket.hung_up.is_set():
                self._end(recording, ClientDisconnect(), scheduler)
        self._was_idle = not scheduler.step()
        for recording, ticket in list(self._tickets.items()):
            update = recording.update()
            for segment in update.segments:
                ticket.tell(segment)
            if isinstance(recording.error, ModelError):
                _log.error("A request failed.", exc_info=recording.error)
            if update.done:
                self._end(recording, recording.error or recording.transcript(), scheduler)

    def _take_tickets(self, scheduler: Scheduler) -> None:
        """Waits for one as long as there is nothing else to do."""
        patience: float | None = 0
        if not self._tickets:
            patience = None
        elif self._was_idle:
            patience = _READING_SECONDS
        with suppress(queue.Empty):
            while ticket := self._inbox.get(timeout=patience):
                recording = self.engine.open(ticket.file, ticket.request, _READING)
                self._tickets[recording] = ticket
                scheduler.add(recording)
                patience = 0
            self._is_stopping = True

    def _end(self, recording: Recording, last_event: Event, scheduler: Scheduler) -> None:
        scheduler.drop(recording)
        self._tickets.pop(recording).tell(last_event)

    def _end_all(self, error: Exception) -> None:
        while self._tickets:
            recording, ticket = self._tickets.popitem()
            recording.source.close()
            ticket.tell(error)
