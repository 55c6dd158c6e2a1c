"""Standard output."""

import os
import sys

import click

from whisper_spec.errors import first_line


def write_output(text: str) -> None:
    """As UTF-8, whatever the locale. If it cannot be written, no further work is of any use."""
    try:
        sys.stdout.buffer.write(text.encode(errors="replace"))
        sys.stdout.buffer.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again as it exits
        if not isinstance(error, BrokenPipeError):
            print(f"error: Cannot write to standard output: {first_line(error)}.", file=sys.stderr)
        raise click.exceptions.Exit(1) from error
