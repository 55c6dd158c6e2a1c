"""A Realtime WebSocket, from its handshake to its close."""

import json
from contextlib import ExitStack, suppress
from functools import partial

from starlette.status import WS_1008_POLICY_VIOLATION, WS_1012_SERVICE_RESTART
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from whisper_spec.errors import OptionError
from whisper_spec.server.admission import Limits, check_key, check_origin
from whisper_spec.server.errors import ApiError
from whisper_spec.server.model_names import ModelNames
from whisper_spec.server.realtime.conversation import RealtimeConversation
from whisper_spec.server.realtime.events import Event, error_event
from whisper_spec.server.sessions import Sessions


async def serve_realtime(websocket: WebSocket, sessions: Sessions, limits: Limits) -> None:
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
