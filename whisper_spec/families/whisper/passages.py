"""A window's tokens as timed passages of words."""

import math
from itertools import groupby

from whisper_spec.families.whisper.vocabulary import Vocabulary
from whisper_spec.languages import UNSPACED_LETTER
from whisper_spec.transcript.passages import Passage, Piece, Scores

_BROKEN = "\ufffd"  # what part of a character's bytes decodes to
_MAX_TOKENS_A_CHARACTER = 4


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
