"""Readers who take turns with no pause, made from a manifest of utterances that names each one's speaker."""

import json
import random
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whisper_spec.audio.channels import read_mono
from whisper_spec.audio.excerpt import frame_levels
from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.source import open_audio
from whisper_spec.audio.speech import FRAME
from whisper_spec.transcript.segments import Turn

_MAX_TURN_SECONDS = 12
_SOUNDING_SHARE = 0.05  # of the loudest frame's level


class Conversation(NamedTuple):
    samples: Samples
    turns: list[Turn]


def read_samples(path: Path) -> Samples:
    with open_audio(path) as reader:
        return read_mono(reader.blocks())


def conversation(manifest: Path, n_voices: int, seed: int, n_rounds: int = 2) -> Conversation:
    """Each voice speaks once in each round, in a new order."""
    files = defaultdict(list)
    for row in map(json.loads, manifest.read_text(encoding="utf-8").splitlines()):
        if row["duration"] <= _MAX_TURN_SECONDS:
            files[row["speaker"]].append(manifest.parent / row["audio"])
    generator = random.Random(seed)
    voices = generator.sample([voice for voice in files if len(files[voice]) >= n_rounds], n_voices)
    chosen = {voice: generator.sample(files[voice], n_rounds) for voice in voices}

    parts = []
    turns: list[Turn] = []
    for _ in range(n_rounds):
        generator.shuffle(voices)
        if turns and voices[0] == turns[-1].speaker:
            voices.reverse()
        for voice in voices:
            parts.append(_trimmed(read_samples(chosen[voice].pop())))
            start = turns[-1].end if turns else 0.0
            turns.append(Turn(start, start + len(parts[-1]) / SAMPLE_RATE, voice))
    return Conversation(np.concatenate(parts), turns)


def _trimmed(samples: Samples) -> Samples:
    levels = frame_levels(samples)
    first, last = np.flatnonzero(levels > _SOUNDING_SHARE * levels.max())[[0, -1]]
    return samples[first * FRAME : (last + 1) * FRAME]
