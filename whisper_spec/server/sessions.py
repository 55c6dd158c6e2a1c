"""Live sessions, whatever their protocol: their streams of audio, and the limits on them."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.live_recording import LiveRecording
from whisper_spec.server.admission import SessionLimits
from whisper_spec.server.errors import ApiError
from whisper_spec.server.metrics import Metrics
from whisper_spec.server.pcm import PcmDecoder, PcmFormat
from whisper_spec.server.service import QueuedStream, Service, StreamEnd, StreamEvent, StreamWarning, threadsafe_put
from whisper_spec.window import Request

_MIN_STREAM_SECONDS = 1.0  # each counts as this much buffered audio, which bounds their number
_Message = TypeVar("_Message")


class Stream:
    """One recording of a session, from the side that feeds it."""

    def __init__(self, recording: LiveRecording, decoder: PcmDecoder, service: Service) -> None:
        self.source = recording.source
        self.decoder = decoder
        self.is_finished = False
        self.dropped = threading.Event()
        self._service = service

    def feed(self, audio: bytes) -> None:
        self.source.feed(self.decoder.decode(audio))
        self._service.wake()

    def finish(self) -> None:
        self.is_finished = True
        self.source.finish()
        self._service.wake()

    def drop(self) -> None:
        """Frees its rows. No more of its events reach the session."""
        self.dropped.set()
        self._service.wake()


class Conversation(Protocol[_Message]):
    """What a protocol makes of a session. Both methods give the messages to send."""

    async def on_message(self, message: _Message) -> list[_Message]: ...

    def on_event(self, stream: Stream, event: StreamEvent) -> list[_Message]: ...


class Session:
    """One connection."""

    def __init__(self, service: Service, limits: SessionLimits, metrics: Metrics) -> None:
        self.service = service
        self._limits = limits
        self._metrics = metrics
        self._streams: set[Stream] = set()
        self._events: asyncio.Queue[tuple[Stream, StreamEvent]] = asyncio.Queue()

    async def prepare(self, options: DecodeOptions) -> Request:
        return await asyncio.to_thread(self.service.prepare, options.for_live())

    async def open_stream(self, request: Request, pcm_format: PcmFormat) -> Stream:
        recording = await asyncio.to_thread(self.service.engine.open_live, request, pcm_format.rate)
        stream = Stream(recording, PcmDecoder(pcm_format), self.service)
        put = threadsafe_put(self._events)

        def emit(event: StreamEvent) -> None:
            if isinstance(event, StreamEnd):  # here, since the session may be gone by then
                self._metrics.count_work(recording.source.duration, recording.stats)
                self._metrics.active_streams.dec()
            put((stream, event))

        if request.prompt_warning:
            emit(StreamWarning(request.prompt_warning))
        self._streams.add(stream)
        self._metrics.active_streams.inc()
        self.service.submit(QueuedStream(recording, emit, stream.dropped))
        return stream

    def check_room(self, audio: bytes, pcm_format: PcmFormat) -> None:
        buffered_seconds = sum(max(stream.source.waiting_seconds, _MIN_STREAM_SECONDS) for stream in self._streams)
        limit = self._limits.buffered_seconds
        if buffered_seconds + pcm_format.seconds(audio) > limit:
            message = (
                f"This audio was not taken: over {limit:g} s would be waiting for the model. "
                "Send it more slowly, or upload it as a file."
            )
            raise ApiError(429, message, "audio", "audio_buffer_full")

    async def run(
        self,
        conversation: Conversation[_Message],
        receive: Callable[[], Awaitable[_Message | None]],
        send: Callable[[_Message], Awaitable[None]],
    ) -> None:
        """Until `receive` gives None, or the client has stopped reading. One thing happens at a time, so replies
        keep their order, and a client that does not read is not read."""
        message = asyncio.ensure_future(receive())
        event = asyncio.ensure_future(self._events.get())
        try:
            while True:
                await self._wait_for_either(message, event)
                if event.done():
                    replies = self._pass_on(conversation, *event.result())
                    event = asyncio.ensure_future(self._events.get())
                elif (received := message.result()) is not None:
                    replies = await conversation.on_message(received)
                    message = asyncio.ensure_future(receive())
                else:
                    return
                async with asyncio.timeout(self._limits.idle_seconds):
                    for reply in replies:
                        await send(reply)
        except TimeoutError:
            return
        finally:
            event.cancel()
            message.cancel()
            await asyncio.gather(message, return_exceptions=True)  # the caller may read the connection next

    def close(self) -> None:
        for stream in self._streams:
            stream.drop()

    async def _wait_for_either(self, *futures: asyncio.Future[Any]) -> None:
        seconds = self._limits.idle_seconds
        while True:
            done, _ = await asyncio.wait(futures, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if done:
                return
            is_owed_text = any(stream.is_finished for stream in self._streams)
            if not is_owed_text:
                raise ApiError(408, f"Nothing came for {seconds:g} s, so the session is closed.", code="session_idle")

    def _pass_on(self, conversation: Conversation[_Message], stream: Stream, event: StreamEvent) -> list[_Message]:
        if isinstance(event, StreamEnd):
            self._streams.remove(stream)
        return [] if stream.dropped.is_set() else conversation.on_event(stream, event)


class Sessions:
    """Admits sessions up to the limit, which the protocols share."""

    def __init__(self, service: Service, limits: SessionLimits, metrics: Metrics) -> None:
        self.service = service
        self.limits = limits
        self._metrics = metrics
        self._n_open = 0
        metrics.active_sessions.set_function(lambda: self._n_open)

    @contextmanager
    def admit(self) -> Iterator[Session]:
        if self._n_open >= self.limits.sessions:
            message = f"All {self.limits.sessions} live sessions are in use. Try again shortly."
            raise ApiError(429, message, code="rate_limit_exceeded")
        session = Session(self.service, self.limits, self._metrics)
        self._n_open += 1
        try:
            yield session
        finally:
            self._n_open -= 1
            session.close()

    def count(self, protocol: str, status: int) -> None:
        self._metrics.sessions.labels(protocol, status).inc()
