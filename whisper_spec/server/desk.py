"""An audio request from its first byte to its last event."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from time import perf_counter

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse

from whisper_spec.server.admission import Limits, check_duration, check_key, read_form
from whisper_spec.server.answers import answer, server_sent
from whisper_spec.server.errors import ApiError
from whisper_spec.server.metrics import Metrics
from whisper_spec.server.orders import Order, read_order
from whisper_spec.server.service import Event, Service, Ticket
from whisper_spec.transcript.segments import Segment
from whisper_spec.transcript.transcript import Transcript

_HUNG_UP = 499  # as nginx counts it
_log = logging.getLogger(__name__)


class Desk:
    def __init__(self, service: Service, limits: Limits) -> None:
        self._service, self._limits = service, limits
        self._active = 0
        self._checkers = ThreadPoolExecutor(limits.requests)  # one each, so no short file queues behind long ones
        self._followers: set[asyncio.Task[None]] = set()  # the loop holds its tasks only weakly
        self.metrics = Metrics()
        self.metrics.active.set_function(lambda: self._active)
        self.model_names = ["whisper-1", Path(service.engine.models.target.label).name]

    async def handle(self, request: Request, task: str) -> Response:
        try:
            check_key(request, self._limits)
            order, events = await self._accept(request, task)
        except Exception as error:
            failure = self._count_failure(error)
            if failure.status == 500:
                _log.exception("A request failed before it was queued.")
            return failure.response()
        if order.stream:
            headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}  # or a proxy holds the deltas back
            return StreamingResponse(server_sent(events), headers=headers, media_type="text/event-stream")
        *_, last = [event async for event in events]
        if isinstance(last, Transcript):
            return await asyncio.to_thread(answer, last, order)
        assert isinstance(last, Exception)
        return ApiError.of(last).response()

    async def _accept(self, request: Request, task: str) -> tuple[Order, AsyncIterator[Event]]:
        if self._active >= self._limits.requests:
            raise ApiError(429, "The queue is full. Try again shortly.", code="rate_limit_exceeded")
        async with AsyncExitStack() as held:
            self._active += 1
            held.callback(self._free_place)
            form = await read_form(request, self._limits)
            held.push_async_callback(form.close)
            order = read_order(form, task, self._service.defaults, self.model_names)
            hung_up = threading.Event()
            held.callback(asyncio.create_task(_watch_for_hang_up(request, hung_up)).cancel)
            prepared = await asyncio.to_thread(self._service.prepare, order.options)
            check = partial(check_duration, order.file, order.options.split_channels, self._limits, hung_up)
            await asyncio.get_running_loop().run_in_executor(self._checkers, check)

            told: asyncio.Queue[Event] = asyncio.Queue()
            to_send: asyncio.Queue[Event] = asyncio.Queue()
            self._service.submit(Ticket(order.file, prepared, _from_any_thread(told), hung_up))
            follower = asyncio.create_task(self._follow(told, to_send, held.pop_all()))
            self._followers.add(follower)
            follower.add_done_callback(self._followers.discard)
            return order, _until_last(to_send)

    async def _follow(self, told: asyncio.Queue[Event], to_send: asyncio.Queue[Event], held: AsyncExitStack) -> None:
        """Holds the upload and the place until the service is done with them, whatever becomes of the response."""
        started = perf_counter()
        async with held:
            while isinstance(event := await told.get(), Segment):
                to_send.put_nowait(event)
        if isinstance(event, Transcript):
            self.metrics.count(event, perf_counter() - started)
        else:
            event = self._count_failure(event)
        to_send.put_nowait(event)

    def _free_place(self) -> None:
        self._active -= 1

    def _count_failure(self, error: Exception) -> ApiError:
        has_left = isinstance(error, ClientDisconnect)
        failure = ApiError(_HUNG_UP, "The client hung up.") if has_left else ApiError.of(error)
        self.metrics.requests.labels(failure.status).inc()
        return failure


def _from_any_thread(events: asyncio.Queue[Event]) -> Callable[[Event], None]:
    loop = asyncio.get_running_loop()

    def tell(event: Event) -> None:
        with suppress(RuntimeError):  # a second Ctrl-C has closed the loop
            loop.call_soon_threadsafe(events.put_nowait, event)

    return tell


async def _watch_for_hang_up(request: Request, hung_up: threading.Event) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    hung_up.set()


async def _until_last(events: asyncio.Queue[Event]) -> AsyncIterator[Event]:
    while isinstance(event := await events.get(), Segment):
        yield event
    yield event
