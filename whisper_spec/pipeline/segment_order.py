"""From finished windows, in any channel, to numbered segments in order of time."""

from collections import defaultdict
from collections.abc import Iterator

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.pipeline.stitching import stitch
from whisper_spec.transcript.passages import Passage
from whisper_spec.transcript.segments import Segment, Word

_SEAM_SECONDS = 0.5  # a passage that ends this near to where a later window starts may yet lose words to it


class SegmentOrder:
    def __init__(self) -> None:
        self._held: dict[int | None, list[Passage]] = defaultdict(list)  # by channel
        self._heard_until: dict[int | None, float] = defaultdict(float)
        self._last_word_end: dict[int | None, float] = defaultdict(float)
        self._last_start = 0.0
        self._count = 0

    def add(self, audio: Excerpt, passages: list[Passage]) -> None:
        channel = audio.channel
        self._held[channel] = stitch(self._held[channel], passages, audio.start_seconds, self._heard_until[channel])
        self._heard_until[channel] = audio.end_seconds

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
        if words:
            start, end = words[0].start, words[-1].end
        else:
            start, end = _milliseconds_down(passage.start), _milliseconds_down(passage.end)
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
