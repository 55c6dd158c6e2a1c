"""The audio of each workload, as 16 kHz mono WAV files that every tool can read."""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import soundfile

from whisper_spec.audio.channels import read_mono
from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.audio.source import open_audio


@dataclass(frozen=True)
class Clip:
    path: Path
    text: str
    seconds: float


def _windows(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Runs of whole utterances that last 25 to 30 s."""
    run: list[dict[str, Any]] = []
    for utterance in row["segments"]:
        run = [earlier for earlier in [*run, utterance] if utterance["end"] - earlier["start"] <= 30]
        if run and (seconds := run[-1]["end"] - run[0]["start"]) >= 25:
            yield row | {"start": run[0]["start"], "duration": seconds, "text": " ".join(part["text"] for part in run)}
            run = []


def _candidates(workload: str, rows: list[dict[str, Any]], limit: int, max_seconds: float) -> list[dict[str, Any]]:
    if workload == "windows":
        return [window for row in rows for window in _windows(row)]
    if workload == "cold":
        return sorted(rows, key=lambda row: abs(row["duration"] - 11))[:limit]
    return [row for row in rows if row["duration"] < max_seconds]


def make_clips(
    workload: str, manifest: Path, limit: int, max_seconds: float, language: str, folder: Path
) -> list[Clip]:
    rows = [row for row in map(json.loads, manifest.read_bytes().splitlines()) if row["language"] == language]
    candidates, clips = _candidates(workload, rows, limit, max_seconds), []
    for index, row in enumerate(random.Random(0).sample(candidates, min(limit, len(candidates)))):
        with open_audio(manifest.parent / row["audio"]) as reader:
            samples = read_mono(reader.blocks())
        samples = samples[round(row.get("start", 0) * SAMPLE_RATE) :][: round(row["duration"] * SAMPLE_RATE)]
        soundfile.write(folder / f"{index}.wav", samples, SAMPLE_RATE)
        clips.append(Clip(folder / f"{index}.wav", row["text"], len(samples) / SAMPLE_RATE))
    return clips
