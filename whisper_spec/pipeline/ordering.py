"""From finished windows, in any channel, to numbered segments in order of time."""

from collections import defaultdict
from collections.abc import Iterator

from whisper_spec.audio.window import Window
from whisper_spec.pipeline.stitching import stitch
from whisper_spec.pipeline.task import Task
from whisper_spec.transcript import Segment, Word
from whisper_spec.whisper.passages import Passage

_SEAM_SECONDS = 0.5  # a passage that ends this near to where a later window starts may yet lose words to it


def family_passages(task: Task) -> list[Passage]:
    """A window's passages, with its children's put in where they belong."""
    joined: list[Passage] = []
    rest = list(task.passages)
    heard_until = task.window.start_seconds
    for child in task.children:
        start, end = child.window.start_seconds, child.window.end_seconds
        earlier = [passage for passage in rest if passage.start + passage.end < start + end]
        if earlier:
            joined = stitch(joined, earlier, earlier[0].start, heard_until)
            rest, heard_until = rest[len(earlier) :], earlier[-1].end
        joined = stitch(joined, family_passages(child), start, heard_until)
        heard_until = end
    return stitch(joined, rest, rest[0].start, heard_until) if rest else joined


class SegmentOrder:
    def __init__(self) -> None:
        self._held: dict[int | None, list[Passage]] = defaultdict(list)  # by channel
        self._heard_until: dict[int | None, float] = defaultdict(float)
        self._last_word_end: dict[int | None, float] = defaultdict(float)
        self._last_start = 0.0
        self._count = 0

    def add(self, window: Window, passages: list[Passage]) -> None:
        channel = window.channel
        self._held[channel] = stitch(self._held[channel], passages, window.start_seconds, self._heard_until[channel])
        self._heard_until[channel] = window.end_seconds

    def release(self, settled_seconds: float) -> Iterator[Segment]:
        """The segments that no window starting at `settled_seconds` or later can change or precede."""
        while waiting := [channel for channel, held in self._held.items() if held]:
            channel = min(waiting, key=lambda channel: (self._held[channel][0].start, channel or 0))
            overlaps = self._heard_until[channel] > settled_seconds
            if self._held[channel][0].end > settled_seconds - _SEAM_SECONDS * overlaps:
                return
            yield self._segment(self._held[channel].pop(0))

    def _segment(self, passage: Passage) -> Segment:
        words = list(self._words(passage))
        start, end = (words[0].start, words[-1].end) if words else map(_milliseconds_down, (passage.start, passage.end))
        self._last_start = start = max(start, self._last_start)
        self._count += 1
        spoken = {"text": passage.text, "tokens": passage.tokens, "words": words, **vars(passage.scores)}
        return Segment(self._count - 1, start=start, end=max(end, start), **spoken)

    def _words(self, passage: Passage) -> Iterator[Word]:
        """In order, even across the seam of two windows."""
        channel = passage.scores.channel
        for piece in passage.pieces:
            if piece.timing:
                latest = _milliseconds_down(self._heard_until[channel])
                start, end = (min(_milliseconds_down(time), latest) for time in piece.timing[:2])
                start = max(start, self._last_word_end[channel], self._last_start)
                self._last_word_end[channel] = end = max(end, start)
                yield Word(piece.text, start, end, piece.timing.probability)


def _milliseconds_down(seconds: float) -> float:
    """Rounding up could pass the recording's end."""
    return int(seconds * 1000 + 1e-6) / 1000
