"""An audio request from its first byte to its last event."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from time import perf_counter

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse

from whisper_spec.server.admission import Limits, check_duration, check_key, read_form
from whisper_spec.server.answers import answer, server_sent
from whisper_spec.server.errors import ApiError
from whisper_spec.server.metrics import Metrics
from whisper_spec.server.orders import Order, read_order
from whisper_spec.server.service import CancelledError, Event, Service, Ticket
from whisper_spec.transcript import Segment, Transcript

_HUNG_UP = 499  # as nginx counts it
_log = logging.getLogger(__name__)


class Desk:
    def __init__(self, service: Service, limits: Limits) -> None:
        self._service, self._limits = service, limits
        self._active = 0
        self._followers: set[asyncio.Task[None]] = set()  # the loop holds its tasks only weakly
        self.metrics = Metrics()
        self.metrics.active.set_function(lambda: self._active)
        self.model_names = ["whisper-1", Path(service.engine.lineup.target.label).name]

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
            prepared = await asyncio.to_thread(self._service.prepare, order.options)
            await asyncio.to_thread(check_duration, order.file, order.options.split_channels, self._limits)

            loop = asyncio.get_running_loop()
            told: asyncio.Queue[Event] = asyncio.Queue()
            to_send: asyncio.Queue[Event] = asyncio.Queue()

            def tell(event: Event) -> None:
                with suppress(RuntimeError):  # a second Ctrl-C has closed the loop
                    loop.call_soon_threadsafe(told.put_nowait, event)

            ticket = Ticket(order.file, prepared, tell)
            follower = asyncio.create_task(self._follow(request, ticket, told, to_send, held.pop_all()))
            self._followers.add(follower)
            follower.add_done_callback(self._followers.discard)
            return order, _until_last(to_send)

    async def _follow(
        self,
        request: Request,
        ticket: Ticket,
        told: asyncio.Queue[Event],
        to_send: asyncio.Queue[Event],
        held: AsyncExitStack,
    ) -> None:
        """Holds the upload and the place until the service is done with them, whatever becomes of the response."""
        started, watcher = perf_counter(), asyncio.create_task(_cancel_on_hang_up(request, ticket))
        async with held:
            self._service.submit(ticket)
            while isinstance(event := await told.get(), Segment):
                to_send.put_nowait(event)
        watcher.cancel()
        if isinstance(event, Transcript):
            self.metrics.count(event, perf_counter() - started)
        else:
            event = self._count_failure(event)
        to_send.put_nowait(event)

    def _free_place(self) -> None:
        self._active -= 1

    def _count_failure(self, error: Exception) -> ApiError:
        has_left = isinstance(error, CancelledError | ClientDisconnect)
        failure = ApiError(_HUNG_UP, "The client hung up.") if has_left else ApiError.of(error)
        self.metrics.requests.labels(failure.status).inc()
        return failure


async def _cancel_on_hang_up(request: Request, ticket: Ticket) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    ticket.is_cancelled = True


async def _until_last(events: asyncio.Queue[Event]) -> AsyncIterator[Event]:
    while isinstance(event := await events.get(), Segment):
        yield event
    yield event
