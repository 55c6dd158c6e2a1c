"""WER with the padding's table or sample, or with pruning, against WER without, on clean, noisy and faint speech.

Run it from the checkout: python -m apps.approximation_accuracy --help
"""

import json
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from time import process_time
from typing import Any, NamedTuple

import click
import numpy as np

import whisper_spec
from whisper_spec.audio.channels import read_mono
from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.source import open_audio
from whisper_spec.evaluation.scoring import Scorer, bootstrap_interval

_NOISE_DECIBELS = -10
_FAINT_DECIBELS = -26  # a peak of about 0.03: any fainter, and the pipeline would amplify it
_SILENCE_SECONDS = 2  # after each recording, in which no text may appear
_LATE_SECONDS = 0.2
_SHORT_SECONDS = 6


class Recording(NamedTuple):
    name: str
    groups: list[str]  # that it counts in
    row: dict[str, Any]  # of its manifest
    samples: Samples


class Result(NamedTuple):
    text: str
    n_late_segments: int  # that start after the speech has ended
    seconds: float  # of processor time


def _degraded(speech: Samples, condition: str) -> Samples:
    samples = np.pad(speech, (0, _SILENCE_SECONDS * SAMPLE_RATE))
    if condition == "noisy":
        noise_level = speech.std() * 10 ** (_NOISE_DECIBELS / 20)
        return samples + np.random.default_rng(0).normal(0, noise_level, len(samples)).astype(np.float32)
    if condition == "faint":
        return samples * (0.7 / np.abs(samples).max()) * 10 ** (_FAINT_DECIBELS / 20)
    return samples


def _recordings(manifest: Path, limit: int | None, max_seconds: float, degraded_every: int) -> Iterator[Recording]:
    rows = [row for row in map(json.loads, manifest.read_bytes().splitlines()) if "text" in row]
    rows = [row for row in rows if row["duration"] <= max_seconds]
    n_rows = min(limit or len(rows), len(rows))
    for index in range(n_rows):
        row = rows[index * len(rows) // n_rows]
        with open_audio(manifest.parent / row["audio"]) as reader:
            speech = read_mono(reader.blocks())
        name = f"{manifest.parent.name}/{row['audio']}"
        groups = [manifest.parent.name, row["language"]]
        if 1 < row["duration"] < _SHORT_SECONDS:
            groups.append(f"sentences under {_SHORT_SECONDS} s")
        yield Recording(name, groups, row, _degraded(speech, "clean"))
        for condition, turn in (("noisy", 0), ("faint", 1)):
            if degraded_every and (index - turn) % degraded_every == 0 and 1 < row["duration"] <= 30:
                yield Recording(f"{name} {condition}", [condition], row, _degraded(speech, condition))


def _results(
    model: str, variant: str, threads: int | None, recordings: list[Recording], keep: Path | None
) -> list[Result]:
    kept = keep / f"{Path(model).name}.{variant}.json" if keep else None
    known = json.loads(kept.read_bytes()) if kept and kept.is_file() else {}
    if any(recording.name not in known for recording in recordings):
        padding = variant.removesuffix("+prune")
        prune = "off" if padding == variant else "on"
        transcriber = whisper_spec.Transcriber(model, None, device="cpu", threads=threads, padding=padding, prune=prune)
        transcriber.transcribe(recordings[0].samples[: 2 * SAMPLE_RATE])  # it measures the padding
    for name, _, row, samples in recordings:
        if name in known:
            continue
        language = row["language"] if row["duration"] <= 1 else None  # one word does not tell its language
        started = process_time()
        transcript = transcriber.transcribe(samples, language=language)
        speech_end = len(samples) / SAMPLE_RATE - _SILENCE_SECONDS
        n_late = sum(segment.start > speech_end - _LATE_SECONDS for segment in transcript.segments)
        known[name] = (transcript.text, n_late, process_time() - started)
        if kept:
            kept.write_text(json.dumps(known))
    return [Result(*known[recording.name]) for recording in recordings]


def _n_marks(text: str) -> int:
    return sum(character.isupper() or unicodedata.category(character).startswith("P") for character in text)


def _table_row(name: str, triples: list[tuple[Recording, Result, Result]], scorer: Scorer) -> str:
    recordings, reference, other = zip(*triples, strict=True)
    errors, marks, late, seconds = [], [], [], []
    for results in (reference, other):
        pairs = zip(recordings, results, strict=True)
        scores = [scorer(each.row["text"], result.text, each.row["language"]) for each, result in pairs]
        errors.append(np.array([score.errors for score in scores]))
        marks.append(sum(_n_marks(result.text) for result in results))
        late.append(sum(result.n_late_segments for result in results))
        seconds.append(sum(result.seconds for result in results))

    lengths = [score.length for score in scores]
    reference_wer, other_wer = (100 * own.sum() / sum(lengths) for own in errors)
    low, high = (100 * bound for bound in bootstrap_interval((errors[1] - errors[0]).tolist(), lengths))
    n_same = sum(a.text == b.text for a, b in zip(reference, other, strict=True))
    difference = f"{other_wer - reference_wer:+.2f} ({low:+.2f} to {high:+.2f})"
    cells = [name, len(triples), f"{reference_wer:.2f}", difference, n_same]
    cells += ["{}, {}".format(*marks), "{}, {}".format(*late), "{:.0f}, {:.0f}".format(*seconds)]
    return f"| {' | '.join(map(str, cells))} |"


@click.command()
@click.argument("manifests", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--model", default="small", show_default=True)
@click.option(
    "--variants",
    default="full,table,table+prune",
    show_default=True,
    help="Paddings, each with +prune or without. The first is compared with each of the others.",
)
@click.option("--threads", type=int)
@click.option("--limit", type=int, help="Files of each set, evenly spread. By default, all.")
@click.option("--max-seconds", default=np.inf, help="Only shorter files.")
@click.option("--degraded-every", default=4, show_default=True, help="Of so many short clips, one is noisy, one faint.")
@click.option("--keep", type=Path, metavar="FOLDER", help="Keep the transcripts here, and reuse those that are there.")
def approximation_accuracy(
    manifests: tuple[Path, ...],
    model: str,
    variants: str,
    threads: int | None,
    limit: int | None,
    max_seconds: float,
    degraded_every: int,
    keep: Path | None,
) -> None:
    """MANIFESTS are JSON Lines with audio, text, language and duration. The language is detected, as by default."""
    warnings.simplefilter("ignore", whisper_spec.WhisperSpecWarning)
    scorer = Scorer(by_digit=True)
    recordings = [each for path in manifests for each in _recordings(path, limit, max_seconds, degraded_every)]
    runs = {variant: _results(model, variant, threads, recordings, keep) for variant in variants.split(",")}

    reference, *others = runs
    for other in others:
        groups = defaultdict(list)
        for triple in zip(recordings, runs[reference], runs[other], strict=True):
            for name in (*triple[0].groups, "pooled"):
                groups[name].append(triple)
        print(f"\n| {model}: {reference}, {other} | Files | First WER | Difference (95% interval) | Same text ", end="")
        print("| Punctuation and capitals | Segments after the speech | Seconds |\n" + "|---" * 8 + "|")
        for name in sorted(groups, key=lambda name: name == "pooled"):
            print(_table_row(name, groups[name], scorer))


if __name__ == "__main__":
    approximation_accuracy()
