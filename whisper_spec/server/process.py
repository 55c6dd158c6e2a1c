"""The server as a process: its socket, its start and its end."""

import signal
import socket
import sys

import uvicorn

from whisper_spec.errors import OptionError, first_line
from whisper_spec.options import DecodeOptions, ModelOptions
from whisper_spec.server.admission import Limits
from whisper_spec.server.routes import build_app
from whisper_spec.server.service import Service


def run_server(host: str, port: int, model_options: ModelOptions, options: DecodeOptions, limits: Limits) -> None:
    is_ipv6 = ":" in host
    try:  # before the models load, so that a port in use is told at once
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except OSError as error:
        raise OptionError(f"Cannot listen on {host}:{port}: {first_line(error)}. Change --host or --port.") from error
    with listener:
        service = Service(model_options, options)
        config = uvicorn.Config(build_app(service, limits), log_level="warning", lifespan="off")
        server = uvicorn.Server(config)
        # uvicorn finishes what is under way and then raises the signal again, which must not kill us.
        signal.signal(signal.SIGTERM, server.handle_exit)
        address = f"[{host}]" if is_ipv6 else host
        bound_port = listener.getsockname()[1]
        print(f"Serving {service.engine.models.target.label} at http://{address}:{bound_port}/v1", file=sys.stderr)
        try:
            server.run([listener])
        finally:
            service.stop()
