"""A window's tokens as timed segments of words."""

import math
from itertools import groupby

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.families.whisper.vocabulary import Vocabulary
from whisper_spec.languages import UNSPACED_LETTER, is_spoken
from whisper_spec.transcript.decoded import DecodedSegment, DecodedWord, Scores

_BROKEN = "\ufffd"  # what part of a character's bytes decodes to
_MAX_TOKENS_A_CHARACTER = 4
_MAX_CHARACTERS_A_SECOND = 45  # about twice the fastest speech
_CLOSING_MARKS = ".,!?:;%»)]"
_OPENING_BRACKETS = ("「", "『", "（", "《")


def split_words(tokens: list[int], vocabulary: Vocabulary) -> list[DecodedWord]:
    words: list[DecodedWord] = []
    start = 0
    while start < len(tokens):
        end = _end_of_character(tokens, start, vocabulary)
        text = vocabulary.decode(tokens[start:end]).replace(_BROKEN, "")
        if words and not _begins_a_word(words[-1].text, text):
            words[-1].tokens += tokens[start:end]
            words[-1].text += text
        else:
            words.append(DecodedWord(tokens[start:end], text))
        start = end
    return words


def _end_of_character(tokens: list[int], start: int, vocabulary: Vocabulary) -> int:
    """Where the shortest run from `start` that decodes to whole characters ends. Without one, after one token."""
    last_end = min(start + 2 * _MAX_TOKENS_A_CHARACTER, len(tokens))
    for end in range(start + 1, last_end + 1):
        if not vocabulary.decode(tokens[start:end]).endswith(_BROKEN):
            return end
    return start + 1


def _begins_a_word(before: str, text: str) -> bool:
    if not any(map(is_spoken, before)):  # an opening quote or dash joins its word
        return False
    marks = text.strip()
    if marks and all(mark in _CLOSING_MARKS for mark in marks):  # French spaces these
        return False
    if text[:1].isspace() or text.startswith(_OPENING_BRACKETS):
        return True
    if not text[:1].isalnum() or before.endswith(_OPENING_BRACKETS):
        return False
    return bool(UNSPACED_LETTER.search(before[-1:] + text[0]))


def split_segments(tokens: list[int], vocabulary: Vocabulary, audio: Excerpt, scores: Scores) -> list[DecodedSegment]:
    """Every token lands in some segment, unless there is no text at all. All times lie inside the window."""
    origin = audio.heard_start_seconds
    segments: list[DecodedSegment] = []
    pending: list[int] = []  # timestamps and blank text since the last segment closed
    now = origin
    for is_timestamp, group in groupby(tokens, lambda token: token >= vocabulary.first_timestamp):
        run = list(group)
        last = segments[-1] if segments else None
        if is_timestamp:
            now = origin + vocabulary.seconds(run[-1])
            if last and last.end == math.inf:
                closing = run.pop(0)
                last.end = origin + vocabulary.seconds(closing)
                last.closing = [closing]
            pending += run
        elif last and vocabulary.decode(last.tokens).endswith(_BROKEN):  # a timestamp fell inside a character
            text_tokens = [token for word in last.words for token in word.tokens]
            last.words = split_words(text_tokens + last.closing + pending + run, vocabulary)
            last.end = math.inf
            last.closing = []
            pending = []
        elif vocabulary.decode(run).strip():
            segments.append(DecodedSegment(now, math.inf, split_words(run, vocabulary), scores, pending))
            pending = []
        else:
            pending += run
    if segments:
        segments[-1].closing += pending
    for segment in segments:
        segment.end = min(max(segment.end, audio.start_seconds), audio.end_seconds)
        segment.start = min(max(segment.start, audio.start_seconds), segment.end)
    return segments


def as_one_segment(segments: list[DecodedSegment], audio: Excerpt) -> DecodedSegment:
    """Joins them, and gives the result the window's own bounds."""
    joined = segments[0]
    for segment in segments[1:]:
        joined.words[-1].tokens += joined.closing + segment.opening
        joined.words += segment.words
        joined.closing = segment.closing
    joined.start = audio.start_seconds
    joined.end = audio.end_seconds
    return joined


def least_seconds(segment: DecodedSegment) -> float:
    """The shortest time in which its text could be said."""
    return len(segment.text) / _MAX_CHARACTERS_A_SECOND
