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
_CUE_COST, _SENTENCE_INSIDE_COST = 3, 4  # against `_break_cost`


class Shown(NamedTuple):
    text: str  # with its leading space
    start_ms: int
    end_ms: int


@dataclass
class Cue:
    start_ms: int
    end_ms: int
    lines: list[list[Shown]]
    channel: int | None

    @property
    def reading_ms(self) -> int:
        return _READING_MS * sum(cell_len(line_text(line)) for line in self.lines)


def line_text(words: list[Shown]) -> str:
    return "".join(word.text for word in words).strip()


def _spread(texts: list[str], start_ms: int, end_ms: int) -> Iterator[Shown]:
    """Times in proportion to length, where there are no better."""
    marks = [0, *accumulate(map(len, texts))]
    times = [start_ms + (end_ms - start_ms) * mark // max(marks[-1], 1) for mark in marks]
    return (Shown(text, *span) for text, span in zip(texts, pairwise(times), strict=True))


def _shown_words(segment: Segment, width: int) -> Iterator[Shown]:
    words: Iterator[Shown] = (Shown(w.word, round(w.start * 1000), round(w.end * 1000)) for w in segment.words)
    if "".join(word.word for word in segment.words).strip() != segment.text.strip():  # untimed, or corrected by hand
        start_ms, end_ms = round(segment.start * 1000), round(segment.end * 1000)
        slowest_ms = 1000 + 4 * _READING_MS * cell_len(segment.text)
        words = _spread(_UNTIMED_WORD.findall(segment.text), start_ms, min(end_ms, start_ms + slowest_ms))
    for word in words:
        text = word.text.replace("\0", " ")  # a reader in C would stop there
        if parts := chop_cells(" ".join(text.split()), width):  # a word wider than a line has to be cut
            parts[0] = " " * text[0].isspace() + parts[0]
            yield from _spread(parts, word.start_ms, min(word.end_ms, word.start_ms + MAX_CUE_MS))


def _break_cost(word: Shown) -> int:
    if _SENTENCE_END.search(word.text) and not _ABBREVIATION.match(word.text):
        return 0
    return 3 if _CLAUSE_END.search(word.text) else 10


def _wrap(words: list[Shown], width: int) -> list[list[Shown]]:
    lines: list[list[Shown]] = []
    used = 0
    for word in words:
        if lines and (used := used + cell_len(word.text)) <= width:
            lines[-1].append(word)
        else:
            lines.append([word])
            used = cell_len(word.text.lstrip())
    return lines


def _balanced(words: list[Shown], width: int) -> list[list[Shown]]:
    """Two lines are made about even, and break at a clause where one is near."""
    if len(lines := _wrap(words, width)) != 2:
        return lines
    widths = {cut: [cell_len(line_text(part)) for part in (words[:cut], words[cut:])] for cut in range(1, len(words))}
    fitting = [cut for cut, pair in widths.items() if max(pair) <= width] or [len(lines[0])]
    cut = min(fitting, key=lambda cut: max(widths[cut]) + _break_cost(words[cut - 1]))
    return [words[:cut], words[cut:]]


def _split(words: list[Shown], label: list[Shown], options: SubtitleOptions) -> Iterator[list[Shown]]:
    """The cheapest division into cues that fit. The small cost of length evens out what no punctuation divides."""
    breaks = [_break_cost(word) for word in words]
    best = [(0.0, 0)] + [(math.inf, 0)] * len(words)  # cost up to each word, and where its last cue starts
    for first in range(len(words)):
        inside = 0
        for end in range(first + 1, min(first + (options.max_words_per_line or len(words)), len(words)) + 1):
            if end > first + 1 and (
                words[end - 1].start_ms - words[end - 2].end_ms > PAUSE_MS
                or words[end - 1].end_ms - words[first].start_ms > MAX_CUE_MS
                or len(_wrap(label + words[first:end], options.max_line_width)) > options.max_line_count
            ):
                break
            cost = best[first][0] + _CUE_COST + inside + breaks[end - 1] + 0.002 * (end - first) ** 2
            best[end] = min(best[end], (cost, first))
            inside += _SENTENCE_INSIDE_COST * (breaks[end - 1] == 0)
    bounds = [len(words)]
    while bounds[-1]:
        bounds.append(best[bounds[-1]][1])
    return (words[first:end] for first, end in pairwise(reversed(bounds)))


def make_cues(segments: list[Segment], options: SubtitleOptions) -> list[Cue]:
    cues, width = [], options.max_line_width
    for channel in dict.fromkeys(segment.channel for segment in segments):
        words = [word for s in segments if s.channel == channel for word in _shown_words(s, width)]
        label = [] if channel is None else [Shown(f"[channel {channel}]", 0, 0)]
        for group in _split(words, label, options):
            if label:
                group[0] = group[0]._replace(text=f" {group[0].text.lstrip()}")
            cues.append(Cue(group[0].start_ms, group[-1].end_ms + _LINGER_MS, _balanced(label + group, width), channel))

    cues.sort(key=lambda cue: cue.start_ms)
    for cue, following in pairwise(cues):
        if cue.channel == following.channel:
            held_until = min(cue.start_ms + _MIN_CUE_MS, max(cue.end_ms - _LINGER_MS, cue.start_ms + 1))
        else:  # two speakers at once take turns, each for long enough to be read
            held_until = max(min(cue.start_ms + cue.reading_ms, cue.end_ms), cue.start_ms + 1)
        if following.start_ms < held_until:
            if following.channel is not None:
                following.end_ms = max(following.end_ms, held_until + following.reading_ms)
            following.start_ms = held_until
        cue.end_ms = min(cue.end_ms, following.start_ms)
    for cue in cues:
        cue.end_ms = min(max(cue.end_ms, cue.start_ms + 1), cue.start_ms + MAX_CUE_MS)
    return cues
