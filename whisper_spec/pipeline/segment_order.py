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
        self._pending: dict[int | None, list[Passage]] = defaultdict(list)  # by channel
        self._decoded_until: dict[int | None, float] = defaultdict(float)
        self._last_word_end: dict[int | None, float] = defaultdict(float)
        self._last_start = 0.0
        self._n_segments = 0

    def add(self, audio: Excerpt, passages: list[Passage]) -> None:
        channel = audio.channel
        self._pending[channel] = stitch(
            self._pending[channel], passages, audio.start_seconds, self._decoded_until[channel]
        )
        self._decoded_until[channel] = audio.recording_seconds(audio.end_seconds)

    def release(self, settled_seconds: float) -> Iterator[Segment]:
        """The segments that no window starting at `settled_seconds` or later can change or precede."""
        while waiting := [channel for channel, pending in self._pending.items() if pending]:
            channel = min(waiting, key=lambda channel: (self._pending[channel][0].start, channel or 0))
            limit_seconds = settled_seconds
            if self._decoded_until[channel] > settled_seconds:  # the next window may overlap this channel's last
                limit_seconds -= _SEAM_SECONDS
            if self._pending[channel][0].end > limit_seconds:
                return
            passage = self._pending[channel].pop(0)
            yield self._segment(passage)

    def _segment(self, passage: Passage) -> Segment:
        words = list(self._words(passage))
        if words:
            start, end = words[0].start, words[-1].end
        else:
            start, end = _floor_to_milliseconds(passage.start), _floor_to_milliseconds(passage.end)
        start = max(start, self._last_start)
        segment = Segment(
            id=self._n_segments,
            start=start,
            end=max(end, start),
            text=passage.text,
            tokens=passage.tokens,
            words=words,
            **vars(passage.scores),
        )
        self._last_start = start
        self._n_segments += 1
        return segment

    def _words(self, passage: Passage) -> Iterator[Word]:
        """In order, even across the seam of two windows."""
        channel = passage.scores.channel
        for piece in passage.pieces:
            if not piece.timing:
                continue
            latest = _floor_to_milliseconds(self._decoded_until[channel])
            start = min(_floor_to_milliseconds(piece.timing.start), latest)
            start = max(start, self._last_word_end[channel], self._last_start)
            end = min(_floor_to_milliseconds(piece.timing.end), latest)
            end = max(end, start)
            self._last_word_end[channel] = end
            yield Word(piece.text, start, end, piece.timing.probability)


def _floor_to_milliseconds(seconds: float) -> float:
    """Rounding up could pass the recording's end."""
    return int(seconds * 1000 + 1e-6) / 1000
