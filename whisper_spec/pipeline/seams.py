"""From the clock of a window that was joined across pauses, back to its recording's."""

import math

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.transcript.passages import Passage, Timing

_STRAY_SECONDS = 0.2  # of speech, which a timestamp may take from its neighbour


def move_to_recording_clock(passages: list[Passage], audio: Excerpt) -> None:
    for passage in passages:
        passage.start, passage.end = _recording_span(passage.start, passage.end, audio)
        for piece in passage.pieces:
            if piece.timing:
                start, end = _recording_span(piece.timing.start, piece.timing.end, audio)
                piece.timing = Timing(start, end, piece.timing.probability)


def _recording_span(start: float, end: float, audio: Excerpt) -> tuple[float, float]:
    """An end that reaches over a seam, but not into the speech beyond it, stays on this side."""
    for seam in audio.seams:
        if start <= seam.seconds < end:
            if audio.speech_seconds(seam.seconds, end) < _STRAY_SECONDS:
                end = seam.seconds
            elif audio.speech_seconds(start, seam.seconds) < _STRAY_SECONDS:
                start = math.nextafter(seam.seconds, math.inf)
    return audio.recording_seconds(start), audio.recording_seconds(end)
