"""What every format does to segments before it writes them: names, unspoken words, and the offset."""

import warnings
from dataclasses import replace

from whisper_spec.errors import OptionError, WhisperSpecWarning
from whisper_spec.options import DecodeOptions, SubtitleOptions
from whisper_spec.transcript.corrections import spelled, timed_words
from whisper_spec.transcript.segments import Segment


def check_channel_names(layout: SubtitleOptions, options: DecodeOptions) -> None:
    """Before the work, which would give no channels to name."""
    if layout.names and not options.split_channels:
        raise OptionError("--channel-names names the channels of --split-channels. Give that too.")


def laid_out(segments: list[Segment], layout: SubtitleOptions, output_format: str) -> list[Segment]:
    names = dict(enumerate(layout.names))
    if names:
        if segments and all(segment.channel is None for segment in segments):
            _warn(f"The {output_format} has no channels to name. Transcribe with --split-channels.")
        segments = [_named(segment, names) for segment in segments]
    if output_format in ("srt", "vtt") and any(word.is_unspoken for segment in segments for word in segment.words):
        _warn(f"The {output_format} leaves out the text that was not heard, which has no time to be shown in.")
        segments = [_without_unspoken(segment) for segment in segments]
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


def _without_unspoken(segment: Segment) -> Segment:
    if not any(word.is_unspoken for word in segment.words):
        return segment
    words = [word for word in timed_words(segment) if not word.is_unspoken]
    return replace(segment, text=spelled(words), words=words)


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
