"""Timed text."""

from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from whisper_spec.transcript.boundaries import one_line


@dataclass(frozen=True)
class Word:
    word: str  # with its leading space and its punctuation
    start: float
    end: float
    probability: float
    speaker: str | None = None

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
    speaker: str | None = None

    @property
    def speaker_name(self) -> str:
        """On one line, and empty if there is none."""
        return one_line(self.speaker or "")


@dataclass(frozen=True)
class Turn:
    """A stretch in which one person speaks. Others' turns may overlap it."""

    start: float
    end: float
    speaker: str


class Writable(Protocol):
    """What the writers need of a `Transcript`, which itself calls them to be saved."""

    @property
    def segments(self) -> list[Segment]: ...

    @property
    def speaker_turns(self) -> list[Turn] | None: ...

    @property
    def language(self) -> str | None: ...

    @property
    def audio_name(self) -> str: ...

    def with_segments(self, segments: list[Segment], speaker_turns: list[Turn] | None = None) -> Self: ...

    def to_dict(self) -> dict[str, Any]: ...
