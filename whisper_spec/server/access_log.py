"""An id for each request, and a line of JSON when it ends. No body, query or other header is ever logged."""

import json
import logging
import re
import secrets
import sys
from datetime import UTC, datetime
from time import perf_counter

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

REQUEST_ID_HEADER = "x-request-id"
_PLAIN_ID = re.compile(r"[A-Za-z0-9_.:=+/-]{1,128}")
_RESPONSE_STARTS = ("http.response.start", "websocket.http.response.start", "websocket.accept")
_SWITCHING_PROTOCOLS = 101
_MAX_PATH_CHARACTERS = 200
_log = logging.getLogger(__name__)


def log_to_standard_output() -> None:
    """Apart from the warnings and errors, which go to standard error."""
    _log.addHandler(logging.StreamHandler(sys.stdout))
    _log.setLevel(logging.INFO)
    _log.propagate = False


class AccessLog:
    """ASGI middleware, for HTTP requests and WebSockets."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request_id = _request_id(scope)
        started = perf_counter()
        status = None

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] in _RESPONSE_STARTS:
                status = message.get("status", _SWITCHING_PROTOCOLS)
                message["headers"] = [*message.get("headers", ()), (REQUEST_ID_HEADER.encode(), request_id.encode())]
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        finally:
            _log.info(_line(scope, request_id, status, perf_counter() - started))


def _request_id(scope: Scope) -> str:
    """That of a proxy or a client, where it is fit for a header and a log."""
    given = Headers(scope=scope).get(REQUEST_ID_HEADER, "")
    return given if _PLAIN_ID.fullmatch(given) else f"req_{secrets.token_hex(16)}"


def _line(scope: Scope, request_id: str, status: int | None, seconds: float) -> str:
    client, _ = scope.get("client") or (None, None)
    entry = {
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "request_id": request_id,
        "client": client,
        "method": scope.get("method", "GET"),  # a WebSocket's handshake
        "path": scope["path"][:_MAX_PATH_CHARACTERS],
        "status": status,
        "seconds": round(seconds, 3),
    }
    return json.dumps(entry)
