"""The server as a process: its sockets, its start and its end."""

import asyncio
import os
import signal
import socket
import sys
from contextlib import ExitStack
from typing import Any
from weakref import WeakSet

import uvicorn

from whisper_spec.errors import OptionError, first_line
from whisper_spec.options import DecodeOptions, ModelOptions
from whisper_spec.server.admission import Limits
from whisper_spec.server.metrics import Metrics
from whisper_spec.server.routes import build_app
from whisper_spec.server.service import Service
from whisper_spec.server.sessions import Sessions

Address = tuple[str, int]

_STALLED_SECONDS = 5.0  # while stopping, a client that reads nothing for this long is cut off


class _Server(uvicorn.Server):
    """Runs the Wyoming server, if there is one, on uvicorn's loop, and lets live sessions finish before it stops."""

    def __init__(self, config: uvicorn.Config, sessions: Sessions, wyoming_listener: socket.socket | None) -> None:
        super().__init__(config)
        self._sessions = sessions
        self._wyoming_listener = wyoming_listener
        self._wyoming_transports: WeakSet[Any] = WeakSet()
        self._grace_seconds = sessions.limits.grace_seconds
        self._tasks: list[asyncio.Task[None]] = []

    async def main_loop(self) -> None:
        if self._wyoming_listener:
            from whisper_spec.server.wyoming import serve_wyoming  # an extra of its own

            serving = serve_wyoming(self._wyoming_listener, self._sessions, self._wyoming_transports)
            self._tasks.append(asyncio.create_task(serving))
        await super().main_loop()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn closes every WebSocket at once, so the sessions must end first."""
        for server in self.servers:
            server.close()
        self._tasks.append(asyncio.create_task(self._cut_off_stalled_clients()))
        try:
            async with asyncio.timeout(self._grace_seconds):
                await self._sessions.stop(gives_up=lambda: self.force_exit)
                await super().shutdown(sockets)
        except TimeoutError:
            print(f"Stopping with work unfinished, after {self._grace_seconds:g} s of grace.", file=sys.stderr)
            os._exit(0)  # an orderly exit would wait for the model, and log every cancelled request as a crash
        for task in self._tasks:
            task.cancel()

    def _transports(self) -> list[Any]:
        return [*self._wyoming_transports, *(connection.transport for connection in self.server_state.connections)]

    async def _cut_off_stalled_clients(self) -> None:
        unsent: dict[Any, int] = {}
        while True:
            before, unsent = unsent, {each: each.get_write_buffer_size() for each in self._transports()}
            for transport, n_bytes in unsent.items():
                if n_bytes and n_bytes == before.get(transport):
                    transport.abort()
            await asyncio.sleep(_STALLED_SECONDS)


def run_server(
    address: Address,
    wyoming_address: Address | None,
    model_options: ModelOptions,
    options: DecodeOptions,
    limits: Limits,
) -> None:
    with ExitStack() as resources:
        # Before the models load, so that a port in use is told at once.
        listener = resources.enter_context(_listen(address, "--host or --port"))
        wyoming_listener = None
        if wyoming_address:
            wyoming_listener = resources.enter_context(_listen(wyoming_address, "--wyoming-host or --wyoming-port"))
        service = Service(model_options, options)
        resources.callback(service.stop)

        metrics = Metrics()
        sessions = Sessions(service, limits, metrics)
        app = build_app(service, sessions, limits, metrics)
        config = uvicorn.Config(
            app,
            log_level="warning",
            lifespan="off",
            ws="websockets-sansio",
            ws_max_size=limits.max_message_mb * 2**20,
            ws_ping_timeout=None,  # the answer waits behind any audio that we are not yet reading
            ws_per_message_deflate=False,  # audio hardly compresses, and the cores are the model's
        )
        server = _Server(config, sessions, wyoming_listener)
        # uvicorn finishes what is under way and then raises the signal again, which must not kill us.
        signal.signal(signal.SIGTERM, server.handle_exit)
        print(f"Serving {service.engine.models.target.label} at http://{_bound(address, listener)}/v1", file=sys.stderr)
        if wyoming_address and wyoming_listener:
            print(
                f"Serving Wyoming, with no login, at tcp://{_bound(wyoming_address, wyoming_listener)}", file=sys.stderr
            )
        server.run([listener])


def _listen(address: Address, flags: str) -> socket.socket:
    host, port = address
    try:
        return socket.create_server(address, family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise OptionError(f"Cannot listen on {host}:{port}: {first_line(error)}. Change {flags}.") from error


def _bound(address: Address, listener: socket.socket) -> str:
    """The host as it was given, and the port that was taken."""
    host, _ = address
    port = listener.getsockname()[1]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
