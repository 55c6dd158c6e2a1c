"""`whisper-spec demo`."""

import os
from pathlib import Path
from typing import Any

import click

from whisper_spec.cli.flags import Command, flags_of, require_extra
from whisper_spec.options import SPEAKER_OPTIONS, DecodeOptions, ModelOptions, split_options


@click.command(cls=Command)
@click.option(
    "--host",
    default="127.0.0.1",
    envvar="GRADIO_SERVER_NAME",
    show_default=True,
    help="0.0.0.0 opens it to the network.",
)
@click.option("--port", type=click.IntRange(1, 65535), default=7860, envvar="GRADIO_SERVER_PORT", show_default=True)
@click.option("--max-upload-mb", type=click.IntRange(1), default=500, show_default=True)
@click.option(
    "--samples",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of clips to offer. By default, the checkout's.",
)
@click.option(
    "--offer-draft",
    "offered_drafts",
    multiple=True,
    metavar="NAME",
    help="A draft that Compare offers beside --draft. May be repeated.",
)
@flags_of(ModelOptions, DecodeOptions, without={"word_timestamps", *SPEAKER_OPTIONS} - {"speaker_model"})
def demo(
    host: str,
    port: int,
    max_upload_mb: int,
    samples: Path | None,
    offered_drafts: tuple[str, ...],
    **given: Any,
) -> None:
    """Serve a page to transcribe, align and dictate in, and to compare plain with drafted decoding."""
    model_options, options = split_options(given)
    require_extra("demo", "The demo", "gradio")
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"

    from whisper_spec.pipeline.engine import Engine
    from whisper_spec.web.page import build_page, launch

    engine = Engine.load(model_options, options)
    page, router = build_page(engine, options, samples or _checkout_samples(), max_upload_mb, offered_drafts)
    launch(page, router, host, port, max_upload_mb)
    page.block_thread()


def _checkout_samples() -> Path | None:
    """Only the checkout's are offered: another folder called samples may hold private recordings."""
    for root in (Path.cwd(), Path(__file__).parents[2]):
        if (root / "whisper_spec/cli").is_dir() and (root / "samples").is_dir():
            return root / "samples"
    return None
