"""Laying words out as subtitle cues."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from whisper_spec.options import SubtitleOptions
from whisper_spec.transcript.segments import Segment

MAX_CUE_MS = 7000
PAUSE_MS = 700  # no cue spans a longer gap between words
_LINGER_MS = 200  # after its last word, where the next cue leaves room
_MIN_CUE_MS = 200
_READING_MS = 50  # a column
_SENTENCE_END = re.compile(r"[.!?…。！？।؟]\W*$")
_CLAUSE_END = re.compile(r"[,;:—–、，；：،]\W*$")
_ABBREVIATION = re.compile(r"\W*(Mr|Mrs|Ms|Dr|St|Prof|[A-HJ-Z])\.$")
_UNTIMED_WORD = re.compile(r"\s*(?:[\u3040-\u9fff][^\w\s]*|[^\s\u3040-\u9fff]+)")

# What a division into cues costs.
_CUE_COST = 3
_CLAUSE_BREAK_COST = 3  # a break after a sentence is free
_MID_CLAUSE_BREAK_COST = 10
_SENTENCE_INSIDE_COST = 4
_LENGTH_COST = 0.002  # times the square of a cue's words; evens out what no punctuation divides


class CueWord(NamedTuple):
    text: str  # with its leading space
    start_ms: int
    end_ms: int


@dataclass
class Cue:
    start_ms: int
    end_ms: int
    lines: list[list[CueWord]]
    channel: int | None

    @property
    def reading_ms(self) -> int:
        return _READING_MS * sum(cell_len(line_text(line)) for line in self.lines)


def line_text(words: list[CueWord]) -> str:
    return "".join(word.text for word in words).strip()


def _spread(texts: list[str], start_ms: int, end_ms: int) -> Iterator[CueWord]:
    """Times in proportion to length, where there are no better."""
    offsets = [0, *accumulate(map(len, texts))]
    n_characters = max(offsets[-1], 1)
    times = [start_ms + (end_ms - start_ms) * offset // n_characters for offset in offsets]
    for text, (start, end) in zip(texts, pairwise(times), strict=True):
        yield CueWord(text, start, end)


def _timed_words(segment: Segment) -> list[CueWord]:
    text_of_words = "".join(word.word for word in segment.words)
    if text_of_words.strip() == segment.text.strip():
        return [CueWord(word.word, round(word.start * 1000), round(word.end * 1000)) for word in segment.words]

    # It has no word times, or its text was corrected by hand.
    start_ms = round(segment.start * 1000)
    slowest_ms = 1000 + 4 * _READING_MS * cell_len(segment.text)
    end_ms = min(round(segment.end * 1000), start_ms + slowest_ms)
    return list(_spread(_UNTIMED_WORD.findall(segment.text), start_ms, end_ms))


def _cue_words(segment: Segment, width: int) -> Iterator[CueWord]:
    for word in _timed_words(segment):
        text = word.text.replace("\0", " ")  # a reader in C would stop there
        parts = chop_cells(" ".join(text.split()), width)  # a word wider than a line has to be cut
        if not parts:
            continue
        if text[0].isspace():
            parts[0] = f" {parts[0]}"
        end_ms = min(word.end_ms, word.start_ms + MAX_CUE_MS)
        yield from _spread(parts, word.start_ms, end_ms)


def _break_cost(word: CueWord) -> int:
    """Of ending a line or a cue after this word."""
    if _SENTENCE_END.search(word.text) and not _ABBREVIATION.match(word.text):
        return 0
    if _CLAUSE_END.search(word.text):
        return _CLAUSE_BREAK_COST
    return _MID_CLAUSE_BREAK_COST


def _wrap(words: list[CueWord], width: int) -> list[list[CueWord]]:
    lines: list[list[CueWord]] = []
    n_columns = 0
    for word in words:
        n_columns += cell_len(word.text)
        if lines and n_columns <= width:
            lines[-1].append(word)
        else:
            lines.append([word])
            n_columns = cell_len(word.text.lstrip())
    return lines


def _balanced_lines(words: list[CueWord], width: int) -> list[list[CueWord]]:
    """Two lines are made about even, and break at a clause where one is near."""
    lines = _wrap(words, width)
    if len(lines) != 2:
        return lines
    costs = {}
    for cut in range(1, len(words)):
        widest = max(cell_len(line_text(words[:cut])), cell_len(line_text(words[cut:])))
        if widest <= width:
            costs[cut] = widest + _break_cost(words[cut - 1])
    if not costs:
        return lines
    cut = min(costs, key=costs.__getitem__)
    return [words[:cut], words[cut:]]


def _last_word_fits(words: list[CueWord], label: list[CueWord], options: SubtitleOptions) -> bool:
    """Whether a cue that holds the other words can take the last one too."""
    if len(words) == 1:
        return True
    if words[-1].start_ms - words[-2].end_ms > PAUSE_MS:
        return False
    if words[-1].end_ms - words[0].start_ms > MAX_CUE_MS:
        return False
    return len(_wrap(label + words, options.max_line_width)) <= options.max_line_count


def _split_into_cues(words: list[CueWord], label: list[CueWord], options: SubtitleOptions) -> list[list[CueWord]]:
    """The cheapest division into cues that fit, by dynamic programming."""
    max_words = options.max_words_per_line or len(words)
    break_costs = [_break_cost(word) for word in words]
    best = [(0.0, 0)] + [(math.inf, 0)] * len(words)  # cost up to each word, and where its last cue starts
    for first in range(len(words)):
        cost_before, _ = best[first]
        inside_cost = 0
        last_end = min(first + max_words, len(words))
        for end in range(first + 1, last_end + 1):
            if not _last_word_fits(words[first:end], label, options):
                break
            break_cost = break_costs[end - 1]
            length_cost = _LENGTH_COST * (end - first) ** 2
            cost = cost_before + _CUE_COST + inside_cost + break_cost + length_cost
            best[end] = min(best[end], (cost, first))
            if break_cost == 0:
                inside_cost += _SENTENCE_INSIDE_COST

    groups = []
    end = len(words)
    while end:
        _, first = best[end]
        groups.append(words[first:end])
        end = first
    return groups[::-1]


def _channel_cues(segments: list[Segment], channel: int | None, options: SubtitleOptions) -> Iterator[Cue]:
    width = options.max_line_width
    words: list[CueWord] = []
    for segment in segments:
        if segment.channel == channel:
            words += _cue_words(segment, width)
    label = [] if channel is None else [CueWord(f"[channel {channel}]", 0, 0)]
    for group in _split_into_cues(words, label, options):
        if label:
            group[0] = group[0]._replace(text=f" {group[0].text.lstrip()}")
        lines = _balanced_lines(label + group, width)
        yield Cue(group[0].start_ms, group[-1].end_ms + _LINGER_MS, lines, channel)


def _earliest_end_ms(cue: Cue, following: Cue) -> int:
    if cue.channel == following.channel:
        end_ms = min(cue.start_ms + _MIN_CUE_MS, cue.end_ms - _LINGER_MS)
    else:  # two speakers at once take turns, each for long enough to be read
        end_ms = min(cue.start_ms + cue.reading_ms, cue.end_ms)
    return max(end_ms, cue.start_ms + 1)


def _remove_overlaps(cues: list[Cue]) -> None:
    for cue, following in pairwise(cues):
        earliest_end_ms = _earliest_end_ms(cue, following)
        if following.start_ms < earliest_end_ms:
            if following.channel is not None:
                following.end_ms = max(following.end_ms, earliest_end_ms + following.reading_ms)
            following.start_ms = earliest_end_ms
        cue.end_ms = min(cue.end_ms, following.start_ms)


def make_cues(segments: list[Segment], options: SubtitleOptions) -> list[Cue]:
    cues: list[Cue] = []
    for channel in dict.fromkeys(segment.channel for segment in segments):
        cues += _channel_cues(segments, channel, options)
    cues.sort(key=lambda cue: cue.start_ms)
    _remove_overlaps(cues)
    for cue in cues:
        cue.end_ms = max(cue.end_ms, cue.start_ms + 1)
        cue.end_ms = min(cue.end_ms, cue.start_ms + MAX_CUE_MS)
    return cues
