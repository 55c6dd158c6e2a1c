"""From a recording's decoded windows, in whatever order they finish, to its segments."""

import math
from bisect import bisect
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.errors import FileError
from whisper_spec.pipeline.resuming import FinishedWindow, Journal
from whisper_spec.pipeline.stitching import stitch
from whisper_spec.times import moment
from whisper_spec.transcript.chinese_script import ChineseScript
from whisper_spec.transcript.decoded import DecodedSegment, DecodedWord, Timing
from whisper_spec.transcript.replacements import Replacements
from whisper_spec.transcript.segments import Segment, Word
from whisper_spec.window import Result, Window

_MAX_PREVIOUS_TOKENS = 512
_MAX_TRUSTED_TEMPERATURE = 0.5  # doubtful text would mislead the next window
_MIN_SECONDS = 0.04  # of a segment, whose words the model may all have placed at one moment
_SEAM_SECONDS = 0.5  # a segment that ends this near to where a later window starts may yet lose words to it
_MIN_WARNED_SECONDS = 0.2  # of speech whose text was left out
_MIN_WARNED_SECONDS_WITHOUT_VAD = 1.0


class Assembler:
    def __init__(self, journal: Journal | None, replacements: Replacements, warn: Callable[[list[str]], None]) -> None:
        self.open_windows: deque[Window] = deque()  # in the order in which they were cut
        self.segments: list[Segment] = []
        self.position_seconds = 0.0  # all before this is transcribed
        self.previous_tokens: dict[int | None, list[int]] = defaultdict(list)  # each channel's text so far
        self.used_replacements: set[str] = set()
        self.error: FileError | None = None  # of the replacement list; no text follows it
        self.script = ChineseScript()
        self._journal = journal
        self._replacements = replacements
        self._warn = warn
        self._restored: dict[Window, FinishedWindow] = {}
        self._order = _SegmentOrder()

    def expect(self, window: Window) -> FinishedWindow | None:
        """Keeps a new window's place. If the journal has it, it needs no decoding, and its result is returned."""
        self.open_windows.append(window)
        restored = self._journal.find(window.audio) if self._journal else None
        if restored:
            window.finish(Result())
            self._restored[window] = restored
            self.collect()
        return restored

    def collect(self) -> list[tuple[Window, list[Segment]]]:
        """Takes the finished windows at the front. Returns each with the segments that it has made final."""
        collected = []
        while self.open_windows and self.open_windows[0].done:
            window = self.open_windows.popleft()
            finished = self._restored.pop(window, None) or self._finish(window)
            self._warn(finished.warnings)
            self.previous_tokens[window.audio.channel] = finished.previous_tokens
            self.script.convert(finished.segments, window.options.script)
            self._order.add(window.audio, finished.segments)
            collected.append((window, self.release(window.settled_seconds)))
            reached_seconds = min(window.audio.recording_seconds(window.audio.end_seconds), window.settled_seconds)
            self.position_seconds = max(self.position_seconds, reached_seconds)
        return collected

    def release(self, settled_seconds: float = math.inf) -> list[Segment]:
        """Adds to `segments`, and returns, those that no window starting at `settled_seconds` or later can change."""
        ordered = self._order.release(settled_seconds)
        try:
            corrected = [self._replacements.in_segment(segment, self.used_replacements) for segment in ordered]
        except FileError as error:
            self.error = error
        if self.error:
            return []
        self.segments += corrected
        return corrected

    def _finish(self, window: Window) -> FinishedWindow:
        _after_children(window)
        warnings = [message for each in window.with_descendants() for message in _warnings_of(each)]
        previous_tokens = self._text_so_far(window) if window.options.condition_on_previous_text else []
        segments = _joined_segments(window)
        _put_on_recording_clock(segments, window)
        votes = window.vote.seconds_by_language
        finished = FinishedWindow(segments, window.vote.decided, previous_tokens, warnings, votes)
        if self._journal:
            self._journal.add(window.audio, finished)
        return finished

    def _text_so_far(self, window: Window) -> list[int]:
        segments = sorted(window.all_segments(), key=lambda segment: segment.start)
        if any(segment.scores.temperature > _MAX_TRUSTED_TEMPERATURE for segment in segments):
            return []
        earlier = self.previous_tokens[window.audio.channel][-_MAX_PREVIOUS_TOKENS:]
        return earlier + [token for segment in segments for token in segment.tokens]


def _after_children(window: Window) -> None:
    """Makes the choices that waited for its children's text, and puts the children in order of time."""
    result = window.result
    for child in result.children:
        _after_children(child)
    for choose in result.after_children:
        choose()
    result.children.sort(key=lambda child: child.audio.first_sample)


def _warnings_of(window: Window) -> Iterator[str]:
    """Its family's own, and one for each stretch of sure speech that gave no text."""
    audio, result = window.audio, window.result
    yield from result.warnings
    has_text = result.segments or result.children or any(attempt.overflowed for attempt in result.attempts)
    parts = [audio] if audio.surely_has_speech and not has_text else filter(_is_worth_a_warning, result.left_out)
    for part in parts:
        start, end = audio.recording_seconds(part.speech_spans[0][0]), audio.recording_seconds(part.speech_spans[-1][1])
        yield f"What sounds like speech from {moment(start)} to {moment(end)} gave no text."


def _is_worth_a_warning(left_out: Excerpt) -> bool:
    if left_out.speech is None:
        return left_out.seconds >= _MIN_WARNED_SECONDS_WITHOUT_VAD
    return left_out.surely_has_speech and left_out.speech_seconds() >= _MIN_WARNED_SECONDS


def _joined_segments(window: Window) -> list[DecodedSegment]:
    """A window's segments, with its children's put in where they belong."""
    joined: list[DecodedSegment] = []
    rest = [part for segment in window.result.segments for part in _split_at_seams(segment, window.audio)]
    heard_until = window.audio.start_seconds
    for child in window.result.children:
        start, end = child.audio.start_seconds, child.audio.end_seconds
        earlier = [segment for segment in rest if segment.start + segment.end < start + end]
        if earlier:
            joined = stitch(joined, earlier, earlier[0].start, heard_until)
            rest, heard_until = rest[len(earlier) :], earlier[-1].end
        joined = stitch(joined, _joined_segments(child), start, heard_until)
        heard_until = end
    return stitch(joined, rest, rest[0].start, heard_until) if rest else joined


def _split_at_seams(segment: DecodedSegment, audio: Excerpt) -> list[DecodedSegment]:
    """A seam is where a window was joined across a pause that it leaves out. No segment may reach across one."""
    seams = [seam.seconds for seam in audio.seams_in_speech(segment.start, segment.end)]
    if not seams:
        return [segment]
    words_by_stretch: dict[int, list[DecodedWord]] = defaultdict(list)
    stretch = 0
    for word in segment.words:
        if word.timing:
            stretch = max(bisect(seams, (word.timing.start + word.timing.end) / 2), stretch)
        words_by_stretch[stretch].append(word)

    starts = [segment.start, *(math.nextafter(seconds, math.inf) for seconds in seams)]
    ends = [*seams, segment.end]
    parts = [
        DecodedSegment(starts[index], ends[index], words, segment.scores) for index, words in words_by_stretch.items()
    ]
    parts[0].opening = segment.opening
    parts[-1].closing = segment.closing
    return parts


def _put_on_recording_clock(segments: list[DecodedSegment], window: Window) -> None:
    for segment in segments:
        segment.start, segment.end = _recording_span(segment.start, segment.end, window.audio)
        for word in segment.words:
            if word.timing and window.options.word_timestamps:
                start, end = _recording_span(word.timing.start, word.timing.end, window.audio)
                word.timing = Timing(start, end, word.timing.probability)
            else:
                word.timing = None


def _recording_span(start: float, end: float, audio: Excerpt) -> tuple[float, float]:
    """A span that strays over a seam stays on the side that has more of its speech."""
    for seam in audio.seams:
        if start <= seam.seconds < end:
            if audio.speech_seconds(seam.seconds, end) <= audio.speech_seconds(start, seam.seconds):
                end = seam.seconds
            else:
                start = math.nextafter(seam.seconds, math.inf)
    return audio.recording_seconds(start), audio.recording_seconds(end)


class _SegmentOrder:
    """From finished windows, in any channel, to numbered segments in order of time."""

    def __init__(self) -> None:
        self._pending: dict[int | None, list[DecodedSegment]] = defaultdict(list)  # by channel
        self._decoded_until: dict[int | None, float] = defaultdict(float)
        self._last_word_end: dict[int | None, float] = defaultdict(float)
        self._last_start = 0.0
        self._ids = count()

    def add(self, audio: Excerpt, segments: list[DecodedSegment]) -> None:
        channel = audio.channel
        shared = audio.start_seconds, self._decoded_until[channel]
        self._pending[channel] = stitch(self._pending[channel], segments, *shared)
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
            yield self._segment(self._pending[channel].pop(0))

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
        self._last_start = start
        text, tokens, scores = decoded.text, decoded.tokens, vars(decoded.scores)
        return Segment(id=next(self._ids), start=start, end=end, text=text, tokens=tokens, words=words, **scores)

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
