"""An audio request from its first byte to its last event."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from time import perf_counter

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from whisper_spec.audio.source import LengthLimit
from whisper_spec.errors import ModelError
from whisper_spec.server.admission import Limits, check_header, check_key, read_form
from whisper_spec.server.errors import ApiError
from whisper_spec.server.metrics import Metrics
from whisper_spec.server.request import TranscriptionRequest, parse_request
from whisper_spec.server.responses import build_response, build_stream
from whisper_spec.server.service import Event, QueuedRequest, Service, on_loop
from whisper_spec.transcript.segments import Segment
from whisper_spec.transcript.transcript import Transcript
from whisper_spec.window import Request as Prepared

_CLIENT_CLOSED_REQUEST = 499  # as nginx counts it
_log = logging.getLogger(__name__)


class RequestHandler:
    """Admits requests up to the limit, queues them for the service, and answers them."""

    def __init__(self, service: Service, limits: Limits, metrics: Metrics) -> None:
        self._service = service
        self._limits = limits
        self._n_active = 0
        self._header_checks = ThreadPoolExecutor(limits.max_requests)  # one each, so no file waits for another
        self._metrics = metrics
        self._metrics.active.set_function(lambda: self._n_active)

    async def handle(self, http_request: Request, task: str) -> Response:
        try:
            check_key(http_request, self._limits)
            request, events = await self._enqueue(http_request, task)
        except Exception as error:
            failure = self._count_failure(error)
            if failure.status == 500:
                _log.exception("A request failed before it was queued.")
            return failure.response()

        if request.stream:
            return await self._stream(request, events)
        while isinstance(last_event := await events.get(), Segment):
            pass
        if isinstance(last_event, Transcript):
            return await asyncio.to_thread(build_response, last_event, request)
        assert isinstance(last_event, Exception)
        return ApiError.of(last_event).response()

    async def _stream(self, request: TranscriptionRequest, events: asyncio.Queue[Event]) -> Response:
        """The status waits for the first thing to send, so that audio that fails before then gets its own."""
        seconds = self._limits.keep_alive_seconds
        first_event = await _next_event(events, seconds)
        if isinstance(first_event, Exception):
            return ApiError.of(first_event).response()
        return build_stream(_until_last(first_event, events, seconds), request)

    async def _enqueue(self, http_request: Request, task: str) -> tuple[TranscriptionRequest, asyncio.Queue[Event]]:
        if self._n_active >= self._limits.max_requests:
            raise ApiError(429, "The queue is full. Try again shortly.", code="rate_limit_exceeded")
        with ExitStack() as resources:
            self._n_active += 1
            resources.callback(self._release_slot)

            form = await read_form(http_request, self._limits)
            loop = asyncio.get_running_loop()
            resources.callback(lambda: asyncio.run_coroutine_threadsafe(form.close(), loop))
            request = parse_request(form, task, self._service.defaults, self._service.model_names)

            disconnected = threading.Event()
            watcher = asyncio.create_task(_watch_for_disconnect(http_request, disconnected))
            resources.callback(watcher.cancel)

            prepared = await self._prepare(request)
            if prepared.prompt_warning:
                request = replace(request, warnings=(prepared.prompt_warning, *request.warnings))
            limit = LengthLimit(60 * self._limits.max_minutes, request.options.split_channels)
            await loop.run_in_executor(self._header_checks, check_header, request.file, limit)

            events: asyncio.Queue[Event] = asyncio.Queue()
            emit = on_loop(partial(self._relay, events, resources.pop_all(), perf_counter()))
            self._service.submit(QueuedRequest(request.file, prepared, limit, emit, disconnected))
            return request, events

    def _relay(self, events: asyncio.Queue[Event], resources: ExitStack, started: float, event: Event) -> None:
        """Holds the upload and the slot until the service is done with them, whatever becomes of the response."""
        if not isinstance(event, Segment):
            resources.close()
        if isinstance(event, Transcript):
            self._metrics.count(event, perf_counter() - started)
        elif isinstance(event, Exception):
            event = self._count_failure(event)
        events.put_nowait(event)

    async def _prepare(self, request: TranscriptionRequest) -> Prepared:
        try:
            return await asyncio.to_thread(self._service.prepare, request.options)
        except ModelError as error:  # the speaker models, at the first request that needs them
            _log.error("%s", error)
            message = "This server cannot load its speaker models. Its log has the cause."
            raise ApiError(400, message, "response_format", "speaker_model_unavailable") from error

    def _release_slot(self) -> None:
        self._n_active -= 1

    def _count_failure(self, error: Exception) -> ApiError:
        if isinstance(error, ClientDisconnect):
            failure = ApiError(_CLIENT_CLOSED_REQUEST, "The client hung up.")
        else:
            failure = ApiError.of(error)
        self._metrics.requests.labels(failure.status).inc()
        return failure


async def _watch_for_disconnect(http_request: Request, disconnected: threading.Event) -> None:
    while True:
        message = await http_request.receive()
        if message["type"] == "http.disconnect":
            disconnected.set()
            return


async def _next_event(events: asyncio.Queue[Event], seconds: float) -> Event | None:
    """None if there is none within that time."""
    try:
        async with asyncio.timeout(seconds):
            return await events.get()
    except TimeoutError:
        return None


async def _until_last(event: Event | None, later: asyncio.Queue[Event], seconds: float) -> AsyncIterator[Event | None]:
    while event is None or isinstance(event, Segment):
        yield event
        event = await _next_event(later, seconds)
    yield event
