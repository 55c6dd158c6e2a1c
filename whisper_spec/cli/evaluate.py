"""`whisper-spec eval`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.cli.flags import Command, flags_of
from whisper_spec.cli.output import aligned, write_output
from whisper_spec.errors import AudioError, FileError
from whisper_spec.evaluation import summary
from whisper_spec.evaluation.dataset import Item, load_items
from whisper_spec.options import DecodeOptions, ModelOptions, split_options
from whisper_spec.system.atomic import check_writable, write_text


@click.command("eval", cls=Command)
@click.argument("data", type=Path)
@click.option("--draft", "drafts", multiple=True, default=["auto"], metavar="NAME", help="May be repeated.")
@click.option("--limit", type=click.IntRange(1), help="Take this many files, at random by --seed.")
@click.option(
    "--normalizer",
    type=click.Choice(["auto", "english", "basic", "none"]),
    default="auto",
    help="auto goes by language.",
)
@click.option("--baseline", type=click.Choice(["transformers"]), help="Also run its greedy decoding.")
@click.option("--json", "json_path", type=click.Path(dir_okay=False, path_type=Path), help="Write the report here.")
@click.option(
    "--html", "html_path", type=click.Path(dir_okay=False, path_type=Path), help="Write it as one page, with plots."
)
@click.option(
    "--speculate",
    type=click.Choice(["always", "auto"]),
    default="always",
    show_default=True,
    help="For the timed runs. Exactness is checked with always.",
)
@flags_of(ModelOptions, DecodeOptions, without={"draft", "speculate"})
def evaluate(
    data: Path,
    drafts: tuple[str, ...],
    limit: int | None,
    normalizer: str,
    baseline: str | None,
    json_path: Path | None,
    html_path: Path | None,
    **given: Any,
) -> int:
    """Is it the same text, how accurate is it, and how much faster?

    DATA is a manifest (JSON Lines, CSV or TSV), a LibriSpeech folder, or audio files with a .txt beside each.
    """
    model_options, options = split_options(given)
    for name in {name for name in drafts if name.lower() not in ("auto", "none")}:
        parse_model_name(name)
    items = load_items(data, limit, options.seed)
    for path in filter(None, (json_path, html_path)):
        if path.resolve() == data.resolve():
            raise FileError(f"{path} is the manifest and would be overwritten. Give the report another name.")
        check_writable(path.parent)
    failures = {item: problem for item in items if (problem := _problem(item, options.audio_track))}
    if len(failures) == len(items):
        first = summary.failure_line({"row": items[0].row, "error": failures[items[0]]})
        raise AudioError(f"None of the {len(items)} recordings in {data} can be read. The first is {first}")

    from rich.console import Console
    from rich.progress import Progress

    from whisper_spec.evaluation.measure import Evaluation
    from whisper_spec.evaluation.page import render_page
    from whisper_spec.evaluation.report import make_report

    evaluation = Evaluation(model_options, options, drafts, baseline is not None)
    evaluation.failures |= failures
    with Progress(
        console=Console(stderr=True), transient=True, refresh_per_second=1, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("Evaluating", total=len(items) - len(failures))
        evaluation.measure([item for item in items if item not in failures], lambda: bar.advance(task))
    report = make_report(evaluation, items, normalizer, {"data": str(data), "limit": limit})

    write_output(_as_text(report))
    if json_path:
        write_text(json_path, json.dumps(report, ensure_ascii=False, indent=1) + "\n")
    if html_path:
        write_text(html_path, render_page(report))
    inexact = any(run["identical"] < run["files"] for run in report["runs"])
    return int(bool(report["failures"]) or (inexact and report["settings"]["precision"] == "int8"))


def _problem(item: Item, track: int | None) -> str | None:
    from whisper_spec.audio.source import check_audio

    if item.problem:
        return f"{item.name}: {item.problem}." if item.name else f"{item.problem}."
    try:
        check_audio(item.audio, track=track)
    except AudioError as error:
        return str(error)
    return None


def _as_text(report: summary.Report) -> str:
    parts = [summary.heading(report), "", aligned(summary.table(report), str.rjust), "", *summary.notes(report)]
    return "\n".join(parts).rstrip() + "\n"
