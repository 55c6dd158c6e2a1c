"""What a transcription returns, and the formats that it is written in."""

from whisper_spec.transcript.segments import Segment, Word
from whisper_spec.transcript.stats import Stats
from whisper_spec.transcript.transcript import Transcript

__all__ = ["Segment", "Stats", "Transcript", "Word"]
