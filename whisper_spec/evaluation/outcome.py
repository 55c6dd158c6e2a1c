"""What was measured on one recording."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

from whisper_spec.transcript.stats import Stats


@dataclass(frozen=True)
class Trial:
    """One recording through one contestant, once."""

    text: str
    language: str | None
    audio_seconds: float
    seconds: float
    first_segment_seconds: float | None = None
    stats: Stats | None = None  # None for the baseline
    window_languages: frozenset[str] = frozenset()  # they decide which automatic drafts ran


@dataclass
class Outcome:
    """One recording through one contestant, in every repeat."""

    trials: list[Trial]
    checked_tokens: int = 0  # drafted in the run that was compared with plain decoding
    difference: dict[str, Any] | None = None

    @property
    def first(self) -> Trial:
        """Text and counts are taken from this one: repeats are there for the times."""
        return self.trials[0]

    @property
    def seconds(self) -> float:
        return fmean(trial.seconds for trial in self.trials)
