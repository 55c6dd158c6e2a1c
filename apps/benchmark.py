"""whisper-spec beside its peers, on the same audio, model, threads and greedy search.

Run it from the checkout, with nothing else running: python -m apps.benchmark --help
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from time import perf_counter
from typing import Any

import click

from apps.peers.contestants import LOADERS, Setup
from apps.peers.preparation import Request, prepare
from apps.peers.worker import Worker
from apps.peers.workloads import Clip, Workload
from whisper_spec.evaluation.machine import processor, versions

Results = dict[str, list[dict[str, Any]]]  # by contestant, one for each clip of each round

_PEERS = "whisper-spec,faster-whisper,transformers"


def _cold_start(name: str, setup: Setup, clip: Clip) -> dict[str, Any]:
    started = perf_counter()
    worker = Worker(name, setup)
    result = worker.transcribe(clip.path)
    worker.close()
    return result | {"seconds": perf_counter() - started}


def _measure(names: list[str], setup: Setup, clips: list[Clip], warm_up: Clip, cold: bool) -> Results:
    workers = {} if cold else {name: Worker(name, setup) for name in names}

    def run(name: str, clip: Clip) -> dict[str, Any]:
        return _cold_start(name, setup, clip) if cold else workers[name].transcribe(clip.path)

    results: Results = {name: [] for name in names}
    for name in names:
        run(name, warm_up)
    for turn, clip in enumerate(clips):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(run(name, clip))
        times = [f"{results[name][-1]['seconds']:.2f}" for name in names]
        print(f"{turn + 1}/{len(clips)}", *times, file=sys.stderr)
    for worker in workers.values():
        worker.close()
    return results


def _table(results: Results, clips: list[Clip], setup: Setup, rounds: int) -> str:
    """Seconds are the median round's. With several rounds, the ratio is their median and the range theirs."""
    # Only once the timing is over: the scorer brings transformers and torch with it.
    import numpy as np

    from whisper_spec.evaluation.scoring import Score, Scorer, bootstrap_interval, error_rate

    def by_round(own: list[dict[str, Any]], key: str) -> np.ndarray:
        """Returns (rounds, files)."""
        return np.array([result[key] for result in own]).reshape(rounds, -1)

    def scores_of(own: list[dict[str, Any]]) -> list[Score]:
        """The first round's alone, since hearing a file again is no new evidence."""
        pairs = list(zip(clips, own, strict=True))[: len(clips) // rounds]
        return [scorer(clip.text, result["text"], setup.language) for clip, result in pairs]

    scorer = Scorer(by_digit=True)
    lines = [
        "| | Seconds | Time over the first row's (range) | Decoding, s | WER | Less the first row's, 95% interval "
        "| Inserted, dropped in runs | Peak MiB |",
        "|---" * 8 + "|",
    ]
    first_results = next(iter(results.values()))
    first = by_round(first_results, "seconds")
    first_scores = scores_of(first_results)
    for name, own in results.items():
        seconds = by_round(own, "seconds")
        round_ratios = seconds.sum(axis=1) / first.sum(axis=1)
        ratios = round_ratios if rounds > 1 else seconds / first
        scores = scores_of(own)
        more_errors = [score.errors - other.errors for score, other in zip(scores, first_scores, strict=True)]
        low, high = bootstrap_interval(more_errors, [score.length for score in scores])
        decoding = ""
        if "decoding" in own[0]:
            decoding = f"{np.median(by_round(own, 'decoding').sum(axis=1)):.1f}"
        inserted = sum(score.inserted_in_runs for score in scores)
        dropped = sum(score.dropped_in_runs for score in scores)
        peak_bytes = max(result["memory"] for result in own)
        lines.append(
            f"| {name} | {np.median(seconds.sum(axis=1)):.1f} "
            f"| {np.median(round_ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f}) "
            f"| {decoding} | {error_rate(scores):.2%} | {100 * low:+.2f} to {100 * high:+.2f} "
            f"| {inserted}, {dropped} | {peak_bytes / 2**20:,.0f} |"
        )
    return "\n".join(lines)


def _check_peers(names: list[str], workload: str) -> None:
    if unknown := {name.partition("@")[0] for name in names} - set(LOADERS):
        raise click.UsageError(f"No such peer: {', '.join(unknown)}.")
    if workload in ("long", "sparse") and "transformers-assisted" in names:
        raise click.UsageError("transformers' assisted generation crashes on long audio. Leave it out of --peers.")
    if "whisper.cpp" in names and not shutil.which("whisper-cli"):
        raise click.UsageError(
            "whisper-cli is not on PATH. Install conda-forge's whisper.cpp, or leave it out of --peers."
        )


@click.command()
@click.argument("workload", type=click.Choice(["short", "windows", "long", "sparse", "cold", "conversation", "digits"]))
@click.argument("manifest", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--peers", default=_PEERS, help=f"Any of {', '.join(LOADERS)}. NAME@FOLDER runs in another checkout.")
@click.option("--model", default="small", show_default=True)
@click.option("--draft", default="tiny", show_default=True)
@click.option("--language", default="en", show_default=True, help="Only the manifest's files in this language.")
@click.option("--threads", type=int, help="For every tool. Our own default unless given.")
@click.option("--limit", default=8, show_default=True, help="A seeded sample of files, or made-up recordings.")
@click.option("--min-seconds", default=0.0, help="Only files at least this long.")
@click.option("--max-seconds", type=float, help="Only shorter files. Unless given, 10 for `short` and 4 for `sparse`.")
@click.option("--openings", type=Path, metavar="MANIFEST", help="For `conversation`: the read sentences.")
@click.option("--rounds", default=1, show_default=True)
@click.option("--optimum-cli", default="optimum-cli", help="The program that exports a model for `openvino`, once.")
@click.option("--json", "json_path", type=Path, help="Also keep every result here.")
def benchmark(
    workload: str,
    manifest: Path,
    peers: str,
    model: str,
    draft: str,
    language: str,
    threads: int | None,
    limit: int,
    min_seconds: float,
    max_seconds: float | None,
    openings: Path | None,
    rounds: int,
    optimum_cli: str,
    json_path: Path | None,
) -> None:
    """WORKLOAD: short clips; windows of 25 to 30 s, without timestamps or VAD; long recordings; sparse ones, two
    minutes of short utterances with 4 s of silence after each; a cold start of the whole process on the clips
    nearest to 11 s; conversation, each recording as it is and after a read sentence of 4 and of 11 s; or digits, ten
    of one speaker's with 0.9 s after each. MANIFEST is JSON Lines with audio, text, language and duration; for
    `windows` also segments, each with start, end and text; and for `digits` also speaker."""
    names = peers.split(",")
    _check_peers(names, workload)
    if workload == "conversation" and not openings:
        raise click.UsageError("conversation needs --openings, a manifest of read sentences.")
    selection = Workload(workload, manifest, language, limit, min_seconds, max_seconds, openings)
    request = Request(names, selection, model, draft, threads, optimum_cli)
    with tempfile.TemporaryDirectory() as folder:
        prepared = prepare(request, Path(folder))
        setup = prepared.setup
        clips = prepared.clips * rounds
        results = _measure(names, setup, clips, prepared.warm_up, cold=workload == "cold")

    if json_path:
        references = [clip.text for clip in clips]
        json_path.write_text(json.dumps({"references": references, "results": results}))
    audio_seconds = sum(clip.seconds for clip in clips)
    audio = f"{len(prepared.clips)} files x {rounds} rounds, {audio_seconds:.0f} s of audio"
    print(f"{workload}: {model}, {audio}, {setup.threads} threads of {processor()}, {versions()}\n")
    print(_table(results, clips, setup, rounds))


if __name__ == "__main__":
    benchmark()
