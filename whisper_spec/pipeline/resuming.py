"""What it takes to go on with a recording after an interruption. Reading is replayed, and decoding is not."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.audio.source import Audio
from whisper_spec.transcript.passages import Passage


@dataclass(frozen=True)
class FinishedWindow:
    """All that a window, with its children, leaves for the transcript and for later windows."""

    passages: list[Passage]
    fixed_language: str | None  # of its channel, once that is decided
    previous_tokens: list[int]  # with condition_on_previous_text
    warnings: list[str]
    votes: dict[str, float] = field(default_factory=dict)  # for the language, while that was open


class Journal(Protocol):
    def find(self, audio: Excerpt) -> FinishedWindow | None: ...

    def add(self, audio: Excerpt, finished: FinishedWindow) -> None:
        """Must copy what it keeps, since passages change as they are joined."""


class Resumable(NamedTuple):
    """Taken wherever a run takes a recording."""

    audio: Audio
    journal: Journal
