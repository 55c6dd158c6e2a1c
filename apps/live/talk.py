"""Utterances with pauses between them, and how long after each one's end its text came."""

import json
import random
import time
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from whisper_spec.audio.channels import read_mono
from whisper_spec.audio.excerpt import FRAME_SECONDS, frame_levels
from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.source import open_audio

_GAP_SECONDS = 1.5
_CHUNK_SECONDS = 0.05
_AUDIBLE_SHARE = 0.05  # of an utterance's loud frames


@dataclass(frozen=True)
class Talk:
    samples: Samples
    starts: list[float]
    ends: list[float]  # of each utterance's last audible frame, by loudness and not by any tool's VAD

    @classmethod
    def of(cls, manifest: Path, n_utterances: int, seed: int = 0) -> "Talk":
        rows = [json.loads(line) for line in manifest.read_bytes().splitlines()]
        rows = random.Random(seed).sample([row for row in rows if 3 <= row["duration"] <= 12], n_utterances)
        pieces, starts, ends = [], [], []
        seconds = 0.0
        for row in rows:
            with open_audio(manifest.parent / row["audio"]) as reader:
                samples = read_mono(reader.blocks())
            levels = frame_levels(samples)
            audible = np.flatnonzero(levels > _AUDIBLE_SHARE * np.percentile(levels, 90))
            starts.append(seconds + audible[0] * FRAME_SECONDS)
            ends.append(seconds + (audible[-1] + 1) * FRAME_SECONDS)
            pieces += [samples, np.zeros(round(_GAP_SECONDS * SAMPLE_RATE), np.float32)]
            seconds += len(samples) / SAMPLE_RATE + _GAP_SECONDS
        return cls(np.concatenate(pieces), starts, ends)

    @property
    def speech_seconds(self) -> float:
        return sum(self.ends) - sum(self.starts)

    def as_spoken(self) -> Iterator[Samples]:
        """Each chunk is all that a microphone would have heard since the last one."""
        started, n_given = time.perf_counter(), 0
        while n_given < len(self.samples):
            due = started + n_given / SAMPLE_RATE + _CHUNK_SECONDS
            time.sleep(max(due - time.perf_counter(), 0))
            n_heard = round((time.perf_counter() - started) * SAMPLE_RATE)
            yield self.samples[n_given:n_heard]
            n_given = n_heard

    def lags(self, finals: list[tuple[float, float]]) -> list[float]:
        """finals: for each, a time within its speech and the time when it came. An utterance's last one counts."""
        arrivals = {max(bisect(self.starts, seconds) - 1, 0): arrival for seconds, arrival in finals}
        return [arrivals.get(index, np.inf) - end for index, end in enumerate(self.ends)]
