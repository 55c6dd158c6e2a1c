"""What it takes to go on with a recording after an interruption. Reading is replayed, and decoding is not."""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Protocol, Self

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.audio.source import Audio
from whisper_spec.transcript.decoded import DecodedSegment, DecodedWord, Scores, Timing


@dataclass(frozen=True)
class FinishedWindow:
    """All that a window, with its children, leaves for the transcript and for later windows."""

    segments: list[DecodedSegment]
    fixed_language: str | None  # of its channel, once that is decided
    previous_tokens: list[int]  # with condition_on_previous_text
    warnings: list[str]
    votes: dict[str, float] = field(default_factory=dict)  # for the language, while that was open

    def as_stored(self) -> dict[str, Any]:
        """For JSON. The stored format calls segments "passages" and their words "pieces"."""
        stored = asdict(self)
        stored["passages"] = stored.pop("segments")
        for segment in stored["passages"]:
            segment["pieces"] = segment.pop("words")
        return stored

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """Uses up `stored`."""
        segments = [_segment(segment) for segment in stored.pop("passages")]
        return cls(segments, **stored)


def _segment(stored: dict[str, Any]) -> DecodedSegment:
    words = []
    for word in stored.pop("pieces"):
        timing = Timing(*word["timing"]) if word["timing"] else None
        words.append(DecodedWord(word["tokens"], word["text"], timing))
    scores = Scores(**stored.pop("scores"))
    return DecodedSegment(words=words, scores=scores, **stored)


class Journal(Protocol):
    def find(self, audio: Excerpt) -> FinishedWindow | None: ...

    def add(self, audio: Excerpt, finished: FinishedWindow) -> None:
        """Must copy what it keeps, since segments change as they are joined."""


class Resumable(NamedTuple):
    """Taken wherever a run takes a recording."""

    audio: Audio
    journal: Journal
