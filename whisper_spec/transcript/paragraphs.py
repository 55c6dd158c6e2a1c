"""A transcript for reading, in paragraphs: as plain text, and as Markdown."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from rich.cells import cell_len

from whisper_spec.options import SubtitleOptions
from whisper_spec.times import clock
from whisper_spec.transcript.boundaries import ends_sentence, one_line
from whisper_spec.transcript.corrections import spelled, timed_words
from whisper_spec.transcript.layout import label
from whisper_spec.transcript.segments import Segment, Word, Writable

_MID_SENTENCE_PAUSES = 2  # a pause within a sentence has to be this many times as long
_MAX_COLUMNS = 900  # about a minute of speech
_MARKDOWN_INLINE = re.compile(r"[\\`*_\[\]<>&~|$]")
_MARKDOWN_BLOCK = re.compile(r"^(?=[-+#=])|^\d+(?=[.)](\s|$))")


class Paragraph(NamedTuple):
    start: float
    label: str
    text: str


def _make_paragraphs(segments: list[Segment], pause_seconds: float) -> Iterator[Paragraph]:
    spoken = (segment for segment in segments if segment.text.strip())
    for (_, speaker), turn in groupby(spoken, key=lambda segment: (segment.channel, label(segment))):
        words = [word for segment in turn for word in timed_words(segment)]
        for run in _between_pauses(words, pause_seconds):
            for paragraph in _short_enough(run):
                yield Paragraph(paragraph[0].start, speaker, one_line(spelled(paragraph)))


def ends_paragraph(text: str, silent_seconds: float, pause_seconds: float) -> bool:
    needed_seconds = pause_seconds if ends_sentence(text) else _MID_SENTENCE_PAUSES * pause_seconds
    return round(silent_seconds, 3) >= needed_seconds


def _between_pauses(words: list[Word], pause_seconds: float) -> Iterator[list[Word]]:
    first = 0
    for index, (word, following) in enumerate(pairwise(words), 1):
        if ends_paragraph(word.word, following.start - word.end, pause_seconds):
            yield words[first:index]
            first = index
    yield words[first:]


def _short_enough(words: list[Word]) -> Iterator[list[Word]]:
    """Speech with no long pause is divided at its best one, away from either end."""
    if len(words) < 4 or cell_len(spelled(words)) <= _MAX_COLUMNS:
        yield words
        return

    def merit(cut: int) -> tuple[bool, float, int]:
        word, following = words[cut - 1], words[cut]
        return ends_sentence(word.word), round(following.start - word.end, 2), -abs(2 * cut - len(words))

    margin = len(words) // 4
    cut = max(range(margin, len(words) - margin), key=merit)
    yield from _short_enough(words[:cut])
    yield from _short_enough(words[cut:])


def _written(paragraphs: list[Paragraph], time_marks: bool) -> str:
    blocks = []
    for paragraph in paragraphs:
        mark = f"[{clock(paragraph.start, hour_digits=2)}]" if time_marks else ""
        parts = filter(None, (mark, paragraph.label, paragraph.text))
        blocks.append(" ".join(parts) + "\n")
    return "\n".join(blocks)


def _escape_markdown(text: str) -> str:
    inline = _MARKDOWN_INLINE.sub(r"\\\g<0>", text)
    return _MARKDOWN_BLOCK.sub(r"\g<0>\\", inline, count=1)


def plain_paragraphs(transcript: Writable, layout: SubtitleOptions) -> str:
    return _written(list(_make_paragraphs(transcript.segments, layout.paragraph_pause)), layout.time_marks)


def markdown(transcript: Writable, layout: SubtitleOptions) -> str:
    escaped = []
    for paragraph in _make_paragraphs(transcript.segments, layout.paragraph_pause):
        bold = f"**{_escape_markdown(paragraph.label)}**" if paragraph.label else ""
        escaped.append(paragraph._replace(label=bold, text=_escape_markdown(paragraph.text)))
    return _written(escaped, layout.time_marks)
