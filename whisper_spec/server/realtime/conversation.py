"""A Realtime WebSocket, from its handshake to its close, and what each of a client's events does."""

import base64
import json
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from starlette.status import WS_1008_POLICY_VIOLATION, WS_1012_SERVICE_RESTART
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from whisper_spec.errors import OptionError
from whisper_spec.server.admission import check_key, check_origin
from whisper_spec.server.errors import ApiError
from whisper_spec.server.model_names import ModelNames
from whisper_spec.server.realtime.buffers import Buffer, ManualBuffer, VadBuffer
from whisper_spec.server.realtime.events import Event, ItemEvents, error_event, event, new_id
from whisper_spec.server.realtime.settings import Settings, from_beta, to_beta
from whisper_spec.server.service import StreamEnd, StreamEvent
from whisper_spec.server.sessions import Session, Sessions, Stream
from whisper_spec.window import Request


async def serve_realtime(websocket: WebSocket, sessions: Sessions) -> None:
    limits = sessions.limits
    with ExitStack() as resources, suppress(WebSocketDisconnect):
        try:
            check_origin(websocket, limits.origins, has_key=bool(limits.api_key))
            check_key(websocket, limits)
            _check_intent(websocket, sessions.service.model_names)
            session = resources.enter_context(sessions.admit())
            request = await session.prepare(sessions.service.defaults)
        except (ApiError, OptionError) as error:
            refusal = ApiError.of(error)
            sessions.count("realtime", refusal.status)
            await websocket.send_denial_response(refusal.response())
            return
        sessions.count("realtime", 200)

        subprotocols = websocket.scope.get("subprotocols", ())
        is_beta = websocket.headers.get("openai-beta") == "realtime=v1" or "openai-beta.realtime-v1" in subprotocols
        conversation = RealtimeConversation(session, request, is_beta, websocket.query_params.get("model"))
        await websocket.accept("realtime" if "realtime" in subprotocols else None)
        await _send(websocket, conversation.session_event("created", is_beta))
        try:
            await session.run(conversation, partial(_receive, websocket), partial(_send, websocket))
        except ApiError as error:
            await _send(websocket, error_event(error))
            await websocket.close(WS_1008_POLICY_VIOLATION, error.code)
        else:
            if sessions.stopping.is_set() and websocket.client_state is WebSocketState.CONNECTED:
                await websocket.close(WS_1012_SERVICE_RESTART)


def _check_intent(websocket: WebSocket, served: ModelNames) -> None:
    """A client may name a transcription model in place of `intent=transcription`."""
    model = websocket.query_params.get("model")
    intent = websocket.query_params.get("intent", "transcription" if model else None)
    if intent != "transcription":
        raise ApiError(400, "This server only transcribes. Connect to /v1/realtime?intent=transcription.", "intent")
    served.check(model)


async def _receive(websocket: WebSocket) -> Event | None:
    """What is not a JSON object comes as an event with no type."""
    message = await websocket.receive()
    if message["type"] == "websocket.disconnect":
        return None
    try:
        event = json.loads(message.get("text") or message.get("bytes") or "")
    except (ValueError, RecursionError):
        return {}
    return event if isinstance(event, dict) else {}


async def _send(websocket: WebSocket, event: Event) -> None:
    await websocket.send_text(json.dumps(event))  # as ASCII, since an error may quote text that is not valid


class RealtimeConversation:
    patience_seconds: float | None = None

    def __init__(self, session: Session, request: Request, is_beta: bool, model: str | None) -> None:
        """`request` holds the server's defaults for live input. `model` is the one that the URL names."""
        self._session = session
        self._id = new_id("sess")
        self._defaults = request.options
        self._request = request
        self._settings = Settings.initial(request.options)
        if model:
            self._settings = self._settings.updated({"audio": {"input": {"transcription": {"model": model}}}})
        self._item_events = ItemEvents(is_beta)
        self._buffers: dict[Stream, Buffer] = {}
        self._open_buffer: Buffer | None = None  # the one that takes audio
        self._audio_seconds = 0.0

    def session_event(self, stage: str, is_beta: bool) -> Event:
        identity = {"id": self._id, "object": "realtime.transcription_session"}
        if is_beta:
            told = event(f"transcription_session.{stage}", session=identity | to_beta(self._settings))
        else:
            told = event(f"session.{stage}", session=identity | self._settings.described())
        if warnings := list(filter(None, [self._request.prompt_warning, self._settings.unused_warning])):
            told["warnings"] = warnings
        return told

    async def on_message(self, message: Event) -> list[Event]:
        try:
            return await self._dispatch(message)
        except (ApiError, OptionError) as error:
            event_id = message.get("event_id")
            return [error_event(ApiError.of(error), event_id if isinstance(event_id, str) else None)]

    def on_event(self, stream: Stream, event: StreamEvent) -> list[Event]:
        buffer = self._buffers[stream]
        events = buffer.on_event(event)
        if isinstance(event, StreamEnd) or stream.dropped.is_set():
            del self._buffers[stream]
            if buffer is self._open_buffer:  # it failed
                self._open_buffer = None
        return events

    def on_stop(self) -> list[Event]:
        return self._end_buffer()

    async def _dispatch(self, message: Event) -> list[Event]:
        match message.get("type"):
            case "input_audio_buffer.append":
                await self._append(_audio_of(message))
                return []
            case "input_audio_buffer.commit":
                return self._commit()
            case "input_audio_buffer.clear":
                return self._clear()
            case "session.update":
                events = await self._update(_session_of(message))
                return [*events, self.session_event("updated", is_beta=False)]
            case "transcription_session.update":
                events = await self._update(from_beta(_session_of(message)))
                return [*events, self.session_event("updated", is_beta=True)]
            case str(kind):
                text = f"This server only transcribes, and takes no {kind[:80]!r} event."
                raise ApiError(400, text, "type", "unsupported_event")
        raise ApiError(400, "Send each event as a JSON object with a `type`.", "type", "invalid_event")

    async def _append(self, audio: bytes) -> None:
        if not audio:
            return
        if self._open_buffer is None:
            stream = await self._session.open_stream(self._request, self._settings.pcm_format)
            kind = VadBuffer if self._settings.detects_turns else ManualBuffer
            self._open_buffer = kind(stream, self._audio_seconds, self._item_events)
            self._buffers[stream] = self._open_buffer
        self._open_buffer.stream.feed(audio)
        self._audio_seconds = self._open_buffer.end_seconds

    def _commit(self) -> list[Event]:
        buffer, self._open_buffer = self._open_buffer, None
        if buffer is None:
            raise ApiError(400, "The buffer is empty. Append audio first.", code="input_audio_buffer_commit_empty")
        return buffer.commit()

    def _clear(self) -> list[Event]:
        buffer, self._open_buffer = self._open_buffer, None
        events = buffer.clear() if buffer else []
        if buffer and buffer.stream.dropped.is_set():
            del self._buffers[buffer.stream]
        return [*events, event("input_audio_buffer.cleared")]

    async def _update(self, changes: dict[str, Any]) -> list[Event]:
        """All of it applies, or none."""
        settings = self._settings.updated(changes)
        self._session.service.model_names.check(settings.audio.input.transcription.model)
        request = await self._session.prepare(settings.options(self._defaults))
        events = []
        if (settings.pcm_format, settings.detects_turns) != (self._settings.pcm_format, self._settings.detects_turns):
            events = self._end_buffer()
        elif self._open_buffer and request.options != self._request.options:
            self._open_buffer.stream.change(request)
        self._settings = settings
        self._request = request
        return events

    def _end_buffer(self) -> list[Event]:
        buffer, self._open_buffer = self._open_buffer, None
        return buffer.end() if buffer else []


def _session_of(message: Event) -> dict[str, Any]:
    session = message.get("session")
    if not isinstance(session, dict):
        raise ApiError(400, "session must be an object.", "session", "invalid_value")
    return session


def _audio_of(message: Event) -> bytes:
    try:
        return base64.b64decode(message["audio"], validate=True)
    except (KeyError, TypeError, ValueError):
        raise ApiError(400, "audio must be a string of base64.", "audio", "invalid_value") from None
