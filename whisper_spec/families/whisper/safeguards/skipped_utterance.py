"""Whisper may pass over a short utterance that stands alone, such as a "yes" between two sentences. That is too little
for `SkippedSpeech`, and may lie inside a segment. The window is divided, so that the utterance is heard alone."""

from dataclasses import replace
from itertools import pairwise

from whisper_spec.families.whisper.safeguards.safeguard import Safeguard
from whisper_spec.window import Result

_PAUSE_SECONDS = 0.8
_MIN_SHARED_SECONDS = 0.1  # of speech; a segment that has less of an utterance only strays into it


class SkippedUtterance(Safeguard):
    def review(self, result: Result) -> None:
        audio = self.audio
        if audio.speech is None or not result.segments or not self.may_add_children:
            return
        bounds = self._utterance_bounds()
        skipped = [(start, end) for start, end in pairwise(bounds) if self._is_skipped(start, end, result)]
        if len(bounds) > 2 and skipped:
            cuts = sorted({bounds[0], bounds[-1]}.union(*skipped))
            parts = [replace(audio.between(start, end), is_certain=audio.is_certain) for start, end in pairwise(cuts)]
            result.start_again_with(self.window.split(parts).children)

    def _utterance_bounds(self) -> list[float]:
        """The window's ends, its seams, and the middle of each other long pause."""
        audio = self.audio
        bounds = [audio.start_seconds]
        for (_, pause_start), (pause_end, _) in pairwise(audio.speech_spans):
            seams = [seam.seconds for seam in audio.seams if pause_start <= seam.seconds <= pause_end]
            if seams or pause_end - pause_start >= _PAUSE_SECONDS:
                bounds.append(seams[0] if seams else (pause_start + pause_end) / 2)
        return [*bounds, audio.end_seconds]

    def _is_skipped(self, start: float, end: float, result: Result) -> bool:
        if self.audio.speech_seconds(start, end) < _MIN_SHARED_SECONDS:
            return False
        spans = [(child.audio.start_seconds, child.audio.end_seconds) for child in result.children]
        for segment in result.segments:
            if not self.audio.seams_in_speech(segment.start, segment.end):
                spans.append((segment.start, segment.end))
            elif any(start <= (word.timing.start + word.timing.end) / 2 < end for word in segment.words if word.timing):
                return False
        shared_seconds = (self.audio.speech_seconds(max(first, start), min(last, end)) for first, last in spans)
        return max(shared_seconds, default=0.0) < _MIN_SHARED_SECONDS
