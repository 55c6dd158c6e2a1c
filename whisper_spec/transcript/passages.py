"""A window's text on its way to becoming segments."""

import zlib
from dataclasses import dataclass, field
from typing import NamedTuple


class Timing(NamedTuple):
    start: float
    end: float
    probability: float


@dataclass
class Piece:
    """Tokens that no cut may part: a word, or a character or so where there are no spaces."""

    tokens: list[int]
    text: str
    timing: Timing | None = None  # with word timestamps

    @property
    def spelling(self) -> str:
        """Without case, spaces or punctuation, for comparing two hearings of the same speech."""
        return "".join(filter(str.isalnum, self.text.casefold()))


@dataclass(frozen=True)
class Scores:
    """Of the window that a passage came from, under the names that a segment gives them."""

    seek: int
    language: str
    channel: int | None
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float


@dataclass(eq=False)
class Passage:
    """What becomes a segment. Its tokens are `opening`, the pieces' and `closing`."""

    start: float
    end: float  # infinite where the model gave no closing timestamp
    pieces: list[Piece]
    scores: Scores
    opening: list[int] = field(default_factory=list)
    closing: list[int] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)

    @property
    def tokens(self) -> list[int]:
        return [*self.opening, *(token for piece in self.pieces for token in piece.tokens), *self.closing]


def compression_ratio(text: str) -> float:
    data = text.strip().encode()
    return len(data) / len(zlib.compress(data))
