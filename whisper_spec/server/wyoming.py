"""Speech to text in Wyoming, the voice protocol of Home Assistant. A connection carries one request after another."""

import asyncio
import socket
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, cast
from weakref import WeakSet

from wyoming.asr import Transcribe, Transcript, TranscriptChunk, TranscriptStart, TranscriptStop
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, async_read_event, async_write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Describe, Info
from wyoming.ping import Ping, Pong

import whisper_spec
from whisper_spec.errors import OptionError
from whisper_spec.server.errors import ApiError
from whisper_spec.server.pcm import PcmFormat
from whisper_spec.server.request import prompt_with_terms
from whisper_spec.server.service import Service, StreamEnd, StreamEvent
from whisper_spec.server.sessions import Session, Sessions, Stream
from whisper_spec.transcript.live_update import LiveUpdate

_ENCODINGS = {1: "PCM_U8", 2: "PCM_16", 3: "PCM_24", 4: "PCM_32"}  # by width, as in a WAV file
# Home Assistant offers a service only for the languages that it lists, and knows these by other codes.
_OTHER_CODES = {"no": "nb", "jw": "jv", "tl": "fil"}
_LINGER_SECONDS = 10
_MAX_CHANNELS = 64
_PATIENCE_AFTER_ERROR_SECONDS = 5.0


class _EventReader:
    """The package reads whatever length a header claims, and takes a bad header for the connection's end."""

    def __init__(self, reader: asyncio.StreamReader, max_bytes: int) -> None:
        self._reader = reader
        self._max_bytes = max_bytes

    async def read_event(self) -> Event | None:
        try:
            event = await async_read_event(cast(asyncio.StreamReader, self))
        except (EOFError, ConnectionError):
            return None
        except (AttributeError, KeyError, TypeError, RecursionError):
            event = None
        if event is None or not isinstance(event.data, dict):
            raise ApiError(400, "That is not an event of the Wyoming protocol.", code="invalid_event")
        return event

    async def readline(self) -> bytes:
        if line := await self._reader.readline():
            return line
        raise EOFError

    async def readexactly(self, n_bytes: int) -> bytes:
        if n_bytes > self._max_bytes:
            message = f"The event is over this server's limit of {self._max_bytes / 2**20:g} MB."
            raise ApiError(413, message, code="message_too_large")
        return await self._reader.readexactly(n_bytes)


async def serve_wyoming(listener: socket.socket, sessions: Sessions, transports: WeakSet[Any]) -> None:
    """Takes connections until the server begins to stop. Cancelling it closes those that are left.
    It adds each connection's transport to `transports`."""
    connections: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = asyncio.create_task(_serve_connection(reader, writer, sessions))
        connections.add(connection)
        connection.add_done_callback(connections.discard)
        transports.add(writer.transport)

    server = await asyncio.start_server(accept, sock=listener)
    try:
        await sessions.stopping.wait()
        server.close()
        await asyncio.Future()
    finally:
        server.close()
        for connection in connections:
            connection.cancel()


async def _serve_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, sessions: Sessions) -> None:
    events = _EventReader(reader, sessions.limits.max_message_mb * 2**20)
    try:
        with sessions.admit() as session:
            sessions.count("wyoming", 200)
            send = partial(async_write_event, writer=writer)
            await session.run(WyomingConversation(session), events.read_event, send, can_half_close=True)
    except ApiError as error:
        if error.status == 429:
            sessions.count("wyoming", error.status)
        await _close_with(error, reader, writer)
    except ConnectionError:
        pass
    finally:
        writer.close()


async def _close_with(error: ApiError, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Closing on unread audio resets the connection, and the client would lose the error."""
    with suppress(OSError):  # a timeout is one too
        async with asyncio.timeout(_LINGER_SECONDS):
            await async_write_event(_error_event(error), writer)
            writer.write_eof()
            while await reader.read(2**16):
                pass


@dataclass
class _Transcription:
    stream: Stream
    context: dict[str, Any] | None
    language: str | None
    text: str = ""


class WyomingConversation:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._asked = Transcribe()  # for the next audio
        self._current: _Transcription | None = None
        self._skips_audio = False  # the rest of a request that has had its error
        self._has_failed = False  # the last request did

    @property
    def patience_seconds(self) -> float | None:
        """Home Assistant ignores an error, and waits for a transcript or for the connection to end."""
        return _PATIENCE_AFTER_ERROR_SECONDS if self._has_failed and not self._skips_audio else None

    async def on_message(self, message: Event) -> list[Event]:
        try:
            return await self._dispatch(message)
        except (ApiError, OptionError) as error:
            self._abandon(more_audio_follows=not AudioStop.is_type(message.type))
            return [_error_event(ApiError.of(error))]

    def on_event(self, stream: Stream, event: StreamEvent) -> list[Event]:
        current = self._current
        assert current is not None  # any other stream has been dropped
        match event:
            case LiveUpdate() if event.text:
                current.text += event.text
                current.language = event.language
                return [TranscriptChunk(current.text).event()]  # a chunk replaces the one before it
            case StreamEnd(error=None):
                self._current = None
                transcript = Transcript(current.text, current.context, current.language).event()
                transcript.data |= stream.take_warnings()
                return [transcript, TranscriptStop().event()]
            case StreamEnd(error=Exception() as error):
                self._abandon(more_audio_follows=not stream.is_finished)
                return [_error_event(ApiError.of(error))]
        return []

    def on_stop(self) -> list[Event]:
        if self._current and not self._current.stream.is_finished:
            self._current.stream.finish()
        return []

    async def _dispatch(self, message: Event) -> list[Event]:
        """Unknown events are ignored, as the protocol requires."""
        kind = message.type
        if Describe.is_type(kind):
            return [_info_event(self._session.service)]
        if Ping.is_type(kind):
            return [Pong(message.data.get("text")).event()]
        if Transcribe.is_type(kind):
            self._skips_audio = self._has_failed = False
            self._asked = Transcribe.from_event(message)
        elif AudioStart.is_type(kind):
            self._skips_audio = False
            return await self._start(_pcm_format(message))
        elif self._skips_audio:
            self._skips_audio = not AudioStop.is_type(kind)
        elif AudioChunk.is_type(kind):
            return await self._feed(message)
        elif AudioStop.is_type(kind):
            self._open_stream().finish()
        return []

    async def _start(self, pcm_format: PcmFormat) -> list[Event]:
        if self._current:
            raise _out_of_turn()
        self._has_failed = False
        asked, self._asked = self._asked, Transcribe()
        service = self._session.service
        service.model_names.check(asked.name)
        changes = {
            "language": asked.language or service.defaults.language,
            "initial_prompt": prompt_with_terms(service.defaults.initial_prompt, _terms(asked)),
        }
        request = await self._session.prepare(service.defaults.changed(changes))
        stream = await self._session.open_stream(request, pcm_format)
        languages = request.options.languages
        language = languages[0] if len(languages) == 1 else None
        self._current = _Transcription(stream, asked.context, language)
        return [TranscriptStart(asked.context, language).event()]

    async def _feed(self, chunk: Event) -> list[Event]:
        pcm_format = _pcm_format(chunk)
        events = [] if self._current else await self._start(pcm_format)  # some clients send no audio-start
        stream = self._open_stream()
        if pcm_format != stream.decoder.format:
            raise ApiError(400, "The rate, width and channels must stay as they started.", code="invalid_audio")
        stream.feed(chunk.payload or b"")
        return events

    def _open_stream(self) -> Stream:
        if self._current is None or self._current.stream.is_finished:
            raise _out_of_turn()
        return self._current.stream

    def _abandon(self, more_audio_follows: bool) -> None:
        if self._current:
            self._current.stream.drop()
        self._current = None
        self._asked = Transcribe()
        self._has_failed = True
        self._skips_audio = more_audio_follows


def _error_event(error: ApiError) -> Event:
    return Error(str(error), error.code).event()


def _out_of_turn() -> ApiError:
    message = "Send audio-start, the chunks and audio-stop, and then wait for the transcript."
    return ApiError(400, message, code="invalid_event")


def _pcm_format(event: Event) -> PcmFormat:
    match event.data:
        case {"rate": int(rate), "width": int(width), "channels": int(channels)}:
            if width in _ENCODINGS and 1 <= channels <= _MAX_CHANNELS:
                return PcmFormat(rate, _ENCODINGS[width], channels)
    message = f"{event.type} needs a rate in hertz, a width of 1 to 4 bytes, and 1 to {_MAX_CHANNELS} channels."
    raise ApiError(400, message, code="invalid_audio")


def _terms(asked: Transcribe) -> list[str]:
    """Names go last, since a prompt that is too long loses its start."""
    terms: list[str] = []
    for given in (asked.transcript_terms or [], asked.transcript_names or []):
        if not isinstance(given, list) or not all(isinstance(term, str) for term in given):
            raise ApiError(400, "transcript_names and transcript_terms must be lists of text.", code="invalid_event")
        terms += given
    return terms


def _info_event(service: Service) -> Event:
    languages = list(service.engine.models.family.languages)
    languages += [other for code, other in _OTHER_CODES.items() if code in languages]
    name = service.model_names.own
    model = AsrModel(
        name=name,
        attribution=Attribution(name=name, url=""),
        installed=True,
        description=name,
        version=None,
        languages=languages,
    )
    program = AsrProgram(
        name="whisper-spec",
        attribution=Attribution(name="whisper-spec", url=""),
        installed=True,
        description="Whisper with speculative decoding",
        version=whisper_spec.__version__,
        models=[model],
        supports_transcript_streaming=True,
    )
    return Info(asr=[program]).event()
