"""The units of a subtitle: words that no line may part, and what it costs to break after each."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, groupby, islice, pairwise
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from whisper_spec.transcript.boundaries import (
    ends_clause,
    ends_sentence,
    has_unspaced_script,
    is_abbreviation,
    line_boundaries,
    offsets,
    word_boundaries,
)
from whisper_spec.transcript.corrections import USUAL_COLUMN_SECONDS, cut_word, spelled, timed_words
from whisper_spec.transcript.segments import Segment, Word

MAX_CUE_MS = 7000
PAUSE_MS = 700  # the words of a cue have no longer gap between them
_MAX_CARRY_MS = 3000
_MAX_SHORT_LETTERS = 4

SENTENCE_BREAK_COST = 0
_CLAUSE_BREAK_COST = 3
_MID_CLAUSE_BREAK_COST = 10
_MID_WORD_BREAK_COST = 20  # where a script has no spaces
ABBREVIATION_BREAK_COST = 100


class CueWord(NamedTuple):
    text: str  # with its leading space
    start_ms: int
    end_ms: int
    break_cost: int = _MID_CLAUSE_BREAK_COST  # of ending a line or a cue after it
    is_heard: bool = True  # false for a label, and for an unspoken word, though that has a length by now

    @property
    def is_short(self) -> bool:
        return _n_letters(self.text) <= _MAX_SHORT_LETTERS


def line_text(words: list[CueWord]) -> str:
    return "".join(word.text for word in words).strip()


def with_unheard_words_timed(segments: list[Segment]) -> list[Segment]:
    """Aligning gives no length to the words that it did not hear. To be shown, they get the pause that they lie in."""
    if not any(word.is_unspoken for segment in segments for word in segment.words):
        return segments
    by_segment = [timed_words(segment) for segment in segments]
    words = [word for own in by_segment for word in own]
    timed: list[Word] = []
    for is_unspoken, group in groupby(words, key=lambda word: word.is_unspoken):
        run = list(group)
        following = len(timed) + len(run)
        limit = words[following].start if following < len(words) else math.inf
        timed += _in_pause(run, limit, is_first=not timed) if is_unspoken else run
    rest = iter(timed)
    return [replace(each, words=list(islice(rest, len(own)))) for each, own in zip(segments, by_segment, strict=True)]


def _in_pause(words: list[Word], limit: float, is_first: bool) -> list[Word]:
    """From where the speech before them ends, or with none, up to where speech starts."""
    columns = [0, *accumulate(cell_len(word.word) for word in words)]
    needed_seconds = USUAL_COLUMN_SECONDS * columns[-1]
    start = max(words[0].start - needed_seconds, 0.0) if is_first else words[0].start
    seconds = max(min(needed_seconds, limit - start), 0.0)
    times = [start + seconds * column / max(columns[-1], 1) for column in columns]
    return [replace(word, start=a, end=b) for word, (a, b) in zip(words, pairwise(times), strict=True)]


def cue_words(segments: list[Segment], width: int) -> list[CueWord]:
    """Of one speaker's segments."""
    words = [part for run in _runs(segments) for word in _glued(run) for part in _cut_to_width(word, width)]
    boundaries = word_boundaries(spelled(words))
    _, *ends = offsets(word.word for word in words)
    result = []
    for word, end in zip(words, ends, strict=True):
        cost = _break_cost(word.word) if end in boundaries else _MID_WORD_BREAK_COST
        start_ms, end_ms = round(word.start * 1000), round(word.end * 1000)
        result.append(CueWord(word.word, start_ms, end_ms, cost, is_heard=word.probability != 0))
    _carry_over_pauses(result)
    return result


def _n_letters(text: str) -> int:
    return sum(map(str.isalnum, text))


def _is_pause(word: Word, following: Word) -> bool:
    return 1000 * (following.start - word.end) > PAUSE_MS


def _runs(segments: list[Segment]) -> list[list[Word]]:
    """The words, in a list for each run of segments with no pause between them."""
    runs: list[list[Word]] = []
    for segment in sorted(segments, key=lambda segment: segment.start):  # an edit may have moved one
        words = list(_tidied(timed_words(segment)))
        if words and runs and not _is_pause(runs[-1][-1], words[0]):
            runs[-1] += words
        elif words:
            runs.append(words)
    return runs


def _tidied(words: list[Word]) -> Iterator[Word]:
    follows_space = False
    for word in words:
        text = word.word.replace("\0", " ")  # a reader in C would stop there
        if text.strip():
            space = " " if follows_space or text[0].isspace() else ""
            yield replace(word, word=space + " ".join(text.split()))
        follows_space = text[-1:].isspace()


def _glued(words: list[Word]) -> list[Word]:
    """A word that may not start a line becomes part of the one before."""
    boundaries = line_boundaries(spelled(words))
    glued = words[:1]
    for word, start in zip(words[1:], offsets(word.word for word in words)[1:], strict=False):
        if start + word.word.startswith(" ") in boundaries:
            glued.append(word)
            continue
        last = glued[-1]
        if _is_pause(last, word):  # it is shown when most of it is said
            timed = max(last, word, key=lambda part: _n_letters(part.word))
        else:
            timed = replace(last, end=max(last.end, word.end))
        glued[-1] = replace(timed, word=last.word + word.word)
    return glued


def _cut_to_width(word: Word, width: int) -> list[Word]:
    word = replace(word, end=min(word.end, word.start + MAX_CUE_MS / 1000))
    text = word.word.lstrip()
    if cell_len(text) <= width:
        return [word]
    pieces = [text[start:end].rstrip() for start, end in pairwise(sorted(line_boundaries(text)))]
    parts = []
    position = 0
    for piece in pieces:
        start = word.word.index(piece, position)
        first, *rest = chop_cells(piece, width)
        parts += [word.word[position:start] + first, *rest]
        position = start + len(piece)
    return cut_word(word, parts)


def _break_cost(text: str) -> int:
    if is_abbreviation(text):
        return ABBREVIATION_BREAK_COST
    if ends_sentence(text):
        return SENTENCE_BREAK_COST
    if ends_clause(text):
        return _CLAUSE_BREAK_COST
    return _MID_CLAUSE_BREAK_COST


def _carry_over_pauses(words: list[CueWord]) -> None:
    """A pause ends a cue. A word that it would strand, such as "to" or "Dr.", is shown with the words after it."""
    for index in reversed(range(len(words) - 1)):
        word, following = words[index : index + 2]
        is_before_pause = PAUSE_MS < following.start_ms - word.end_ms <= _MAX_CARRY_MS
        if is_before_pause and _would_be_stranded(word, words[index - 1] if index else None):
            words[index] = word._replace(start_ms=following.start_ms, end_ms=following.start_ms)


def _would_be_stranded(word: CueWord, before: CueWord | None) -> bool:
    is_first = not before or before.break_cost == SENTENCE_BREAK_COST or word.start_ms - before.end_ms > PAUSE_MS
    if word.break_cost == ABBREVIATION_BREAK_COST:
        return is_first or word.text.count(".") == 1  # before a pause, U.S. or p.m. more likely ends a sentence
    leads_on = word.break_cost >= _MID_CLAUSE_BREAK_COST
    max_letters = 1 if has_unspaced_script(word.text) else _MAX_SHORT_LETTERS
    return is_first and leads_on and _n_letters(word.text) <= max_letters
