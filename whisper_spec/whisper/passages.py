"""A window's tokens as timed passages of words."""

import math
import zlib
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from whisper_spec.languages import UNSPACED_LETTER
from whisper_spec.whisper.vocabulary import Vocabulary

_BROKEN = "\ufffd"  # what part of a character's bytes decodes to
_MAX_TOKENS_A_CHARACTER = 4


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


def split_pieces(tokens: list[int], vocabulary: Vocabulary) -> list[Piece]:
    pieces: list[Piece] = []
    start = 0
    while start < len(tokens):
        ends = range(start + 1, min(start + 2 * _MAX_TOKENS_A_CHARACTER, len(tokens)) + 1)
        end = next((end for end in ends if not vocabulary.decode(tokens[start:end]).endswith(_BROKEN)), start + 1)
        text = vocabulary.decode(tokens[start:end]).replace(_BROKEN, "")
        if pieces and not _begins_a_piece(pieces[-1].text, text):
            pieces[-1].tokens += tokens[start:end]
            pieces[-1].text += text
        else:
            pieces.append(Piece(tokens[start:end], text))
        start = end
    return pieces


def _begins_a_piece(before: str, text: str) -> bool:
    if not any(character.isalnum() for character in before):  # an opening quote or dash joins its word
        return False
    if text.strip() and all(character in ".,!?:;%»)]" for character in text.strip()):  # French spaces these
        return False
    if text[:1].isspace() or text.startswith(tuple("「『（《")):
        return True
    return (
        text[:1].isalnum()
        and not before.endswith(tuple("「『（《"))
        and bool(UNSPACED_LETTER.search(before[-1:] + text[0]))
    )


def split_passages(tokens: list[int], vocabulary: Vocabulary, origin: float, scores: Scores) -> list[Passage]:
    """Every token lands in some passage, unless there is no text at all. Times count from `origin`."""
    passages: list[Passage] = []
    pending: list[int] = []  # timestamps and blank text since the last passage closed
    now = origin
    for is_time, group in groupby(tokens, lambda token: token >= vocabulary.first_timestamp):
        run = list(group)
        last = passages[-1] if passages else None
        if is_time:
            now = origin + vocabulary.seconds(run[-1])
            if last and last.end == math.inf:
                last.end, last.closing = origin + vocabulary.seconds(run[0]), [run.pop(0)]
            pending += run
        elif last and vocabulary.decode(last.tokens).endswith(_BROKEN):  # a timestamp fell inside a character
            inner = [token for piece in last.pieces for token in piece.tokens] + last.closing + pending + run
            last.pieces, last.end, last.closing, pending = split_pieces(inner, vocabulary), math.inf, [], []
        elif vocabulary.decode(run).strip():
            passages.append(Passage(now, math.inf, split_pieces(run, vocabulary), scores, pending))
            pending = []
        else:
            pending += run
    if passages:
        passages[-1].closing += pending
    return passages
