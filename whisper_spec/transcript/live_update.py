"""What live input gives."""

from dataclasses import dataclass, field

from whisper_spec.transcript.segments import Segment, Word


@dataclass(frozen=True)
class LiveUpdate:
    """A final update is an utterance's text for good. A partial one replaces the partial before it.
    Times are those of the speech, in seconds from the session's first sample."""

    final: bool
    text: str  # with the space that parts it from the finals before it
    start: float
    end: float
    stable: int  # how many characters at the start of `text` are as in the partial before; all, in a final
    language: str | None = None
    segments: list[Segment] = field(default_factory=list)  # of a final

    @property
    def words(self) -> list[Word]:
        """Of a final, with word_timestamps."""
        return [word for segment in self.segments for word in segment.words]
