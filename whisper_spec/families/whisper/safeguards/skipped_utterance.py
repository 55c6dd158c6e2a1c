"""Whisper may pass over a short utterance that stands alone, such as a "yes" between two sentences. That is too little
for `SkippedSpeech`, and may lie inside a segment. The utterance is decoded again, as a child window."""

from bisect import bisect
from collections.abc import Iterator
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
        heard = list(self._spans_heard(result))
        for start, end in pairwise(bounds):
            if len(bounds) > 2 and self._is_skipped(start, end, heard):
                certain_seconds = tuple(seconds for seconds in audio.certain_seconds if start <= seconds < end)
                utterance = replace(audio.between(start, end), certain_seconds=certain_seconds)
                if utterance.surely_has_speech:  # alone, a cough would become "Thank you."
                    result.children.append(self.window.child(utterance))

    def _utterance_bounds(self) -> list[float]:
        """The window's ends, its seams, and the middle of each other long pause."""
        audio = self.audio
        bounds = [audio.start_seconds]
        for (_, pause_start), (pause_end, _) in pairwise(audio.speech_spans):
            seams = [seam.seconds for seam in audio.seams if pause_start <= seam.seconds <= pause_end]
            if seams or pause_end - pause_start >= _PAUSE_SECONDS:
                bounds.append(seams[0] if seams else (pause_start + pause_end) / 2)
        return [*bounds, audio.end_seconds]

    def _spans_heard(self, result: Result) -> Iterator[tuple[float, float]]:
        """Those of children and segments. Of a segment across seams, only the parts that hold a word."""
        for child in result.children:
            yield child.audio.start_seconds, child.audio.end_seconds
        for segment in result.segments:
            seams = [seam.seconds for seam in self.audio.seams_in_speech(segment.start, segment.end)]
            timings = [word.timing for word in segment.words if word.timing]
            with_words = {bisect(seams, (timing.start + timing.end) / 2) for timing in timings}
            for index, part in enumerate(pairwise([segment.start, *seams, segment.end])):
                if not seams or index in with_words:
                    yield part

    def _is_skipped(self, start: float, end: float, heard: list[tuple[float, float]]) -> bool:
        shared_seconds = [self.audio.speech_seconds(max(first, start), min(last, end)) for first, last in heard]
        return max(shared_seconds, default=0.0) < _MIN_SHARED_SECONDS <= self.audio.speech_seconds(start, end)
