"""What every format does to segments before it writes them: the offset, and the channels' names."""

import warnings
from dataclasses import replace

from whisper_spec.errors import WhisperSpecWarning
from whisper_spec.options import SubtitleOptions
from whisper_spec.transcript.corrections import spelled, timed_words
from whisper_spec.transcript.segments import Segment


def laid_out(segments: list[Segment], layout: SubtitleOptions, output_format: str) -> list[Segment]:
    names = dict(enumerate(layout.names))
    if names:
        if segments and all(segment.channel is None for segment in segments):
            _warn(f"The {output_format} has no channels to name. Transcribe with --split-channels.")
        segments = [_named(segment, names) for segment in segments]
    if layout.offset_seconds:
        kept = _after(segments, -layout.offset_seconds)
        if kept != segments:
            seconds = -layout.offset_seconds
            _warn(f"The {output_format} leaves out the speech in the first {seconds:g} s, which the offset cuts off.")
        segments = [_shifted(segment, layout.offset_seconds) for segment in kept]
    return segments


def label(segment: Segment) -> str:
    """Who speaks, as it is written before the text. Empty if that is not known."""
    if segment.speaker_name:
        return f"{segment.speaker_name}:"
    return "" if segment.channel is None else f"[channel {segment.channel}]"


def _warn(message: str) -> None:
    warnings.warn(message, WhisperSpecWarning, stacklevel=3)


def _named(segment: Segment, names: dict[int, str]) -> Segment:
    if segment.channel is None or not names.get(segment.channel):
        return segment
    return replace(segment, speaker=names[segment.channel])


def _after(segments: list[Segment], seconds: float) -> list[Segment]:
    """Without the words that have ended by then."""
    kept = []
    for segment in segments:
        if segment.start >= seconds:
            kept.append(segment)
            continue
        words = timed_words(segment)
        later = [word for word in words if word.end > seconds]
        if len(later) == len(words):
            kept.append(segment)
        elif later:
            timed = later if segment.words else []
            kept.append(replace(segment, start=later[0].start, text=spelled(later), words=timed))
    return kept


def _shifted(segment: Segment, offset_seconds: float) -> Segment:
    def moved(seconds: float) -> float:
        return max(round(seconds + offset_seconds, 3), 0.0)

    words = [replace(word, start=moved(word.start), end=moved(word.end)) for word in segment.words]
    seek = max(segment.seek + round(100 * offset_seconds), 0)
    return replace(segment, seek=seek, start=moved(segment.start), end=moved(segment.end), words=words)
