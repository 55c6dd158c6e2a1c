"""WER with the padding's table against WER with full padding, on clean, noisy and faint speech.

Run it from the checkout: python -m apps.padding_accuracy --help
"""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

import whisper_spec
from whisper_spec.audio.channels import read_mono
from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.source import open_audio
from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.checkpoints.files import read_json
from whisper_spec.evaluation.scoring import Scorer

_NOISE_DECIBELS = -10
_FAINT_DECIBELS = -26  # a peak of about 0.03: any fainter, and the pipeline would amplify it
_SILENCE_SECONDS = 2  # after each recording, in which no text may appear
_LATE_SECONDS = 0.2
_RESAMPLES = 2000


@dataclass(frozen=True)
class Pair:
    """One recording with both paddings. Each array is for full, and then for the table."""

    length: int  # of the reference
    errors: np.ndarray
    late_segments: np.ndarray  # that start after the speech has ended


def _degraded(speech: Samples, condition: str) -> Samples:
    samples = np.pad(speech, (0, _SILENCE_SECONDS * SAMPLE_RATE))
    if condition == "noisy":
        noise_level = speech.std() * 10 ** (_NOISE_DECIBELS / 20)
        return samples + np.random.default_rng(0).normal(0, noise_level, len(samples)).astype(np.float32)
    if condition == "faint":
        return samples * (0.7 / np.abs(samples).max()) * 10 ** (_FAINT_DECIBELS / 20)
    return samples


def _recordings(manifests: tuple[Path, ...], degraded_every: int) -> Iterator[tuple[list[str], dict, Samples]]:
    """Each with the groups that it counts in. Of every so many, one is also heard in noise and another faintly."""
    for manifest in manifests:
        for index, line in enumerate(manifest.read_bytes().splitlines()):
            row = json.loads(line)
            with open_audio(manifest.parent / row["audio"]) as reader:
                speech = read_mono(reader.blocks())
            yield [manifest.parent.name, f"language {row['language']}"], row, _degraded(speech, "clean")
            for condition, turn in (("noisy", 0), ("faint", 1)):
                if (index - turn) % degraded_every == 0 and len(speech) <= 30 * SAMPLE_RATE:
                    yield [condition], row, _degraded(speech, condition)


def _table_row(name: str, pairs: list[Pair]) -> str:
    lengths = np.array([pair.length for pair in pairs])
    errors = np.stack([pair.errors for pair in pairs])
    full, table = 100 * errors.sum(axis=0) / lengths.sum()
    resamples = np.random.default_rng(0).integers(len(pairs), size=(_RESAMPLES, len(pairs)))
    differences = 100 * (errors[:, 1] - errors[:, 0])[resamples].sum(axis=1) / lengths[resamples].sum(axis=1)
    low, high = np.percentile(differences, [2.5, 97.5])
    late_full, late_table = np.stack([pair.late_segments for pair in pairs]).sum(axis=0)
    difference = f"{table - full:+.2f} ({low:+.2f} to {high:+.2f})"
    return f"| {name} | {len(pairs)} | {full:.2f} | {table:.2f} | {difference} | {late_full}, {late_table} |"


@click.command()
@click.argument("manifests", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--model", default="small", show_default=True)
@click.option("--threads", type=int)
@click.option("--degraded-every", default=4, show_default=True, help="Of so many short clips, one is noisy, one faint.")
def padding_accuracy(manifests: tuple[Path, ...], model: str, threads: int | None, degraded_every: int) -> None:
    """MANIFESTS are JSON Lines with audio, text and language. The language is detected, as by default."""
    warnings.simplefilter("ignore", whisper_spec.WhisperSpecWarning)
    scorer = Scorer("auto", read_json(Checkpoint(parse_model_name(model)).folder / "normalizer.json"))
    transcriber = whisper_spec.Transcriber(model, None, device="cpu", threads=threads)
    recordings = list(_recordings(manifests, degraded_every))
    audios = [samples for _, _, samples in recordings]
    runs = [list(transcriber.transcribe_many(audios, padding=padding)) for padding in ("full", "table")]

    groups: dict[str, list[Pair]] = defaultdict(list)
    for (names, row, samples), *results in zip(recordings, *runs, strict=True):
        speech_end = len(samples) / SAMPLE_RATE - _SILENCE_SECONDS
        errors, late_segments = [], []
        for transcript in results:
            if isinstance(transcript, Exception):
                raise transcript
            score = scorer(row["text"], transcript.text, row["language"])
            errors.append(score.errors)
            late_segments.append(sum(segment.start > speech_end - _LATE_SECONDS for segment in transcript.segments))
        for name in (*names, "pooled"):
            groups[name].append(Pair(score.length, np.array(errors), np.array(late_segments)))

    print(f"| {model} | Recordings | Full | Table | Difference (95% interval) | Segments after the speech |")
    print("|---" * 6 + "|")
    for name in sorted(groups, key=lambda name: name == "pooled"):
        print(_table_row(name, groups[name]))


if __name__ == "__main__":
    padding_accuracy()
