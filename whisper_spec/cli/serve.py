"""`whisper-spec serve`."""

import os
import re
import signal
from typing import Any

import click

from whisper_spec.cli.flags import Command, flags_of, pop_options, require_extra
from whisper_spec.errors import OptionError, warn
from whisper_spec.options import SPEAKER_OPTIONS, DecodeOptions, ModelOptions, split_options

_PER_RECORDING_OPTIONS = {
    *("task", "word_timestamps", "split_channels", "audio_track", "clip_timestamps", "draft_text"),
    *(SPEAKER_OPTIONS - {"speaker_model"}),
}
_PORT = click.IntRange(0, 65535)
_COUNT = click.IntRange(1)
_POSITIVE = click.FloatRange(0, min_open=True)
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}  # which a browser leaves out of an origin
_OTHER_VARIABLES = {f"WHISPER_SPEC_{name}" for name in ("API_KEY", "CACHE", "CUDA_GRAPHS", "DATA", "KERNELS")}
# Kubernetes sets these for a service that is named whisper-spec, or whisper-spec-something.
_SERVICE_LINK = re.compile(r"WHISPER_SPEC(_\w+)?_(SERVICE_(HOST|PORT\w*)|PORT_\d+_(TCP|UDP)\w*)")


class _PortOption(click.Option):
    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        value = super().resolve_envvar_value(ctx)
        return None if _is_address(value) else value


def _is_address(value: str | None) -> bool:
    """For a service of our name, Kubernetes sets WHISPER_SPEC_PORT to its address, such as tcp://10.0.0.1:8000."""
    return (value or "").startswith(("tcp://", "udp://"))


def _from_environment(command: click.Command) -> click.Command:
    """Lets WHISPER_SPEC_MAX_MINUTES stand for --max-minutes, and so on."""
    for param in command.params:
        if isinstance(param, click.Option):
            param.envvar = f"WHISPER_SPEC_{param.name}".upper()
            param.show_envvar = True  # in --help, and in the error for a wrong value
    return command


@_from_environment
@click.command(cls=Command, context_settings={"show_default": True})
@click.option("--host", default="127.0.0.1", help="0.0.0.0 opens it to the network.")
@click.option("--port", cls=_PortOption, type=_PORT, default=8000, help="0 takes a free one.")
@click.option("--max-upload-mb", type=_COUNT, default=500)
@click.option("--max-minutes", type=_POSITIVE, default=240, help="Of audio.")
@click.option("--max-requests", type=_COUNT, default=64, help="Under way or waiting.")
@click.option("--max-sessions", type=_COUNT, default=16, help="Live ones, at once.")
@click.option("--max-message-mb", type=_COUNT, default=16, help="In a live session.")
@click.option(
    "--max-idle-seconds", type=_POSITIVE, default=300, help="Close a live session that sends nothing for this long."
)
@click.option(
    "--max-buffered-seconds",
    type=click.IntRange(40),  # the utterance being spoken can alone take 31 s
    default=300,
    help="Stop reading from a live session while this much of its audio waits for the model.",
)
@click.option(
    "--keep-alive-seconds",
    type=click.FloatRange(0.01),
    default=15,
    help="Send a comment on a streamed answer that has been silent for this long.",
)
@click.option(
    "--grace-seconds",
    type=click.FloatRange(0),
    default=540,
    help="After SIGTERM or Ctrl-C, finish the work under way for up to this long.",
)
@click.option("--allow-origin", multiple=True, metavar="URL", help="A site whose pages may call the server.")
@click.option("--access-log/--no-access-log", default=True, help="A line for each request, on standard output.")
@click.option("--wyoming-port", cls=_PortOption, type=_PORT, help="Also serve Home Assistant, usually on 10300.")
@click.option("--wyoming-host", help="By default 127.0.0.1, whatever --host is: the protocol has no login.")
@click.option("--diarize", is_flag=True, help="Load the speaker models now, not at the first request for speakers.")
@flags_of(ModelOptions, DecodeOptions, without=_PER_RECORDING_OPTIONS)
def serve(
    host: str,
    port: int,
    allow_origin: tuple[str, ...],
    access_log: bool,
    wyoming_port: int | None,
    wyoming_host: str | None,
    diarize: bool,
    **given: Any,
) -> None:
    """Serve OpenAI's audio and Realtime APIs. Set WHISPER_SPEC_API_KEY to ask clients for a key."""
    # Until it serves there is nothing to finish. As a container's first process, it would ignore the signal otherwise.
    previous_handler = signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, previous_handler))
    _warn_of_unread_variables()
    require_extra("server", "The server", "fastapi", "uvicorn", "python_multipart", "prometheus_client", "websockets")

    from whisper_spec.diarization.models import VOICE_MODEL
    from whisper_spec.server.access_log import log_to_standard_output
    from whisper_spec.server.admission import Limits
    from whisper_spec.server.process import run_server

    urls = " ".join(allow_origin).replace(",", " ").split()
    limits = pop_options(Limits, given, api_key=_api_key(), origins=tuple(map(_origin, urls)))
    if diarize and not given["speaker_model"]:  # a model that is named loads with the others
        given["speaker_model"] = VOICE_MODEL
    model_options, options = split_options(given)
    wyoming_address = None
    if wyoming_port is not None:
        require_extra("wyoming", "--wyoming-port", "wyoming")
        options.for_live()  # raises now for options that would refuse every client
        wyoming_address = (wyoming_host or "127.0.0.1", wyoming_port)
    elif wyoming_host:
        raise OptionError("--wyoming-host needs a port. Add --wyoming-port 10300.")
    if access_log:
        log_to_standard_output()
    run_server((host, port), wyoming_address, model_options, options, limits)


def _warn_of_unread_variables() -> None:
    """A misspelt name for the key would otherwise leave the server open without a word."""
    known = _OTHER_VARIABLES | {param.envvar for param in serve.params}
    for name in sorted(os.environ):
        is_kubernetes = _SERVICE_LINK.fullmatch(name) or _is_address(os.environ[name])
        if name.startswith("WHISPER_SPEC_") and name not in known and not is_kubernetes:
            warn(f"{name} has no effect. `whisper-spec serve --help` lists the variables.")


def _origin(url: str) -> str:
    origin = url.lower().rstrip("/")
    if not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/*\s]+", origin):
        raise OptionError(f"--allow-origin takes a scheme and a host, such as https://example.com, not {url!r}.")
    scheme, _, _ = origin.partition(":")
    return origin.removesuffix(_DEFAULT_PORTS.get(scheme, ""))


def _api_key() -> str | None:
    key = os.environ.get("WHISPER_SPEC_API_KEY")
    if key is None:
        return None
    if not key.strip():
        raise OptionError("WHISPER_SPEC_API_KEY is empty. Give it a key, or unset it to serve without one.")
    return key.strip()
