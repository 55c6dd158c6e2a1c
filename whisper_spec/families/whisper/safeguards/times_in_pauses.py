"""Whisper often starts a segment where the last one ended. Ends that lie in a pause are moved in to the speech."""

from whisper_spec.families.whisper.attempt import Attempt
from whisper_spec.families.whisper.safeguards.safeguard import Safeguard
from whisper_spec.window import Result

MARGIN_SECONDS = 0.2  # kept on either side of the speech
_MIN_OVERLAP_SECONDS = 0.1  # speech that reaches less far into a segment belongs to its neighbour


class TimesInPauses(Safeguard):
    def repair(self, result: Result, kept: Attempt) -> None:
        for segment in result.segments:
            earliest = segment.start + _MIN_OVERLAP_SECONDS
            latest = segment.end - _MIN_OVERLAP_SECONDS
            spans = [(start, end) for start, end in self.audio.speech_spans if end > earliest and start < latest]
            if spans:
                segment.start = max(segment.start, spans[0][0] - MARGIN_SECONDS)
                segment.end = min(segment.end, spans[-1][1] + MARGIN_SECONDS)
