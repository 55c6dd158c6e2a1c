"""A window's tokens as timed passages of words."""

import math
from itertools import groupby

from whisper_spec.families.whisper.vocabulary import Vocabulary
from whisper_spec.languages import UNSPACED_LETTER
from whisper_spec.transcript.passages import Passage, Piece, Scores

_BROKEN = "\ufffd"  # what part of a character's bytes decodes to
_MAX_TOKENS_A_CHARACTER = 4
_CLOSING_MARKS = ".,!?:;%»)]"
_OPENING_BRACKETS = ("「", "『", "（", "《")


def split_pieces(tokens: list[int], vocabulary: Vocabulary) -> list[Piece]:
    pieces: list[Piece] = []
    start = 0
    while start < len(tokens):
        end = _end_of_character(tokens, start, vocabulary)
        text = vocabulary.decode(tokens[start:end]).replace(_BROKEN, "")
        if pieces and not _begins_a_piece(pieces[-1].text, text):
            pieces[-1].tokens += tokens[start:end]
            pieces[-1].text += text
        else:
            pieces.append(Piece(tokens[start:end], text))
        start = end
    return pieces


def _end_of_character(tokens: list[int], start: int, vocabulary: Vocabulary) -> int:
    """Where the shortest run from `start` that decodes to whole characters ends. Without one, after one token."""
    last_end = min(start + 2 * _MAX_TOKENS_A_CHARACTER, len(tokens))
    for end in range(start + 1, last_end + 1):
        if not vocabulary.decode(tokens[start:end]).endswith(_BROKEN):
            return end
    return start + 1


def _begins_a_piece(before: str, text: str) -> bool:
    if not any(character.isalnum() for character in before):  # an opening quote or dash joins its word
        return False
    marks = text.strip()
    if marks and all(mark in _CLOSING_MARKS for mark in marks):  # French spaces these
        return False
    if text[:1].isspace() or text.startswith(_OPENING_BRACKETS):
        return True
    if not text[:1].isalnum() or before.endswith(_OPENING_BRACKETS):
        return False
    return bool(UNSPACED_LETTER.search(before[-1:] + text[0]))


def split_passages(tokens: list[int], vocabulary: Vocabulary, origin: float, scores: Scores) -> list[Passage]:
    """Every token lands in some passage, unless there is no text at all. Times count from `origin`."""
    passages: list[Passage] = []
    pending: list[int] = []  # timestamps and blank text since the last passage closed
    now = origin
    for is_timestamp, group in groupby(tokens, lambda token: token >= vocabulary.first_timestamp):
        run = list(group)
        last = passages[-1] if passages else None
        if is_timestamp:
            now = origin + vocabulary.seconds(run[-1])
            if last and last.end == math.inf:
                closing = run.pop(0)
                last.end = origin + vocabulary.seconds(closing)
                last.closing = [closing]
            pending += run
        elif last and vocabulary.decode(last.tokens).endswith(_BROKEN):  # a timestamp fell inside a character
            text_tokens = [token for piece in last.pieces for token in piece.tokens]
            last.pieces = split_pieces(text_tokens + last.closing + pending + run, vocabulary)
            last.end = math.inf
            last.closing = []
            pending = []
        elif vocabulary.decode(run).strip():
            passages.append(Passage(now, math.inf, split_pieces(run, vocabulary), scores, pending))
            pending = []
        else:
            pending += run
    if passages:
        passages[-1].closing += pending
    return passages
