"""A model that was fine-tuned without timestamps closes no segment, or gives times that its text cannot fit in."""

from whisper_spec.families.whisper.attempt import Attempt
from whisper_spec.families.whisper.safeguards.safeguard import Safeguard
from whisper_spec.families.whisper.segments import as_one_segment, least_seconds
from whisper_spec.window import Result


class UnusableTimes(Safeguard):
    guards_single_pass = True

    def repair(self, result: Result, kept: Attempt) -> None:
        segments = result.segments
        timed_seconds = sum(segment.end - segment.start for segment in segments)
        needed_seconds = min(sum(map(least_seconds, segments)), self.audio.seconds / 2)
        if segments[0].closing and timed_seconds >= needed_seconds:
            return
        result.segments = [as_one_segment(segments, self.audio)]
        result.has_times = False
        if not kept.row.hit_limit:
            result.warnings.append("The model gave no usable timestamps, so some segments have their window's bounds.")
