"""The server as a process: its sockets, its start and its end."""

import asyncio
import signal
import socket
import sys
from contextlib import ExitStack

import uvicorn

from whisper_spec.errors import OptionError, first_line
from whisper_spec.options import DecodeOptions, ModelOptions
from whisper_spec.server.admission import Limits, SessionLimits
from whisper_spec.server.metrics import Metrics
from whisper_spec.server.routes import build_app
from whisper_spec.server.service import Service
from whisper_spec.server.sessions import Sessions

Address = tuple[str, int]


class _Server(uvicorn.Server):
    """Runs the Wyoming server, if there is one, on uvicorn's loop."""

    def __init__(self, config: uvicorn.Config, sessions: Sessions, wyoming_listener: socket.socket | None) -> None:
        super().__init__(config)
        self._sessions = sessions
        self._wyoming_listener = wyoming_listener

    async def main_loop(self) -> None:
        if self._wyoming_listener is None:
            return await super().main_loop()
        from whisper_spec.server.wyoming.transport import serve_wyoming  # an extra of its own

        wyoming = asyncio.create_task(serve_wyoming(self._wyoming_listener, self._sessions))
        try:
            await super().main_loop()
        finally:
            wyoming.cancel()


def run_server(
    address: Address,
    wyoming_address: Address | None,
    model_options: ModelOptions,
    options: DecodeOptions,
    limits: Limits,
    session_limits: SessionLimits,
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
        sessions = Sessions(service, session_limits, metrics)
        app = build_app(service, sessions, limits, metrics)
        config = uvicorn.Config(
            app,
            log_level="warning",
            lifespan="off",
            ws="websockets-sansio",
            ws_max_size=session_limits.message_bytes,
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
