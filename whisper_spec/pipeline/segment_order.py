"""From finished windows, in any channel, to numbered segments in order of time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.pipeline.stitching import stitch
from whisper_spec.transcript.decoded import DecodedSegment
from whisper_spec.transcript.segments import Segment, Word

_MIN_SECONDS = 0.04  # of a segment, whose words the model may all have placed at one moment
_SEAM_SECONDS = 0.5  # a segment that ends this near to where a later window starts may yet lose words to it


class SegmentOrder:
    def __init__(self) -> None:
        self._pending: dict[int | None, list[DecodedSegment]] = defaultdict(list)  # by channel
        self._decoded_until: dict[int | None, float] = defaultdict(float)
        self._last_word_end: dict[int | None, float] = defaultdict(float)
        self._last_start = 0.0
        self._n_segments = 0

    def add(self, audio: Excerpt, segments: list[DecodedSegment]) -> None:
        channel = audio.channel
        self._pending[channel] = stitch(
            self._pending[channel], segments, audio.start_seconds, self._decoded_until[channel]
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
            decoded = self._pending[channel].pop(0)
            yield self._segment(decoded)

    def _segment(self, decoded: DecodedSegment) -> Segment:
        words = list(self._words(decoded))
        if words:
            start, end = words[0].start, words[-1].end
        else:
            start, end = _floor_to_milliseconds(decoded.start), _floor_to_milliseconds(decoded.end)
        channel = decoded.scores.channel
        start = max(start, self._last_start)
        if end - start < _MIN_SECONDS:
            end = _floor_to_milliseconds(min(start + _MIN_SECONDS, self._decoded_until[channel]))
            start = max(min(start, _floor_to_milliseconds(end - _MIN_SECONDS)), 0.0)
            if words:
                words[0] = replace(words[0], start=start)
                words[-1] = replace(words[-1], end=end)
                self._last_word_end[channel] = end
        segment = Segment(
            id=self._n_segments,
            start=start,
            end=end,
            text=decoded.text,
            tokens=decoded.tokens,
            words=words,
            **vars(decoded.scores),
        )
        self._last_start = start
        self._n_segments += 1
        return segment

    def _words(self, decoded: DecodedSegment) -> Iterator[Word]:
        """In order, even across the seam of two windows."""
        channel = decoded.scores.channel
        for word in decoded.words:
            if not word.timing:
                continue
            latest = _floor_to_milliseconds(self._decoded_until[channel])
            start = min(_floor_to_milliseconds(word.timing.start), latest)
            start = max(start, self._last_word_end[channel], self._last_start)
            end = min(_floor_to_milliseconds(word.timing.end), latest)
            end = max(end, start)
            self._last_word_end[channel] = end
            yield Word(word.text, start, end, word.timing.probability)


def _floor_to_milliseconds(seconds: float) -> float:
    """Rounding up could pass the recording's end."""
    return int(seconds * 1000 + 1e-6) / 1000
