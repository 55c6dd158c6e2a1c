"""Segments and words as one window gives them, before windows are stitched into a transcript."""

import zlib
from dataclasses import dataclass, field
from typing import NamedTuple


class Timing(NamedTuple):
    start: float
    end: float
    probability: float


@dataclass
class DecodedWord:
    """In scripts without spaces it is a character or so. Stitching never cuts inside one."""

    tokens: list[int]
    text: str
    timing: Timing | None = None  # in a finished window, only with word timestamps

    @property
    def spelling(self) -> str:
        """Without case, spaces or punctuation, for comparing two hearings of the same speech."""
        return "".join(filter(str.isalnum, self.text.casefold()))

    @property
    def is_number(self) -> bool:
        return self.spelling.isdigit()


@dataclass(frozen=True)
class Scores:
    """Those of the window that a segment came from. `Segment` has fields of the same names."""

    seek: int
    language: str
    channel: int | None
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float


@dataclass(eq=False)
class DecodedSegment:
    """Its tokens are the `opening` timestamps, its words' tokens, and the `closing` timestamps."""

    start: float
    end: float
    words: list[DecodedWord]
    scores: Scores
    opening: list[int] = field(default_factory=list)
    closing: list[int] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(word.text for word in self.words)

    @property
    def tokens(self) -> list[int]:
        return [*self.opening, *(token for word in self.words for token in word.tokens), *self.closing]


def compression_ratio(text: str) -> float:
    data = text.strip().encode()
    return len(data) / len(zlib.compress(data))
