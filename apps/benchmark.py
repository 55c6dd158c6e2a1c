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

from apps.peers import convert
from apps.peers.contestants import LOADERS, Setup
from apps.peers.worker import Worker
from apps.peers.workloads import Clip, make_clips
from whisper_spec.backends.hardware import default_threads
from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.checkpoints.files import read_json
from whisper_spec.checkpoints.packed_store import cache_folder
from whisper_spec.evaluation.machine import processor, versions
from whisper_spec.evaluation.scoring import Scorer, error_rate

Results = dict[str, list[dict[str, Any]]]  # by contestant, one for each clip of each round

_PEERS = "whisper-spec,faster-whisper,transformers"


def _cold_start(name: str, setup: Setup, clip: Clip) -> dict[str, Any]:
    started, worker = perf_counter(), Worker(name, setup)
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
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            results[name].append(run(name, clip))
        print(f"{turn + 1}/{len(clips)}", *(f"{results[name][-1]['seconds']:.2f}" for name in names), file=sys.stderr)
    for worker in workers.values():
        worker.close()
    return results


def _table(results: Results, clips: list[Clip], scorer: Scorer, language: str) -> str:
    lines = [
        "| | Seconds | Time over the first row's (range by file) | Decoding, s | WER | Peak MiB |",
        "|---" * 6 + "|",
    ]
    first = [result["seconds"] for result in next(iter(results.values()))]
    for name, own in results.items():
        seconds = [result["seconds"] for result in own]
        ratios = [a / b for a, b in zip(seconds, first, strict=True)]
        wer = error_rate([scorer(clip.text, result["text"], language) for clip, result in zip(clips, own, strict=True)])
        decoding = f"{sum(result['decoding'] for result in own):.1f}" if "decoding" in own[0] else ""
        lines.append(
            f"| {name} | {sum(seconds):.1f} | {sum(seconds) / sum(first):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) "
            f"| {decoding} | {wer:.2%} | {max(result['memory'] for result in own) / 2**20:,.0f} |"
        )
    return "\n".join(lines)


@click.command()
@click.argument("workload", type=click.Choice(["short", "windows", "long", "cold"]))
@click.argument("manifest", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--peers", default=_PEERS, show_default=True, help=f"Any of {', '.join(LOADERS)}.")
@click.option("--model", default="small", show_default=True)
@click.option("--draft", default="tiny", show_default=True)
@click.option("--language", default="en", show_default=True, help="Only the manifest's files in this language.")
@click.option("--threads", type=int, default=default_threads)
@click.option("--limit", default=8, show_default=True, help="Files, a seeded sample.")
@click.option("--max-seconds", type=float, help="Only shorter files. For `short`, 10 unless given.")
@click.option("--rounds", default=1, show_default=True)
@click.option("--json", "json_path", type=Path, help="Also keep every result here.")
def benchmark(
    workload: str,
    manifest: Path,
    peers: str,
    model: str,
    draft: str,
    language: str,
    threads: int,
    limit: int,
    max_seconds: float | None,
    rounds: int,
    json_path: Path | None,
) -> None:
    """WORKLOAD: short clips; windows of 25 to 30 s, without timestamps or VAD; long recordings; or a cold
    start of the whole process on the clips nearest to 11 s. MANIFEST is JSON Lines with audio, text, language
    and duration, and for `windows` also segments, each with start, end and text."""
    names, whisper_cli = peers.split(","), shutil.which("whisper-cli")
    if unknown := set(names) - set(LOADERS):
        raise click.UsageError(f"No such peer: {', '.join(unknown)}.")
    if workload == "long" and "transformers-assisted" in names:
        raise click.UsageError("transformers' assisted generation crashes on long audio. Leave it out of --peers.")
    if "whisper.cpp" in names and not whisper_cli:
        raise click.UsageError(
            "whisper-cli is not on PATH. Install conda-forge's whisper.cpp, or leave it out of --peers."
        )
    model_name, draft_name = parse_model_name(model), parse_model_name(draft)
    checkpoint = Checkpoint(model_name)
    converted = cache_folder() / "peers" / checkpoint.weight_files[0].resolve().name[:16] / Path(model).name
    if any(name.startswith("faster-whisper") for name in names):
        convert.to_ctranslate2(checkpoint, converted)
    if "whisper.cpp" in names:
        convert.to_ggml(checkpoint, converted, Path(str(whisper_cli)))

    whole = workload != "windows"
    located = [name.hub_id or str(Path(name.label).resolve()) for name in (model_name, draft_name)]
    setup = Setup(located[0], located[1], threads, language, whole, whole, str(converted), str(whisper_cli))
    with tempfile.TemporaryDirectory() as folder:
        longest = max_seconds or (10 if workload == "short" else float("inf"))
        clips = make_clips(workload, manifest, limit, longest, language, Path(folder)) * rounds
        if not clips:
            raise click.UsageError(f"{manifest} has no file for this workload.")
        warm_up = Clip(Path(__file__).parents[1] / "samples" / "hello.wav", "", 0)
        results = _measure(names, setup, clips, warm_up, cold=workload == "cold")

    if json_path:
        json_path.write_text(json.dumps({"references": [clip.text for clip in clips], "results": results}))
    audio = f"{len(clips) // rounds} files x {rounds} rounds, {sum(clip.seconds for clip in clips):.0f} s of audio"
    print(f"{workload}: {model}, {audio}, {threads} threads of {processor()}, {versions()}\n")
    print(_table(results, clips, Scorer("auto", read_json(checkpoint.folder / "normalizer.json")), language))


if __name__ == "__main__":
    benchmark()
