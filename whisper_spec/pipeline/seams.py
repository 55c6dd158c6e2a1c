"""From the clock of a window that was joined across pauses, back to its recording's."""

import math
from bisect import bisect
from collections import defaultdict

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.transcript.passages import Passage, Piece, Timing


def on_recording_clock(passages: list[Passage], audio: Excerpt, keeps_word_times: bool) -> list[Passage]:
    """No passage of the result reaches across a pause that was left out."""
    parts = [part for passage in passages for part in _split_at_seams(passage, audio)]
    for part in parts:
        part.start, part.end = _recording_span(part.start, part.end, audio)
        for piece in part.pieces:
            if piece.timing and keeps_word_times:
                start, end = _recording_span(piece.timing.start, piece.timing.end, audio)
                piece.timing = Timing(start, end, piece.timing.probability)
            else:
                piece.timing = None
    return parts


def _split_at_seams(passage: Passage, audio: Excerpt) -> list[Passage]:
    seams = [seam.seconds for seam in audio.seams_in_speech(passage.start, passage.end)]
    if not seams:
        return [passage]
    pieces_by_stretch: dict[int, list[Piece]] = defaultdict(list)
    stretch = 0
    for piece in passage.pieces:
        if piece.timing:
            stretch = max(bisect(seams, (piece.timing.start + piece.timing.end) / 2), stretch)
        pieces_by_stretch[stretch].append(piece)

    starts = [passage.start, *(math.nextafter(seconds, math.inf) for seconds in seams)]
    ends = [*seams, passage.end]
    parts = [Passage(starts[index], ends[index], pieces, passage.scores) for index, pieces in pieces_by_stretch.items()]
    parts[0].opening = passage.opening
    parts[-1].closing = passage.closing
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
