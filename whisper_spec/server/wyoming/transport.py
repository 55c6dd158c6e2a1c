"""Wyoming's connections, and the events on them."""

import asyncio
import socket
from contextlib import suppress
from functools import partial
from typing import Any, cast
from weakref import WeakSet

from wyoming.event import Event, async_read_event, async_write_event

from whisper_spec.server.errors import ApiError
from whisper_spec.server.sessions import Sessions
from whisper_spec.server.wyoming.conversation import WyomingConversation, error_event

_LINGER_SECONDS = 10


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
    events = _EventReader(reader, sessions.limits.message_bytes)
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
            await async_write_event(error_event(error), writer)
            writer.write_eof()
            while await reader.read(2**16):
                pass
