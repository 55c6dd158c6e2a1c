"""The `whisper-spec` program: its commands, and its exit status."""

import atexit
import gc
import os
import sys
import warnings
from typing import NoReturn

import click

from whisper_spec.cli.align import align
from whisper_spec.cli.convert import convert
from whisper_spec.cli.demo import demo
from whisper_spec.cli.distill import distill
from whisper_spec.cli.evaluate import evaluate
from whisper_spec.cli.listen import listen
from whisper_spec.cli.models import info, models
from whisper_spec.cli.output import report_error
from whisper_spec.cli.run import run
from whisper_spec.cli.serve import serve
from whisper_spec.cli.transcribe import transcribe
from whisper_spec.errors import OptionError, WhisperSpecError, WhisperSpecWarning


@click.group(
    commands=[transcribe, listen, align, evaluate, demo, serve, distill, convert, run, models, info],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="whisper-spec")
def program() -> None:
    """Whisper's own transcript, token for token, sooner."""


def _fail(message: str, status: int) -> NoReturn:
    report_error(message)
    sys.exit(status)


def main(args: list[str] | None = None) -> NoReturn:
    atexit.register(gc.freeze)  # searching torch's objects for garbage on the way out takes half a second
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read once, when the hub's client is imported
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # its retries would bury our one line
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", WhisperSpecWarning)
            warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
            status = program.main(args, "whisper-spec", standalone_mode=False)
            sys.exit(status or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        _fail(f"{error.format_message()} See --help.", error.exit_code)
    except click.Abort:
        _fail("Interrupted.", 130)
    except WhisperSpecError as error:
        _fail(str(error), 2 if isinstance(error, OptionError) else 1)
