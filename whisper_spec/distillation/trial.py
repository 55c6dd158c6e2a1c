"""Real runs over held-back audio, which say what a draft is worth on this machine."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from whisper_spec.distillation.labels import SAMPLES, Example, spread, total_seconds
from whisper_spec.drafts.model_pair import ModelPair
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.system.progress import Progress
from whisper_spec.transcript.stats import Stats

_MOST_SECONDS = 300


class Score(NamedTuple):
    tokens_a_pass: float
    decoding_speedup: float  # over plain decoding, with the draft's encoder counted
    speedup: float  # end to end


class Trial:
    def __init__(
        self, models: ModelPair, held_back: Sequence[Example], options: DecodeOptions, progress: Progress
    ) -> None:
        self._models = models
        self._examples = spread(held_back, round(len(held_back) * _MOST_SECONDS / total_seconds(held_back)))
        # An example is one channel, already cut from its file.
        self._options = replace(options, speculate="always", split_channels=False, audio_track=None)
        self._progress = progress
        plain = self._run("none", "plain decoding")
        self._plain_seconds = _decoding_seconds(plain)
        self._fixed_seconds = sum(stats.seconds for stats in plain) - self._plain_seconds

    def score(self, draft: str, label: str) -> Score:
        """Reading and the target's encoder are timed once for all drafts, so that their noise ranks none."""
        runs = self._run(draft, label)
        n_tokens = sum(stats.tokens for stats in runs)
        n_passes = sum(stats.target_passes for stats in runs)
        seconds = _decoding_seconds(runs) or self._plain_seconds or 1.0
        speedup = (self._fixed_seconds + self._plain_seconds) / (self._fixed_seconds + seconds)
        return Score(n_tokens / max(n_passes, 1), self._plain_seconds / seconds, speedup)

    def _run(self, draft: str, label: str) -> list[Stats]:
        engine = Engine(self._models.with_draft(draft))
        clips = (example.floats(SAMPLES) for example in self._examples)
        runs = []
        for recording, _, done in engine.run(clips, self._options):
            if recording.error:
                raise recording.error
            if done:
                runs.append(recording.stats)
            self._progress.advance(f"Timing {label}", len(runs), len(self._examples))
        return runs


def _decoding_seconds(runs: Sequence[Stats]) -> float:
    return sum(stats.draft_encoder_seconds + stats.draft_seconds + stats.verify_seconds for stats in runs)
