"""From the clock of a window that was joined across pauses, back to its recording's."""

import math
from bisect import bisect
from collections import defaultdict

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.transcript.decoded import DecodedSegment, DecodedWord, Timing


def on_recording_clock(segments: list[DecodedSegment], audio: Excerpt, keeps_word_times: bool) -> list[DecodedSegment]:
    """No segment of the result reaches across a pause that was left out."""
    for segment in segments:
        segment.start, segment.end = _recording_span(segment.start, segment.end, audio)
        for word in segment.words:
            if word.timing and keeps_word_times:
                start, end = _recording_span(word.timing.start, word.timing.end, audio)
                word.timing = Timing(start, end, word.timing.probability)
            else:
                word.timing = None
    return segments


def split_at_seams(segment: DecodedSegment, audio: Excerpt) -> list[DecodedSegment]:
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


def _recording_span(start: float, end: float, audio: Excerpt) -> tuple[float, float]:
    """A span that strays over a seam stays on the side that has more of its speech."""
    for seam in audio.seams:
        if start <= seam.seconds < end:
            if audio.speech_seconds(seam.seconds, end) <= audio.speech_seconds(start, seam.seconds):
                end = seam.seconds
            else:
                start = math.nextafter(seam.seconds, math.inf)
    return audio.recording_seconds(start), audio.recording_seconds(end)
