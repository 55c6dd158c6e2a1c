"""`format_timestamp`, which both peers export."""

from whisper_spec.errors import OptionError
from whisper_spec.transcript.subtitles import cue_clock


def format_timestamp(seconds: float, always_include_hours: bool = False, decimal_marker: str = ".") -> str:
    if seconds < 0:
        raise OptionError(f"A timestamp cannot be negative, as {seconds} is.")
    text = cue_clock(round(seconds * 1000), decimal_marker)
    return text if always_include_hours else text.removeprefix("00:")
