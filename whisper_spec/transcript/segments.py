"""Timed text."""

from dataclasses import dataclass, field
from typing import Any, Protocol, Self


@dataclass(frozen=True)
class Word:
    word: str  # with its leading space and its punctuation
    start: float
    end: float
    probability: float

    @property
    def is_unspoken(self) -> bool:
        """As aligning marks a word of the script that the recording lacks."""
        return self.probability == 0 and self.start == self.end


@dataclass(frozen=True)
class Segment:
    """Times are seconds on the recording's clock. The four scores are those of the segment's window."""

    id: int
    seek: int  # where its window starts, in hundredths of a second
    start: float
    end: float
    text: str
    tokens: list[int]  # timestamps included
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float
    words: list[Word] = field(default_factory=list)
    language: str | None = None
    channel: int | None = None  # with split_channels
    speaker: str | None = None  # with channel_names, or typed into the JSON

    @property
    def speaker_name(self) -> str:
        """On one line, and empty if there is none."""
        return " ".join((self.speaker or "").replace("\0", " ").split())


class Writable(Protocol):
    """What the writers need of a `Transcript`, which itself calls them to be saved."""

    @property
    def segments(self) -> list[Segment]: ...

    def with_segments(self, segments: list[Segment]) -> Self: ...

    def to_dict(self) -> dict[str, Any]: ...
