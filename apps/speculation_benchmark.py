"""What speculate="auto" costs or saves against plain decoding, and what a known text saves.

Run it from the checkout, with nothing else running: python -m apps.speculation_benchmark --help
"""

import math
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from whisper_spec.audio.source import open_audio
from whisper_spec.cli.flags import Command, flags_of
from whisper_spec.evaluation.dataset import load_items
from whisper_spec.options import DecodeOptions, ModelOptions, split_options
from whisper_spec.pipeline.engine import Engine
from whisper_spec.transcript.stats import Stats
from whisper_spec.transcript.transcript import Transcript

_TEXT_MODES = ("json", "txt")


def _transcribe(engine: Engine, paths: list[Path], options: DecodeOptions) -> list[Transcript]:
    return [update.recording.transcript() for update in engine.run(paths, options) if update.done]


def _total(runs: list[Stats], *names: str) -> float:
    return sum(getattr(stats, name) for stats in runs for name in names)


def _row(mode: str, runs: list[Stats], plain: list[Stats]) -> str:
    """The encoder does the same work in every mode and is the noisiest part, so one column holds it at plain's."""
    own = ("draft_encoder_seconds", "draft_seconds", "verify_seconds")
    seconds, plain_seconds = _total(runs, "seconds"), _total(plain, "seconds")
    steady = 1 + (_total(runs, *own) - _total(plain, *own)) / plain_seconds
    decoding = _total(plain, *own[1:]) / _total(runs, *own[1:])
    drafted = f"{sum(stats.drafted > 0 for stats in runs)} of {len(runs)}"
    per_pass = _total(runs, "tokens") / _total(runs, "target_passes")
    times = f"{seconds:.1f} | {seconds / plain_seconds:.3f} | {steady:.3f}"
    return f"| {mode} | {times} | {decoding:.2f} | {per_pass:.1f} | {drafted} |"


@click.command(cls=Command)
@click.argument("data", type=Path)
@click.option("--modes", default="auto", show_default=True, help="Any of auto, always, json and txt, with commas.")
@click.option("--limit", type=int, help="Files, evenly spaced.")
@click.option("--only", help="Only files in this language.")
@click.option("--min-seconds", default=0.0, help="Only files at least this long.")
@click.option("--max-seconds", default=math.inf, help="Only shorter files.")
@click.option("--together", default=1, show_default=True, help="Files in one call, which share batches.")
@flags_of(ModelOptions, DecodeOptions, without={"speculate", "draft_text"})
def benchmark(
    data: Path,
    modes: str,
    limit: int | None,
    only: str | None,
    min_seconds: float,
    max_seconds: float,
    together: int,
    **given: Any,
) -> None:
    """DATA is as for `whisper-spec eval`. The modes `json` and `txt` draft from plain decoding's transcript, saved in
    that format, with no model."""

    def has_length(path: Path) -> bool:
        with open_audio(path) as reader:
            return min_seconds <= (reader.declared_seconds or 0) < max_seconds

    model_options, options = split_options(given)
    items = load_items(data)
    paths = [item.audio for item in items if only in (None, item.language) and item.audio and has_length(item.audio)]
    paths = paths[:: max(len(paths) // (limit or len(paths)), 1)][:limit]
    if together > 1 and set(modes.split(",")) & set(_TEXT_MODES):
        raise click.UsageError("A transcript drafts for one file. Leave out --together.")
    plain = Engine.load(replace(model_options, draft=None), options)
    drafted = plain.models.with_draft(str(model_options.draft))
    drafted.draft_for("en", options.task)
    engines = {"plain": plain} | {
        mode: Engine(plain.models if mode in _TEXT_MODES else drafted) for mode in modes.split(",")
    }
    # The draft's first use makes its padding table. This engine is thrown away, with what it learns of costs.
    _transcribe(Engine(drafted), paths[:1], replace(options, speculate="always", clip_timestamps="0,2"))
    for engine in engines.values():  # pages the buffers in, and teaches the cost model nothing about the draft
        _transcribe(engine, paths[:together], replace(options, speculate="never", clip_timestamps="0,2"))

    results: dict[str, list[Stats]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for turn, first in enumerate(range(0, len(paths), together)):
            texts = set()
            for mode in sorted(list(engines)[:: -1 if turn % 2 else 1], key=_TEXT_MODES.__contains__):
                changes: dict[str, Any] = {"speculate": mode.replace("plain", "never")}
                if mode in _TEXT_MODES:
                    changes = {"draft_text": Path(folder, f"earlier.{mode}")}
                transcripts = _transcribe(engines[mode], paths[first : first + together], options.changed(changes))
                results[mode] += [transcript.stats for transcript in transcripts]
                texts.add(" ".join(transcript.text for transcript in transcripts))
                for suffix in _TEXT_MODES:
                    transcripts[0].save(Path(folder, f"earlier.{suffix}"))
            if len(texts) > 1:
                click.echo(f"The modes' texts differ on {paths[first]}.", err=True)

    print(
        "| | Seconds | Time over plain | With plain's encoder time | Decoding speed | Tokens a pass | Files drafted |"
    )
    print("|---" * 7 + "|")
    for mode in engines:
        print(_row(mode, results[mode], results["plain"]))


if __name__ == "__main__":
    benchmark()
