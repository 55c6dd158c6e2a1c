"""Speaker labels: their accuracy, time and memory beside senko's, and which words the HTML page should mark.

Run it from the checkout, with nothing else running: python -m apps.speaker_benchmark --help
DATA is the folder of test sets.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import click
import jiwer
import numpy as np
import soundfile

from apps.conversations import conversation, read_samples
from whisper_spec import Transcriber, Transcript
from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.evaluation.speaker_scoring import pooled, score_transcript
from whisper_spec.transcript.rttm import TurnsFile
from whisper_spec.transcript.segments import Turn
from whisper_spec.transcript.speakers import with_speakers

Case = tuple[Samples, list[Turn]]

_data = click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
_speaker_model = click.option("--speaker-model", help="By default, the hub's.")


@click.group()
def benchmark() -> None:
    pass


@benchmark.command()
@_data
@_speaker_model
def accuracy(data: Path, speaker_model: str | None) -> None:
    """Both diarisers' turns label the same words."""
    transcriber = Transcriber(language="en", diarize=True, speaker_model=speaker_model)
    senko = _senko()
    for name, cases in (("readers", _readers(data)), ("meetings", _meetings(data)), ("one voice", _one_voice(data))):
        scores: dict[str, list[Any]] = {"ours": [], "senko": []}
        for samples, reference in cases:
            transcript = transcriber.transcribe(samples)
            scores["ours"].append(score_transcript(reference, transcript))
            scores["senko"].append(score_transcript(reference, _relabelled(transcript, senko, samples)))
        for diariser, own in scores.items():
            print(name, diariser, json.dumps(pooled(own)), flush=True)


@benchmark.command()
@_data
@_speaker_model
@click.option("--rounds", default=3, show_default=True)
def speed(data: Path, speaker_model: str | None, rounds: int) -> None:
    """What --diarize adds to a run with word times, and what senko takes, on a conversation of four readers."""
    samples, _ = conversation(data / "librispeech-clean/manifest.jsonl", n_voices=4, seed=0, n_rounds=5)
    transcriber = Transcriber(language="en", word_timestamps=True, speaker_model=speaker_model)
    senko = _senko()
    runs: dict[str, Any] = {
        "word times": transcriber.transcribe,
        "with speakers": lambda sound: transcriber.transcribe(sound, diarize=True),
        "senko": senko.diarize_samples,
    }
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for run in runs.values():
        run(samples[: 20 * SAMPLE_RATE])
    for _ in range(rounds):
        for name, run in runs.items():
            started = perf_counter()
            run(samples)
            seconds[name].append(round(perf_counter() - started, 2))
    plain, labelled, peer = map(median, seconds.values())
    print(f"{len(samples) / SAMPLE_RATE:.0f} s of audio: {seconds}. We add {(labelled - plain) / peer:.2f} of senko's.")


@benchmark.command()
@_data
@_speaker_model
def memory(data: Path, speaker_model: str | None) -> None:
    """The peak of a whole command with tiny, on 18 minutes of the chapters and on the same ten times over."""
    chapters = [read_samples(path) for path in sorted((data / "librispeech-chapters").glob("*.flac"))]
    samples = np.concatenate(chapters)[: 18 * 60 * SAMPLE_RATE]
    flags = [
        "--model",
        "tiny",
        "--threads",
        "1",
        "--diarize",
        *(["--speaker-model", speaker_model] if speaker_model else []),
    ]
    with tempfile.TemporaryDirectory() as folder:
        path, output = Path(folder, "long.wav"), Path(folder, "long.json")
        for n_copies in (1, 10):
            with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as file:
                for _ in range(n_copies):
                    file.write(samples)
            # A process of its own starts it, because a child's peak begins at its parent's size.
            command = [sys.executable, "-m", "whisper_spec", "transcribe", path, "--output-file", output, *flags]
            peak_kib = int(subprocess.check_output([sys.executable, "-c", _PRINT_PEAK, *map(str, command)]))
            n_speakers = len({segment.speaker for segment in Transcript.load(output).segments})
            print(f"{18 * n_copies} minutes: {peak_kib / 1024:.0f} MiB, {n_speakers} speakers", flush=True)


@benchmark.command()
@click.argument("manifests", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
def doubt(manifests: tuple[Path, ...]) -> None:
    """For each threshold of probability: the words that it marks, and the wrong words among them."""
    transcriber = Transcriber(word_timestamps=True)
    verdicts = []
    for manifest in manifests:
        for row in map(json.loads, manifest.read_text(encoding="utf-8").splitlines()):
            transcript = transcriber.transcribe(manifest.parent / row["audio"], language=row["language"])
            verdicts += _probabilities_and_errors(row["text"], transcript)
    probabilities, is_wrong = map(np.array, zip(*verdicts, strict=True))
    print(f"{len(is_wrong)} words, {is_wrong.sum()} wrong")
    for threshold in (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9):
        marked = probabilities < threshold
        precision, recall = is_wrong[marked].mean(), marked[is_wrong].mean()
        score = 2 * precision * recall / (precision + recall)
        print(f"{threshold}: marks {marked.mean():.1%}, wrong {precision:.0%}, catches {recall:.0%}, F1 {score:.2f}")


_PRINT_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def _probabilities_and_errors(reference: str, transcript: Transcript) -> list[tuple[float, bool]]:
    """Numbers in digits are left out, since the references spell them."""
    words = [word for segment in transcript.segments for word in segment.words if _letters(word.word)]
    expected = filter(None, map(_letters, reference.split()))
    (chunks,) = jiwer.process_words(" ".join(expected), " ".join(_letters(word.word) for word in words)).alignments
    return [
        (word.probability, chunk.type != "equal")
        for chunk in chunks
        for word in words[chunk.hyp_start_idx : chunk.hyp_end_idx]
        if _letters(word.word).isalpha()
    ]


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word.casefold()))


def _senko() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import senko

    return senko.Diarizer(device="cpu", warmup=False)


def _relabelled(transcript: Transcript, senko: Any, samples: Samples) -> Transcript:
    """By its raw segments: the merged ones lose short turns."""
    found = senko.diarize_samples(samples) or {"raw_segments": []}
    turns = [Turn(segment["start"], segment["end"], segment["speaker"]) for segment in found["raw_segments"]]
    turns = turns or [Turn(0.0, 0.001, "nobody")]
    return transcript.with_segments(with_speakers(transcript.segments, turns), turns)


def _readers(data: Path) -> Iterator[Case]:
    for seed in range(20):
        yield conversation(data / "librispeech-clean/manifest.jsonl", 2 + seed % 5, seed)


def _meetings(data: Path) -> Iterator[Case]:
    for path in sorted((data / "meetings").glob("*.flac")):
        yield read_samples(path), TurnsFile(path.with_suffix(".rttm")).turns_for(path.name)


def _one_voice(data: Path) -> Iterator[Case]:
    """The longest chapter, and its start again up to ten minutes."""
    longest = max((data / "librispeech-chapters").glob("*.flac"), key=lambda path: path.stat().st_size)
    yield np.resize(read_samples(longest), 600 * SAMPLE_RATE), [Turn(0.0, 600.0, "reader")]


if __name__ == "__main__":
    benchmark()
