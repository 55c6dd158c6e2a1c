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
    "--model",
    multiple=True,
    default=["auto"],
    metavar="NAME",
    help=f"{ModelOptions.specs()['model'].help} May be repeated.",
)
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
@click.option(
    "--transcripts",
    multiple=True,
    metavar="FOLDER",
    help="Score the JSON, SRT, WebVTT or text files here, and run no model. May be repeated.",
)
@flags_of(EvalOptions, ModelOptions, DecodeOptions, without={"model", "draft", "draft_length", "speculate"})
def evaluate(data: Path, **given: Any) -> int:
    """Is it the same text, how accurate is it, and how much faster?

    DATA is a manifest (JSON Lines, CSV or TSV), a LibriSpeech folder, or audio files with a text beside each.
    For a text model, such as google/flan-t5-base, it is a manifest of input and text.
    """
    from whisper_spec.evaluation import job

    report = job.evaluate(data, **given)
    write_output(_as_text(report))
    return int(any(map(_has_failed, summary.by_model(report))))


def _as_text(report: summary.Report) -> str:
    blocks = [aligned(block, str.rjust) for block in in_blocks(table(report), _RUNS_SIDE_BY_SIDE)]
    headings, notes = [], []
    for model in summary.by_model(report):
        headings.append(summary.heading(model))
        notes += [
            summary.prefix(model, report) + line for line in summary.notes(model) + summary.commonest_misses(model)
        ]
    paragraphs = ["\n".join(headings), *blocks, "\n".join(notes)]
    return "\n\n".join(paragraphs).rstrip() + "\n"


def _has_failed(report: summary.Report) -> bool:
    """Only our own network in int8 promises the same bits, so only there is a difference a failure."""
    promises_exactness = report["settings"].get("backend") == "kernels"
    differs = any(run["identical"] not in (None, run["files"]) for run in report["runs"])
    return bool(report["failures"]) or (promises_exactness and differs)
