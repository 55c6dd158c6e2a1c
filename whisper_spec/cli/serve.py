"""`whisper-spec serve`."""

import os
from typing import Any

import click

from whisper_spec.cli.extras import require_extra
from whisper_spec.cli.flags import Command, flags_of
from whisper_spec.errors import OptionError
from whisper_spec.options import DecodeOptions, ModelOptions, split_options

_PER_RECORDING_OPTIONS = {"task", "word_timestamps", "split_channels", "audio_track", "clip_timestamps", "draft_text"}


@click.command(cls=Command)
@click.option("--host", default="127.0.0.1", show_default=True, help="0.0.0.0 opens it to the network.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one.")
@click.option("--max-upload-mb", type=click.IntRange(1), default=500, show_default=True)
@click.option(
    "--max-minutes", type=click.FloatRange(0, min_open=True), default=240, show_default=True, help="Of audio."
)
@click.option("--max-requests", type=click.IntRange(1), default=64, show_default=True, help="Under way or waiting.")
@flags_of(ModelOptions, DecodeOptions, without=_PER_RECORDING_OPTIONS)
def serve(host: str, port: int, max_upload_mb: int, max_minutes: float, max_requests: int, **given: Any) -> None:
    """Serve OpenAI's audio API. Set WHISPER_SPEC_API_KEY to ask clients for a key."""
    model_options, options = split_options(given)
    api_key = _api_key()
    require_extra("server", "The server", "fastapi", "uvicorn", "python_multipart", "prometheus_client")

    from whisper_spec.server.admission import Limits
    from whisper_spec.server.process import run_server

    limits = Limits(
        upload_bytes=max_upload_mb * 2**20, seconds=max_minutes * 60, requests=max_requests, api_key=api_key
    )
    run_server(host, port, model_options, options, limits)


def _api_key() -> str | None:
    key = os.environ.get("WHISPER_SPEC_API_KEY")
    if key is None:
        return None
    if not key.strip():
        raise OptionError("WHISPER_SPEC_API_KEY is empty. Give it a key, or unset it to serve without one.")
    return key.strip()
