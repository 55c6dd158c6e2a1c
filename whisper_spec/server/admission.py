"""Who and what gets in. Each limit is checked as early as it can be known."""

import asyncio
import secrets
from dataclasses import dataclass
from threading import Event
from typing import BinaryIO

from starlette.datastructures import FormData
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message

from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.audio.source import open_audio
from whisper_spec.server.errors import ApiError

_FIELD_BYTES = 2**16  # also the allowance for all that a form holds beside its file
_STALL_SECONDS = 60


@dataclass(frozen=True)
class Limits:
    upload_bytes: int
    seconds: float
    requests: int
    api_key: str | None = None


def check_key(request: Request, limits: Limits) -> None:
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if limits.api_key and not (
        scheme.lower() == "bearer" and secrets.compare_digest(key.strip().encode("latin-1"), limits.api_key.encode())
    ):
        raise ApiError(401, "The API key is missing or wrong. Send it as a bearer token.", code="invalid_api_key")


async def read_form(request: Request, limits: Limits) -> FormData:
    """Its file is an unnamed temporary one, which is gone once it is closed or the process ends."""
    received = 0

    def check_size(size: int) -> None:
        if size > limits.upload_bytes + _FIELD_BYTES:
            message = f"The upload is over this server's limit of {limits.upload_bytes / 2**20:g} MB."
            raise ApiError(413, message, "file", "file_too_large")

    async def receive() -> Message:
        nonlocal received
        try:
            message = await asyncio.wait_for(request.receive(), _STALL_SECONDS)
        except TimeoutError:
            raise ApiError(408, f"Nothing of the upload came for {_STALL_SECONDS} s.") from None
        received += len(message.get("body", b""))
        check_size(received)
        return message

    check_size(int(request.headers.get("content-length", 0)))
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise ApiError(400, "Send the recording as the field `file` of a multipart form.", "file")
    return await Request(request.scope, receive).form(max_files=1, max_fields=64, max_part_size=_FIELD_BYTES)


def check_duration(file: BinaryIO, split_channels: bool, limits: Limits, hung_up: Event) -> None:
    """A header may be absent or wrong, so the file is also decoded, for about 1% of the time that it will take."""

    def check(seconds: float) -> None:
        if hung_up.is_set():
            raise ClientDisconnect
        if seconds > limits.seconds:
            counted = ", counting each channel" * split_channels
            message = f"The recording is over this server's limit of {limits.seconds / 60:g} minutes{counted}."
            raise ApiError(413, message, "file", "audio_too_long")

    with open_audio(file) as reader:
        check(reader.declared_seconds or 0)
        samples = 0
        for block in reader.blocks():
            samples += block.size if split_channels else block.shape[1]
            check(samples / SAMPLE_RATE)
    file.seek(0)
