"""`whisper-spec eval`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.cli.flags import Command, flags_of
from whisper_spec.cli.output import aligned, write_output
from whisper_spec.errors import AudioError, FileError
from whisper_spec.evaluation import summary
from whisper_spec.evaluation.dataset import Item, load_items
from whisper_spec.evaluation.sweep import parse_draft_lengths
from whisper_spec.evaluation.table import in_blocks, table
from whisper_spec.options import DecodeOptions, ModelOptions, split_options
from whisper_spec.system.atomic import check_writable, write_text

_RUNS_SIDE_BY_SIDE = 5  # a sweep has too many for a terminal's width


@click.command("eval", cls=Command)
@click.argument("data", type=Path)
@click.option("--draft", "drafts", multiple=True, default=["auto"], metavar="NAME", help="May be repeated.")
@click.option(
    "--draft-length",
    "draft_lengths",
    multiple=True,
    metavar="LENGTHS",
    help="Tokens to propose in each round: 4, or a sweep such as 1-4,8,auto. May be repeated.",
)
@click.option(
    "--repeats", type=click.IntRange(1), default=1, help="Time each file this often, for an interval on the speed-up."
)
@click.option("--limit", type=click.IntRange(1), help="Take this many files, at random by --seed.")
@click.option(
    "--normalizer",
    type=click.Choice(["auto", "english", "basic", "none"]),
    default="auto",
    help="auto goes by language.",
)
@click.option("--baseline", type=click.Choice(["transformers"]), help="Also run its greedy decoding.")
@click.option("--compare-padding", is_flag=True, help="Also run plain decoding with the other --padding.")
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
@flags_of(ModelOptions, DecodeOptions, without={"draft", "draft_length", "speculate"})
def evaluate(
    data: Path,
    drafts: tuple[str, ...],
    draft_lengths: tuple[str, ...],
    repeats: int,
    limit: int | None,
    normalizer: str,
    baseline: str | None,
    compare_padding: bool,
    json_path: Path | None,
    html_path: Path | None,
    **given: Any,
) -> int:
    """Is it the same text, how accurate is it, and how much faster?

    DATA is a manifest (JSON Lines, CSV or TSV), a LibriSpeech folder, or audio files with a .txt beside each.
    """
    model_options, options = split_options(given)
    lengths = parse_draft_lengths(draft_lengths)
    if len(lengths) == 1:
        options = replace(options, draft_length=lengths[0])
    for name in drafts:
        if name.lower() not in ("auto", "none"):
            parse_model_name(name)
    items = load_items(data, limit, options.seed)
    _check_report_paths(data, json_path, html_path)
    failures = _unreadable(data, items, options.audio_track)
    readable = [item for item in items if item not in failures]

    # These import torch, which takes seconds, so whatever can be refused without them comes first.
    from whisper_spec.evaluation.contestants import load_contestants
    from whisper_spec.evaluation.measure import Evaluation
    from whisper_spec.evaluation.page import render_page
    from whisper_spec.evaluation.progress import showing_progress
    from whisper_spec.evaluation.report import make_report

    contestants = load_contestants(model_options, options, drafts, lengths, baseline is not None, compare_padding)
    evaluation = Evaluation(contestants, options, repeats)
    evaluation.failures |= failures
    with showing_progress(len(readable)) as advance:
        evaluation.measure(readable, advance)
    settings = {"data": str(data), "limit": limit, "draft_lengths": lengths}
    report = make_report(evaluation, items, normalizer, settings)

    write_output(_as_text(report))
    if json_path:
        write_text(json_path, json.dumps(report, ensure_ascii=False, indent=1) + "\n")
    if html_path:
        write_text(html_path, render_page(report))
    return _exit_status(report)


def _check_report_paths(data: Path, *paths: Path | None) -> None:
    for path in filter(None, paths):
        if path.resolve() == data.resolve():
            raise FileError(f"{path} is the manifest and would be overwritten. Give the report another name.")
        check_writable(path.parent)


def _unreadable(data: Path, items: Sequence[Item], track: int | None) -> dict[Item, str]:
    """Each with its cause. Raises if that is all of them."""
    failures = {}
    for item in items:
        if problem := _problem(item, track):
            failures[item] = problem
    if len(failures) == len(items):
        first = summary.failure_line({"row": items[0].row, "error": failures[items[0]]})
        raise AudioError(f"None of the {len(items)} recordings in {data} can be read. The first is {first}")
    return failures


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
    blocks = [aligned(block, str.rjust) for block in in_blocks(table(report), _RUNS_SIDE_BY_SIDE)]
    notes = "\n".join(summary.notes(report))
    paragraphs = [summary.heading(report), *blocks, notes]
    return "\n\n".join(paragraphs).rstrip() + "\n"


def _exit_status(report: summary.Report) -> int:
    """Only int8 promises the same bits, so only there is a difference a failure."""
    promises_exactness = report["settings"]["precision"] == "int8"
    differs = any(run["identical"] not in (None, run["files"]) for run in report["runs"])
    return int(bool(report["failures"]) or (promises_exactness and differs))
