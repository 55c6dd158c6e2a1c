"""Live sessions, whatever their protocol: their streams of audio, and the limits on them."""

import asyncio
import math
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol, TypeVar

from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.live_recording import LiveRecording
from whisper_spec.server.admission import Limits
from whisper_spec.server.errors import ApiError
from whisper_spec.server.metrics import Metrics
from whisper_spec.server.pcm import PcmDecoder, PcmFormat
from whisper_spec.server.service import QueuedStream, Service, StreamEnd, StreamEvent, on_loop
from whisper_spec.window import Request

_MIN_STREAM_SECONDS = 1.0  # an open stream counts as this much buffered audio, which limits how many there are
_MAX_WARNINGS = 100  # in one answer
_POLL_SECONDS = 0.02
_GAP_SECONDS = 0.005  # with no message for this long, all that a client sent before the server began to stop is read
_Message = TypeVar("_Message")


class Stream:
    """One recording of a session, from the side that feeds it."""

    def __init__(self, recording: LiveRecording, decoder: PcmDecoder, service: Service) -> None:
        self.source = recording.source
        self.decoder = decoder
        self.is_finished = False
        self.dropped = threading.Event()
        self._service = service
        self._warnings: list[str] = []

    def feed(self, audio: bytes) -> None:
        self.source.feed(self.decoder.decode(audio))
        self._service.listener.wake()

    def change(self, request: Request) -> None:
        self.source.change(request)
        self._service.listener.wake()

    def finish(self) -> None:
        self.is_finished = True
        self.source.finish()
        self._service.listener.wake()

    def drop(self) -> None:
        """Frees its rows. No more of its events reach the session."""
        self.dropped.set()
        self._service.wake()

    def warn(self, message: str) -> None:
        if len(self._warnings) < _MAX_WARNINGS:
            self._warnings.append(message)
        elif len(self._warnings) == _MAX_WARNINGS:
            self._warnings.append("Later warnings are left out.")

    def take_warnings(self) -> dict[str, list[str]]:
        """The field that tells of those since the last answer, if there are any."""
        warnings, self._warnings = self._warnings, []
        return {"warnings": warnings} if warnings else {}


class Conversation(Protocol[_Message]):
    """What a protocol makes of a session. Its methods give the messages to send."""

    @property
    def patience_seconds(self) -> float | None:
        """If it is not None, a client that is silent for this long is waiting for the connection to close."""

    async def on_message(self, message: _Message) -> list[_Message]: ...

    def on_event(self, stream: Stream, event: StreamEvent) -> list[_Message]: ...

    def on_stop(self) -> list[_Message]:
        """The server is stopping. Finishes the open stream, so that all the audio which was taken gets its text."""


class Session:
    """One connection."""

    def __init__(self, service: Service, limits: Limits, metrics: Metrics, stopping: asyncio.Event) -> None:
        self.service = service
        self._limits = limits
        self._stopping = stopping
        self._metrics = metrics
        self._streams: set[Stream] = set()
        self._events: asyncio.Queue[tuple[Stream, StreamEvent]] = asyncio.Queue()
        self._event: asyncio.Future[tuple[Stream, StreamEvent]] | None = None  # the next of those

    async def prepare(self, options: DecodeOptions) -> Request:
        return await asyncio.to_thread(self.service.prepare, options.for_live())

    async def open_stream(self, request: Request, pcm_format: PcmFormat) -> Stream:
        recording = await asyncio.to_thread(self.service.engine.open_live, request, pcm_format.rate)
        stream = Stream(recording, PcmDecoder(pcm_format), self.service)
        put = on_loop(self._events.put_nowait)

        def emit(event: StreamEvent) -> None:
            if isinstance(event, StreamEnd):  # here, since the session may be gone by then
                self._metrics.count_work(recording.source.duration, recording.stats)
                self._metrics.active_streams.dec()
            put((stream, event))

        if request.prompt_warning:
            stream.warn(request.prompt_warning)
        self._streams.add(stream)
        self._metrics.active_streams.inc()
        self.service.submit(QueuedStream(recording, emit, stream.dropped))
        return stream

    async def run(
        self,
        conversation: Conversation[_Message],
        receive: Callable[[], Awaitable[_Message | None]],
        send: Callable[[_Message], Awaitable[None]],
        can_half_close: bool = False,
    ) -> None:
        """Until `receive` gives None, the client has stopped reading, or the server stops. One thing happens at a
        time, so replies keep their order, and a client that does not read is not read. With `can_half_close`, a
        client that has sent its last message still gets the text that it is owed."""

        async def reply(messages: list[_Message]) -> None:
            async with asyncio.timeout(self._limits.max_idle_seconds):
                for message in messages:
                    await send(message)

        with suppress(TimeoutError):
            await self._converse(conversation, receive, reply)
            if self._stopping.is_set():
                await reply(conversation.on_stop())
            while (can_half_close or self._stopping.is_set()) and self._owes_text():
                await reply(self._pass_on(conversation, *await self._next_event()))

    def close(self) -> None:
        for stream in self._streams:
            stream.drop()
        if self._event:
            self._event.cancel()

    async def _converse(
        self,
        conversation: Conversation[_Message],
        receive: Callable[[], Awaitable[_Message | None]],
        reply: Callable[[list[_Message]], Awaitable[None]],
    ) -> None:
        message = asyncio.ensure_future(self._when_there_is_room(receive))
        stopping = asyncio.ensure_future(self._stopping.wait())
        try:
            while await self._wait_for_news(message, stopping, conversation.patience_seconds):
                if self._pending_event().done():
                    await reply(self._pass_on(conversation, *await self._next_event()))
                elif (received := message.result()) is not None:
                    replies = await conversation.on_message(received)
                    message = asyncio.ensure_future(self._when_there_is_room(receive))
                    await reply(replies)
                else:
                    return
        finally:
            stopping.cancel()
            message.cancel()
            await asyncio.gather(message, return_exceptions=True)  # the caller may read the connection next

    async def _when_there_is_room(self, receive: Callable[[], Awaitable[_Message | None]]) -> _Message | None:
        """Not reading slows the sender down, and loses nothing. It cannot deadlock: the limit is above the longest
        utterance, so the model can always make room without more audio."""
        while self._is_full():
            await asyncio.sleep(_POLL_SECONDS)
        return await receive()

    def _is_full(self) -> bool:
        buffered_seconds = sum(max(stream.source.waiting_seconds, _MIN_STREAM_SECONDS) for stream in self._streams)
        return buffered_seconds >= self._limits.max_buffered_seconds

    def _owes_text(self) -> bool:
        return any(stream.is_finished and not stream.dropped.is_set() for stream in self._streams)

    def _pending_event(self) -> asyncio.Future[tuple[Stream, StreamEvent]]:
        self._event = self._event or asyncio.ensure_future(self._events.get())
        return self._event

    async def _next_event(self) -> tuple[Stream, StreamEvent]:
        event = await self._pending_event()
        self._event = None
        return event

    async def _wait_for_news(
        self, message: asyncio.Future[Any], stopping: asyncio.Future[Any], patience_seconds: float | None
    ) -> bool:
        """Waits for the message or for a stream's event. Returns False if the conversation should end instead."""
        news = {message, self._pending_event()}
        seconds = min(patience_seconds or math.inf, self._limits.max_idle_seconds)
        while not self._stopping.is_set():
            done, _ = await asyncio.wait({*news, stopping}, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if done & news:
                return True
            if done or self._owes_text() or self._is_full():
                continue
            if patience_seconds:
                return False
            raise ApiError(408, f"Nothing came for {seconds:g} s, so the session is closed.", code="session_idle")

        while True:
            was_full = self._is_full()
            timeout = 2 * _POLL_SECONDS if was_full else _GAP_SECONDS
            done, _ = await asyncio.wait(news, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if done or not was_full:
                return bool(done)

    def _pass_on(self, conversation: Conversation[_Message], stream: Stream, event: StreamEvent) -> list[_Message]:
        if isinstance(event, str):
            stream.warn(event)
            return []
        if isinstance(event, StreamEnd):
            self._streams.remove(stream)
        return [] if stream.dropped.is_set() else conversation.on_event(stream, event)


class Sessions:
    """Admits sessions up to the limit, which the protocols share."""

    def __init__(self, service: Service, limits: Limits, metrics: Metrics) -> None:
        self.service = service
        self.limits = limits
        self._metrics = metrics
        self._n_open = 0
        self.stopping = asyncio.Event()
        metrics.active_sessions.set_function(lambda: self._n_open)

    @contextmanager
    def admit(self) -> Iterator[Session]:
        if self._n_open >= self.limits.max_sessions:
            message = f"All {self.limits.max_sessions} live sessions are in use. Try again shortly."
            raise ApiError(429, message, code="rate_limit_exceeded")
        session = Session(self.service, self.limits, self._metrics, self.stopping)
        self._n_open += 1
        try:
            yield session
        finally:
            self._n_open -= 1
            session.close()

    async def stop(self, gives_up: Callable[[], bool]) -> None:
        """Returns once every session has had the text of the audio that it sent, and has ended."""
        self.stopping.set()
        while self._n_open and not gives_up():
            await asyncio.sleep(_POLL_SECONDS)

    def count(self, protocol: str, status: int) -> None:
        self._metrics.sessions.labels(protocol, status).inc()
