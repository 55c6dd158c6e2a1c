"""Who and what gets in. Each limit is checked as early as it can be known."""

import asyncio
import ipaddress
import secrets
from dataclasses import dataclass
from typing import BinaryIO
from urllib.parse import urlsplit

from starlette.datastructures import FormData
from starlette.requests import HTTPConnection, Request
from starlette.types import Message

from whisper_spec.audio.source import LengthLimit, open_audio
from whisper_spec.server.errors import ApiError

_FIELD_BYTES = 2**16  # also the allowance for all that a form holds beside its file
_MAX_FIELDS = 512  # each keyword is one
_STALL_SECONDS = 60
_KEY_SUBPROTOCOL = "openai-insecure-api-key."  # a browser can set no header on a WebSocket


@dataclass(frozen=True)
class Limits:
    """All but the last two have the name of their flag in `serve`, which says what each is for."""

    max_upload_mb: int
    max_minutes: float
    max_requests: int
    max_sessions: int
    max_message_mb: int
    max_idle_seconds: float
    max_buffered_seconds: float
    keep_alive_seconds: float
    grace_seconds: float
    api_key: str | None
    origins: tuple[str, ...]  # of the pages that may call the server


def check_key(connection: HTTPConnection, limits: Limits) -> None:
    if not limits.api_key:
        return
    if not secrets.compare_digest(_offered_key(connection).encode("latin-1"), limits.api_key.encode()):
        raise ApiError(401, "The API key is missing or wrong. Send it as a bearer token.", code="invalid_api_key")


def _offered_key(connection: HTTPConnection) -> str:
    scheme, _, key = connection.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return key.strip()
    for subprotocol in connection.scope.get("subprotocols", ()):
        if subprotocol.startswith(_KEY_SUBPROTOCOL):
            return str(subprotocol.removeprefix(_KEY_SUBPROTOCOL))
    return ""


def check_origin(connection: HTTPConnection, allowed: tuple[str, ...], has_key: bool) -> None:
    """A browser lets any page open a WebSocket to any server, so the server has to refuse."""
    origin = connection.headers.get("origin", "").lower()
    if not origin or origin in allowed:
        return
    host = connection.headers.get("host", "").lower()
    is_own = origin in (f"http://{host}", f"https://{host}")
    # A stranger can point a name of their own at this machine, but has neither its address nor its key.
    if not (is_own and (has_key or _is_address(host))):
        message = f"Pages of {origin} may not use this server. To let them, start it with --allow-origin {origin}."
        raise ApiError(403, message, code="origin_not_allowed")


def _is_address(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or bool(ipaddress.ip_address(name))
    except ValueError:
        return False


async def read_form(request: Request, limits: Limits) -> FormData:
    """Its file is an unnamed temporary one, which is gone once it is closed or the process ends."""
    n_bytes = 0

    def check_size(size: int) -> None:
        if size > limits.max_upload_mb * 2**20 + _FIELD_BYTES:
            message = f"The upload is over this server's limit of {limits.max_upload_mb} MB."
            raise ApiError(413, message, "file", "file_too_large")

    async def receive() -> Message:
        nonlocal n_bytes
        try:
            message = await asyncio.wait_for(request.receive(), _STALL_SECONDS)
        except TimeoutError:
            raise ApiError(408, f"Nothing of the upload came for {_STALL_SECONDS} s.") from None
        n_bytes += len(message.get("body", b""))
        check_size(n_bytes)
        return message

    check_size(int(request.headers.get("content-length", 0)))
    content_type = request.headers.get("content-type", "").lower()
    if not content_type.startswith("multipart/form-data"):
        raise ApiError(400, "Send the recording as the field `file` of a multipart form.", "file")
    limited_request = Request(request.scope, receive)
    return await limited_request.form(max_files=1, max_fields=_MAX_FIELDS, max_part_size=_FIELD_BYTES)


def check_header(file: BinaryIO, limit: LengthLimit) -> None:
    """Refuses what is not audio, or says that it is too long. The rest is found out as it is transcribed."""
    with open_audio(file) as reader:
        limit.check(reader.declared_seconds or 0)
    file.seek(0)
