"""The one thread that owns the model, and works through every request's windows."""

import logging
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import BinaryIO

from starlette.requests import ClientDisconnect

from whisper_spec.errors import ModelError
from whisper_spec.options import DecodeOptions, ModelOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.job import Job, Request
from whisper_spec.pipeline.sharing import SharedScheduler
from whisper_spec.pipeline.warm_up import warm_up
from whisper_spec.transcript import Segment, Transcript

Event = Segment | Transcript | Exception  # the last of a request's events is not a segment

_READ_AHEAD = 1  # windows a request; any at all keeps its reading out of this thread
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
        self._tickets: dict[Job, Ticket] = {}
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
        return replace(self.engine.prepare(options), read_ahead=_READ_AHEAD)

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
            scheduler = SharedScheduler(self.engine.new_batch(self.defaults))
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

    def _turn(self, scheduler: SharedScheduler) -> None:
        patience = None if not self._tickets else _READING_SECONDS * scheduler.is_waiting_for_audio
        with suppress(queue.Empty):
            while ticket := self._inbox.get(timeout=patience):
                job, patience = Job(ticket.file, ticket.request, self.engine.new_stats()), 0
                self._tickets[job] = ticket
                scheduler.add(job)
            self._is_stopping = True
        for job in [job for job, ticket in self._tickets.items() if ticket.hung_up.is_set()]:
            scheduler.drop(job)
            self._tickets.pop(job).tell(ClientDisconnect())
        for job, segments, done in scheduler.step(self.engine.lineup.threads):
            for segment in segments:
                self._tickets[job].tell(segment)
            if done:
                if isinstance(job.error, ModelError):
                    _log.error("A request failed.", exc_info=job.error)
                result = job.error or job.transcript()
                self._tickets.pop(job).tell(result)

    def _end_all(self, error: Exception) -> None:
        while self._tickets:
            job, ticket = self._tickets.popitem()
            job.close()
            ticket.tell(error)
