"""Speaker labels: their accuracy, time and memory beside senko's; known voices; and which text is doubtful.

Run it from the checkout, with nothing else running: python -m apps.speaker_benchmark --help
DATA is the folder of test sets.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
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
from whisper_spec.evaluation.scoring import Scorer
from whisper_spec.evaluation.speaker_scoring import pooled, score_transcript
from whisper_spec.transcript import tables
from whisper_spec.transcript.rttm import TurnsFile
from whisper_spec.transcript.segments import Segment, Turn
from whisper_spec.transcript.speakers import with_speakers

Case = tuple[Samples, list[Turn]]

_RECORDINGS = {
    "calls that set thresholds": "calls/call-[15].flac",
    "other calls": "calls/call-[2346].flac",
    "meetings that set thresholds": "meetings/meeting-[0-5].flac",
    "other meetings": "meetings/meeting-[6-9].flac",
    "the long meeting": "meetings/meeting-long.flac",
}

_data = click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
_speaker_model = click.option("--speaker-model", help="By default, the hub's.")


@click.group()
def benchmark() -> None:
    pass


@benchmark.command()
@_data
@_speaker_model
@click.option("--peer", is_flag=True, help="Also run senko, whose wheel crashes on some processors.")
def accuracy(data: Path, speaker_model: str | None, peer: bool) -> None:
    """Both diarisers' turns label the same words. Ours is also told the number of speakers."""
    transcriber = Transcriber(language="en", diarize=True, speaker_model=speaker_model)
    senko = _senko() if peer else None
    sets = {
        "readers": _readers(data),
        **{name: _recordings(data, pattern) for name, pattern in _RECORDINGS.items()},
        "one voice": _one_voice(data),
    }
    for name, cases in sets.items():
        scores = defaultdict(list)
        for samples, reference in cases:
            transcript = transcriber.transcribe(samples)
            told = transcriber.transcribe(samples, num_speakers=len({turn.speaker for turn in reference}))
            scores["ours"].append(score_transcript(reference, transcript))
            scores["ours, told the number"].append(score_transcript(reference, told))
            if senko:
                scores["senko"].append(score_transcript(reference, _relabelled(transcript, senko, samples)))
        for diariser, own in scores.items():
            print(name, diariser, json.dumps(pooled(own)), flush=True)
    by_channel = [score_transcript(_turns(path), transcriber.transcribe(path)) for path in data.glob("calls/*.flac")]
    print("calls on two channels", json.dumps(pooled(by_channel)))


@benchmark.command()
@click.argument("manifest", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@_speaker_model
def voices(manifest: Path, speaker_model: str | None) -> None:
    """Half of the readers are known, from up to 10 s of their first utterance, and then the other half.
    Each later utterance is a recording of its own."""
    files = defaultdict(list)
    for row in map(json.loads, manifest.read_text(encoding="utf-8").splitlines()):
        files[row["speaker"]].append(manifest.parent / row["audio"])
    transcriber = Transcriber("base", language="en", speaker_model=speaker_model)
    counts: Counter[str] = Counter()
    for known in (sorted(files)[::2], sorted(files)[1::2]):
        with tempfile.TemporaryDirectory() as folder:
            for reader in known:
                soundfile.write(
                    f"{folder}/{reader}.wav", read_samples(files[reader][0])[: 10 * SAMPLE_RATE], SAMPLE_RATE
                )
            for reader, (_, *later) in files.items():
                for path in later:
                    names = {segment.speaker for segment in transcriber.transcribe(path, voices=folder).segments}
                    verdict = "right" if names == {reader} else "not all named"
                    if names & (set(known) - {reader}):
                        verdict = "wrong"
                    counts[f"{'known' if reader in known else 'stranger'}, {verdict}"] += 1
    print(dict(counts))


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
    verdicts = []
    for row, transcript in _transcribed(manifests):
        verdicts += _probabilities_and_errors(row["text"], transcript)
    probabilities, is_wrong = map(np.array, zip(*verdicts, strict=True))
    print(f"{len(is_wrong)} words, {is_wrong.sum()} wrong")
    for threshold in (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9):
        marked = probabilities < threshold
        precision, recall = is_wrong[marked].mean(), marked[is_wrong].mean()
        score = 2 * precision * recall / (precision + recall)
        print(f"{threshold}: marks {marked.mean():.1%}, wrong {precision:.0%}, catches {recall:.0%}, F1 {score:.2f}")


@benchmark.command()
@click.argument("manifests", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
def confidence(manifests: tuple[Path, ...]) -> None:
    """What checking the lowest tenth of a CSV's rows catches, by its confidence and by others that it might have."""
    segments: list[Segment] = []
    counts: list[int] = []
    for row, transcript in _transcribed(manifests):
        segments += transcript.segments
        counts += _errors_by_segment(row["text"], transcript, row["language"])
    errors = np.array(counts)
    print(f"{len(segments)} segments, {np.mean(errors > 0):.0%} wrong, {errors.sum()} errors")
    measures: dict[str, Any] = {
        "the CSV's": tables.confidence,
        "the words' mean": lambda segment: np.mean([word.probability for word in segment.words]),
        "the window's mean": lambda segment: segment.avg_logprob,
    }
    for name, measure in measures.items():
        lowest = errors[np.argsort(list(map(measure, segments)))[: len(segments) // 10]]
        print(f"{name}: {np.mean(lowest > 0):.0%} are wrong, with {lowest.sum() / errors.sum():.0%} of the errors")


def _transcribed(manifests: tuple[Path, ...]) -> Iterator[tuple[dict[str, Any], Transcript]]:
    transcriber = Transcriber(word_timestamps=True)
    for manifest in manifests:
        for row in map(json.loads, manifest.read_text(encoding="utf-8").splitlines()):
            if row.get("text"):
                yield row, transcriber.transcribe(manifest.parent / row["audio"], language=row["language"])


def _errors_by_segment(reference: str, transcript: Transcript, language: str) -> list[int]:
    """A word that is missing counts against the segment before it."""
    scorer = Scorer(by_digit=True)
    units = [scorer.units(segment.text, language) for segment in transcript.segments]
    owners = [index for index, own in enumerate(units) for _ in own]
    errors = [0] * len(units)
    heard = " ".join(unit for own in units for unit in own)
    (chunks,) = jiwer.process_words(" ".join(scorer.units(reference, language)), heard).alignments
    for chunk in chunks if owners else []:
        if chunk.type == "delete":
            errors[owners[max(chunk.hyp_start_idx - 1, 0)]] += chunk.ref_end_idx - chunk.ref_start_idx
        elif chunk.type != "equal":
            for owner in owners[chunk.hyp_start_idx : chunk.hyp_end_idx]:
                errors[owner] += 1
    return errors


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


def _recordings(data: Path, pattern: str) -> Iterator[Case]:
    """Mixed down."""
    for path in sorted(data.glob(pattern)):
        yield read_samples(path), _turns(path)


def _turns(path: Path) -> list[Turn]:
    return TurnsFile(path.with_suffix(".rttm")).turns_for(path.name)


def _one_voice(data: Path) -> Iterator[Case]:
    """The longest chapter, and its start again up to ten minutes."""
    longest = max((data / "librispeech-chapters").glob("*.flac"), key=lambda path: path.stat().st_size)
    yield np.resize(read_samples(longest), 600 * SAMPLE_RATE), [Turn(0.0, 600.0, "reader")]


if __name__ == "__main__":
    benchmark()
