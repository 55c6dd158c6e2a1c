"""Laying words out as subtitle cues: which words each holds, its lines, and when it is shown."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

from rich.cells import cell_len

from whisper_spec.options import SubtitleOptions
from whisper_spec.transcript.boundaries import is_right_to_left
from whisper_spec.transcript.cue_words import (
    ABBREVIATION_BREAK_COST,
    MAX_CUE_MS,
    PAUSE_MS,
    SENTENCE_BREAK_COST,
    CueWord,
    cue_words,
    line_text,
    with_unheard_words_timed,
)
from whisper_spec.transcript.layout import label
from whisper_spec.transcript.segments import Segment

_LINGER_MS = 200  # after its last word, where the next cue leaves room
_MIN_CUE_MS = 200
_VIDEO_FRAME_MS = 40  # a shorter cue may never be shown
_READING_MS = 50  # for each column, which is 20 characters a second
_MAX_LEAD_MS = 500  # before its first word

# What a division into cues costs, beside its breaks.
_CUE_COST = 3
_SENTENCE_INSIDE_COST = 4
_LENGTH_COST = 0.002  # times the square of a cue's words; evens out what no punctuation divides
_LONE_WORD_COST = 5
_LONE_SHORT_WORD_COST = 40
_HURRY_COST = 0.01  # for each millisecond that a cue lacks to be read


@dataclass
class Cue:
    start_ms: int
    end_ms: int
    lines: list[list[CueWord]]  # with the label, unless `voice` stands for it
    reading_ms: int  # of its words
    label: str  # empty if the speaker is not known
    voice: str | None = None  # for WebVTT's <v>
    is_right_to_left: bool = False

    @property
    def is_heard(self) -> bool:
        return any(word.is_heard for line in self.lines for word in line)

    @property
    def turn_ms(self) -> int:
        """Where speakers take turns, the label has to be read too."""
        return sum(map(_reading_ms, self.lines))


def _reading_ms(words: list[CueWord]) -> int:
    return _READING_MS * cell_len(line_text(words))


def _unbroken(words: list[CueWord], width: int) -> list[list[CueWord]]:
    """An abbreviation stays on the line of the word after it, if a line can hold both."""
    groups: list[list[CueWord]] = []
    for word in words:
        is_bound = bool(groups) and groups[-1][-1].break_cost == ABBREVIATION_BREAK_COST
        if is_bound and cell_len(line_text([*groups[-1], word])) <= width:
            groups[-1].append(word)
        else:
            groups.append([word])
    return groups


def _wrap(words: list[CueWord], width: int) -> list[list[CueWord]]:
    lines: list[list[CueWord]] = []
    n_columns = 0
    for group in _unbroken(words, width):
        text = "".join(word.text for word in group)
        n_columns += cell_len(text)
        if lines and n_columns <= width:
            lines[-1] += group
        else:
            lines.append(group)
            n_columns = cell_len(text.lstrip())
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
            costs[cut] = widest + words[cut - 1].break_cost
    if not costs:
        return lines
    cut = min(costs, key=costs.__getitem__)
    return [words[:cut], words[cut:]]


def _last_word_fits(words: list[CueWord], prefix: list[CueWord], options: SubtitleOptions) -> bool:
    """Whether a cue that holds the other words can take the last one too."""
    if len(words) == 1:
        return True
    if words[-1].start_ms - words[-2].end_ms > PAUSE_MS:
        return False
    if words[-1].end_ms - words[0].start_ms > MAX_CUE_MS:
        return False
    return len(_wrap(prefix + words, options.max_line_width)) <= options.max_line_count


def _cue_cost(words: list[CueWord], first: int, end: int) -> float:
    """Of a cue that holds `words[first:end]`."""
    *inner, last = words[first:end]
    cost = _CUE_COST + last.break_cost + _LENGTH_COST * (end - first) ** 2
    cost += _SENTENCE_INSIDE_COST * sum(word.break_cost == SENTENCE_BREAK_COST for word in inner)

    opens_sentence = first == 0 or words[first - 1].break_cost == SENTENCE_BREAK_COST
    is_sentence = opens_sentence and last.break_cost == SENTENCE_BREAK_COST
    if not inner and not is_sentence:
        cost += _LONE_SHORT_WORD_COST if last.is_short else _LONE_WORD_COST

    if end < len(words):
        available_ms = words[end].start_ms - words[first].start_ms
        cost += _HURRY_COST * max(_reading_ms(words[first:end]) - available_ms, 0)
    return cost


def _split_into_cues(words: list[CueWord], prefix: list[CueWord], options: SubtitleOptions) -> list[list[CueWord]]:
    """The cheapest division into cues that fit, by dynamic programming."""
    max_words = options.max_words_per_line or len(words)
    best = [(0.0, 0)] + [(math.inf, 0)] * len(words)  # cost up to each word, and where its last cue starts
    for first in range(len(words)):
        cost_before, _ = best[first]
        last_end = min(first + max_words, len(words))
        for end in range(first + 1, last_end + 1):
            if not _last_word_fits(words[first:end], prefix, options):
                break
            cost = cost_before + _cue_cost(words, first, end)
            best[end] = min(best[end], (cost, first))

    groups = []
    end = len(words)
    while end:
        _, first = best[end]
        groups.append(words[first:end])
        end = first
    return groups[::-1]


def _speaker_cues(segments: list[Segment], options: SubtitleOptions, has_voices: bool) -> Iterator[Cue]:
    width = options.max_line_width
    speaker = label(segments[0])
    voice = segments[0].speaker_name if has_voices and options.speaker_labels else None
    prefix = [CueWord(speaker, 0, 0, is_heard=False)] if speaker and options.speaker_labels and not voice else []
    for group in _split_into_cues(cue_words(segments, width), prefix, options):
        if prefix:
            group[0] = group[0]._replace(text=f" {group[0].text.lstrip()}")
        lines = _balanced_lines(prefix + group, width)
        direction = is_right_to_left([word.text for word in group], segments[0].language)
        yield Cue(
            group[0].start_ms, group[-1].end_ms + _LINGER_MS, lines, _reading_ms(group), speaker, voice, direction
        )


def make_cues(segments: list[Segment], options: SubtitleOptions, has_voices: bool = False) -> list[Cue]:
    """`has_voices`: the format can name a speaker outside the text."""
    by_channel = defaultdict(list)
    for segment in with_unheard_words_timed(segments):
        by_channel[segment.channel].append(segment)
    turns = [list(spoken) for own in by_channel.values() for _, spoken in groupby(own, key=label)]
    cues = [cue for spoken in turns for cue in _speaker_cues(spoken, options, has_voices)]
    cues.sort(key=lambda cue: cue.start_ms)
    _settle_times(cues)
    return cues


def _settle_times(cues: list[Cue]) -> None:
    """Never two at once, and each for long enough to be read. `cues` are in order of their starts."""
    _remove_overlaps(cues)
    for cue in cues:
        cue.end_ms = max(cue.end_ms, cue.start_ms + _VIDEO_FRAME_MS)
        cue.end_ms = min(cue.end_ms, cue.start_ms + MAX_CUE_MS)
    _lengthen_into_pauses(cues)
    for cue in cues:  # WebVTT allows no cue without a length
        cue.end_ms = max(cue.end_ms, cue.start_ms + 1)


def _earliest_end_ms(cue: Cue, following: Cue) -> int:
    if not cue.is_heard:  # however much text was not heard, it barely delays the speech after it
        latest_ms = max(cue.start_ms, cue.lines[-1][-1].end_ms + _MIN_CUE_MS)
        return min(cue.start_ms + (_VIDEO_FRAME_MS if following.is_heard else 1), latest_ms)
    if cue.label == following.label:
        end_ms = min(cue.start_ms + _MIN_CUE_MS, cue.end_ms - _LINGER_MS)
    else:  # two speakers at once take turns, each for long enough to be read
        end_ms = min(cue.start_ms + cue.turn_ms, cue.end_ms)
    return max(end_ms, cue.start_ms + _VIDEO_FRAME_MS)


def _remove_overlaps(cues: list[Cue]) -> None:
    for cue, following in pairwise(cues):
        earliest_end_ms = _earliest_end_ms(cue, following)
        if following.start_ms < earliest_end_ms:
            if following.label:
                following.end_ms = max(following.end_ms, earliest_end_ms + following.turn_ms)
            following.start_ms = earliest_end_ms
        cue.end_ms = min(cue.end_ms, following.start_ms)


def _lengthen_into_pauses(cues: list[Cue]) -> None:
    """A cue that is too fast stays on, and failing that comes early. Except the first: live cues may precede it."""
    for index, cue in enumerate(cues):
        needed_ms = min(cue.reading_ms, MAX_CUE_MS)
        cue.end_ms = max(cue.end_ms, cue.start_ms + needed_ms)
        if index + 1 < len(cues):
            cue.end_ms = min(cue.end_ms, cues[index + 1].start_ms)
        if index:
            earliest_ms = max(cues[index - 1].end_ms, cue.start_ms - _MAX_LEAD_MS)
            cue.start_ms = min(cue.start_ms, max(cue.end_ms - needed_ms, earliest_ms))
