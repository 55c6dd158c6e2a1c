"""The audio of each workload, as 16 kHz WAV files. Only a conversation keeps its channels."""

import json
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from whisper_spec.audio.features import Samples

Row = dict[str, Any]  # a line of a manifest, or a part of its recording

_SPARSE_UTTERANCE_SECONDS = 4
_SPARSE_SILENCE_SECONDS = 4
_SPARSE_RECORDING_SECONDS = 120
_OPENING_SECONDS = (4, 11)  # where the windows fall decides what goes wrong, so each recording is heard three ways
_N_DIGITS = 10
_SILENCE_SECONDS = {"sparse": _SPARSE_SILENCE_SECONDS, "digits": 0.9}
_DEFAULT_MAX_SECONDS = {"short": 10, "sparse": _SPARSE_UTTERANCE_SECONDS}


@dataclass(frozen=True)
class Clip:
    path: Path
    text: str
    seconds: float


@dataclass(frozen=True)
class Workload:
    name: str
    manifest: Path
    language: str
    limit: int
    min_seconds: float = 0
    max_seconds: float | None = None
    openings: Path | None = None  # a manifest of read sentences


def make_clips(workload: Workload, folder: Path) -> list[Clip]:
    candidates = _candidates(workload, _rows(workload.manifest, workload.language))
    if not candidates:
        return []

    generator = random.Random(0)
    if workload.name == "sparse":
        recordings = [_sparse_recording(candidates, generator) for _ in range(workload.limit)]
    elif workload.name == "digits":
        recordings = [_digit_string(candidates, generator) for _ in range(workload.limit)]
    else:
        chosen = generator.sample(candidates, min(workload.limit, len(candidates)))
        recordings = [[row] for row in chosen]

    if workload.name == "conversation":
        return [clip for (row,) in recordings for clip in _with_openings(row, workload, folder)]
    silence_seconds = _SILENCE_SECONDS.get(workload.name, 0)
    clips = []
    for index, parts in enumerate(recordings):
        clip = write_clip(parts, workload.manifest.parent, folder / f"{index}.wav", silence_seconds)
        clips.append(clip)
    return clips


def write_clip(parts: list[Row], audio_folder: Path, path: Path, silence_seconds: float = 0) -> Clip:
    """The parts one after another, with silence after each."""
    import numpy as np  # here, so that the process that holds the clock has no numerical library's threads
    import soundfile

    from whisper_spec.audio.features import SAMPLE_RATE

    silence = np.zeros(round(silence_seconds * SAMPLE_RATE), dtype=np.float32)
    pieces = []
    for part in parts:
        pieces += [_read(part, audio_folder), silence]
    samples = np.concatenate(pieces)
    soundfile.write(path, samples, SAMPLE_RATE, subtype="PCM_16")
    text = " ".join(part["text"] for part in parts)
    return Clip(path, text, len(samples) / SAMPLE_RATE)


def _rows(manifest: Path, language: str) -> list[Row]:
    rows = map(json.loads, manifest.read_bytes().splitlines())
    return [row for row in rows if row["language"] == language and "text" in row]


def _with_openings(row: Row, workload: Workload, folder: Path) -> Iterator[Clip]:
    """The recording as it is, and after each opening, which is brought to the level of its talkers."""
    import numpy as np
    import soundfile

    from whisper_spec.audio.excerpt import frame_levels
    from whisper_spec.audio.features import SAMPLE_RATE
    from whisper_spec.audio.source import open_audio

    def level(samples: "Samples") -> float:
        return float(np.percentile(frame_levels(samples), 95))

    assert workload.openings
    with open_audio(workload.manifest.parent / row["audio"]) as reader:
        channels = np.concatenate(list(reader.blocks()), axis=1)
    sentences = _rows(workload.openings, workload.language)
    for seconds in (0, *_OPENING_SECONDS):
        samples, text = channels, row["text"]
        if seconds:
            sentence = min(sentences, key=lambda sentence: abs(sentence["duration"] - seconds))
            opening = _read(sentence, workload.openings.parent)
            opening *= level(channels.mean(axis=0)) / level(opening)
            samples = np.concatenate([np.tile(opening, (len(channels), 1)), channels], axis=1)
            text = f"{sentence['text']} {text}"
        path = folder / f"{Path(row['audio']).stem}-after-{seconds}.wav"
        soundfile.write(path, samples.T.clip(-1, 1), SAMPLE_RATE, subtype="PCM_16")
        yield Clip(path, text, samples.shape[1] / SAMPLE_RATE)


def _digit_string(digits: list[Row], generator: random.Random) -> list[Row]:
    speaker = generator.choice(digits)["speaker"]
    return generator.sample([row for row in digits if row["speaker"] == speaker], _N_DIGITS)


def _read(row: Row, audio_folder: Path) -> "Samples":
    from whisper_spec.audio.channels import read_mono
    from whisper_spec.audio.features import SAMPLE_RATE
    from whisper_spec.audio.source import open_audio

    with open_audio(audio_folder / row["audio"]) as reader:
        samples = read_mono(reader.blocks())
    start = round(row.get("start", 0) * SAMPLE_RATE)
    if "duration" not in row:
        return samples[start:]
    n_samples = round(row["duration"] * SAMPLE_RATE)
    return samples[start : start + n_samples]


def _candidates(workload: Workload, rows: list[Row]) -> list[Row]:
    if workload.name == "windows":
        return [window for row in rows for window in _windows(row)]
    if workload.name == "cold":
        nearest_first = sorted(rows, key=lambda row: abs(row["duration"] - 11))
        return nearest_first[: workload.limit]
    max_seconds = workload.max_seconds or _DEFAULT_MAX_SECONDS.get(workload.name, math.inf)
    return [row for row in rows if workload.min_seconds <= row["duration"] < max_seconds]


def _windows(row: Row) -> Iterator[Row]:
    """Runs of whole utterances that last 25 to 30 s."""
    run: list[Row] = []
    for utterance in row["segments"]:
        run.append(utterance)
        run = [earlier for earlier in run if utterance["end"] - earlier["start"] <= 30]
        if not run:
            continue
        start = run[0]["start"]
        seconds = run[-1]["end"] - start
        if seconds >= 25:
            text = " ".join(part["text"] for part in run)
            yield row | {"start": start, "duration": seconds, "text": text}
            run = []


def _sparse_recording(utterances: list[Row], generator: random.Random) -> list[Row]:
    """No utterance comes twice in a recording. Recordings share them, since a test set has few so short."""
    parts = []
    seconds = 0.0
    for utterance in generator.sample(utterances, len(utterances)):
        parts.append(utterance)
        seconds += utterance["duration"] + _SPARSE_SILENCE_SECONDS
        if seconds >= _SPARSE_RECORDING_SECONDS:
            break
    return parts
