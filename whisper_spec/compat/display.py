"""What both peers show their users: timestamps, and a progress bar."""

from collections.abc import Iterator

from whisper_spec.errors import OptionError
from whisper_spec.times import clock
from whisper_spec.transcript import Segment


def format_timestamp(seconds: float, always_include_hours: bool = False, decimal_marker: str = ".") -> str:
    if seconds < 0:
        raise OptionError(f"A timestamp cannot be negative, as {seconds} is.")
    text = clock(round(seconds * 1000) / 1000, decimals=3, hour_digits=2).replace(".", decimal_marker)
    return text if always_include_hours else text.removeprefix("00:")


def with_progress(segments: Iterator[Segment], duration: float) -> Iterator[Segment]:
    from whisper_spec.system.progress import Progress

    with Progress(is_guest=True) as progress:
        progress.advance("Transcribing", 0, duration)
        for segment in segments:
            progress.advance("Transcribing", segment.end, duration)
            yield segment
        progress.advance("Transcribing", duration, duration)
