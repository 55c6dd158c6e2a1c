"""`whisper-spec eval`."""

from pathlib import Path
from typing import Any

import click

from whisper_spec.cli.flags import Command, flags_of
from whisper_spec.cli.output import aligned, write_output
from whisper_spec.evaluation import summary
from whisper_spec.evaluation.table import in_blocks, table
from whisper_spec.options import DecodeOptions, EvalOptions, ModelOptions

_RUNS_SIDE_BY_SIDE = 5  # a sweep has too many for a terminal's width


@click.command("eval", cls=Command)
@click.argument("data", type=Path)
@click.option(
    "--draft",
    multiple=True,
    default=["auto"],
    metavar="NAME",
    help="A model, your own FILE.py:NAME or package.module:NAME, or none. May be repeated.",
)
@click.option(
    "--draft-length",
    multiple=True,
    metavar="LENGTHS",
    help="Tokens to propose in each round: 4, or a sweep such as 1-4,8,auto. May be repeated.",
)
@click.option(
    "--speculate",
    type=click.Choice(["always", "auto"]),
    default="always",
    show_default=True,
    help="For the timed runs. Exactness is checked with always.",
)
@flags_of(EvalOptions, ModelOptions, DecodeOptions, without={"draft", "draft_length", "speculate"})
def evaluate(data: Path, **given: Any) -> int:
    """Is it the same text, how accurate is it, and how much faster?

    DATA is a manifest (JSON Lines, CSV or TSV), a LibriSpeech folder, or audio files with a .txt beside each.
    For a text model, such as google/flan-t5-base, it is a manifest of input and text.
    """
    from whisper_spec.evaluation import job

    report = job.evaluate(data, **given)
    write_output(_as_text(report))
    return _exit_status(report)


def _as_text(report: summary.Report) -> str:
    blocks = [aligned(block, str.rjust) for block in in_blocks(table(report), _RUNS_SIDE_BY_SIDE)]
    notes = "\n".join([*summary.notes(report), *summary.commonest_misses(report)])
    paragraphs = [summary.heading(report), *blocks, notes]
    return "\n\n".join(paragraphs).rstrip() + "\n"


def _exit_status(report: summary.Report) -> int:
    """Only int8 promises the same bits, so only there is a difference a failure."""
    promises_exactness = report["settings"]["precision"] == "int8"
    differs = any(run["identical"] not in (None, run["files"]) for run in report["runs"])
    return int(bool(report["failures"]) or (promises_exactness and differs))
