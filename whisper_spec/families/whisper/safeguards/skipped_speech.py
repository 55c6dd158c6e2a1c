"""Speech that lies outside every segment is decoded again, as a child window."""

import numpy as np

from whisper_spec.audio.excerpt import FRAME_SECONDS, Excerpt, frame_levels, to_frames
from whisper_spec.families.whisper.attempt import Attempt
from whisper_spec.families.whisper.safeguards.early_stop import SURE_SPEECH_SECONDS
from whisper_spec.families.whisper.safeguards.safeguard import Safeguard
from whisper_spec.families.whisper.safeguards.times_in_pauses import MARGIN_SECONDS
from whisper_spec.families.whisper.segments import least_seconds
from whisper_spec.transcript.decoded import DecodedSegment
from whisper_spec.window import Result

_SKIPPED_SPEECH_SECONDS = 1.5  # less than this outside every segment is the imprecision of timestamps
_UNFINISHED_SPEECH_SECONDS = 0.25
_LOUD_SHARE = 0.2  # of the level of a window's loud frames
_REWIND_SECONDS = 0.6


class SkippedSpeech(Safeguard):
    def repair(self, result: Result, kept: Attempt) -> None:
        if self.may_add_children:
            unfinished = len(result.segments[-1].closing) > 1
            result.children += map(self.window.child, skipped_parts(result.segments, self.audio, unfinished))


def skipped_parts(segments: list[DecodedSegment], audio: Excerpt, unfinished: bool) -> list[Excerpt]:
    """The parts of a window that hold speech and no text. `unfinished`: the model opened one more segment and
    stopped, which is how it asks for the rest to be decoded again."""
    text_ends = [max(segment.end, segment.start + least_seconds(segment)) for segment in segments]
    starts = [audio.start_seconds, *text_ends]
    ends = [*(segment.start for segment in segments), audio.end_seconds]
    parts = []
    for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
        if _holds_words(audio, start, end, asked_for=unfinished and index == len(segments)):
            part = audio.between(*_whole_words(audio, start, end))
            if part.seconds < audio.seconds - 0.5:
                parts.append(part)
    return parts


def _holds_words(audio: Excerpt, start: float, end: float, asked_for: bool) -> bool:
    if audio.speech is not None:
        least = _UNFINISHED_SPEECH_SECONDS if asked_for else _SKIPPED_SPEECH_SECONDS
        return audio.speech_seconds(start, end) >= least
    # Without the VAD the model must have asked, and a second must be left, or a moment as loud as its speech.
    levels = frame_levels(audio.samples)
    is_loud = levels[to_frames(start - audio.start_seconds) :] > _LOUD_SHARE * np.percentile(levels, 90)
    loud_seconds = int(is_loud.sum()) * FRAME_SECONDS
    return asked_for and (end - start >= SURE_SPEECH_SECONDS or loud_seconds >= _UNFINISHED_SPEECH_SECONDS)


def _whole_words(audio: Excerpt, start: float, end: float) -> tuple[float, float]:
    """Widens a stretch that begins or ends inside speech. Stitching later removes the words that it repeats."""
    spans = audio.speech_spans
    onset = next(a for a, b in spans if b > start + 0.15)
    offset = next(b for a, b in reversed(spans) if a < end - 0.15 or a == onset)
    return max(onset - MARGIN_SECONDS, start - _REWIND_SECONDS), min(offset + MARGIN_SECONDS, end + _REWIND_SECONDS)
