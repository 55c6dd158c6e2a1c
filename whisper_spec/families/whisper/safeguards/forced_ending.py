"""A last segment that `EarlyStop` may have forced the model to write is improbable, though the window as a whole is
not. It is removed, so that `SkippedSpeech` makes a child window of its sound, which is judged alone."""

from statistics import fmean

from whisper_spec.families.whisper.attempt import Attempt
from whisper_spec.families.whisper.safeguards.safeguard import Safeguard
from whisper_spec.families.whisper.safeguards.skipped_speech import skipped_parts
from whisper_spec.window import Result


class ForcedEnding(Safeguard):
    def repair(self, result: Result, kept: Attempt) -> None:
        *earlier, last = result.segments
        row, limit = kept.row, self.options.logprob_threshold
        if self.window.depth or not earlier or limit is None or kept.is_improbable or not row.has_end_token:
            return
        was_forced = bool(last.opening) and last.opening[-1] < row.speech_until
        n_own_tokens = len(last.tokens) - len(last.opening) + 1  # with the end of text
        if not was_forced or fmean(row.logprobs[-n_own_tokens:]) >= limit:
            return
        parts = skipped_parts(earlier, self.audio, unfinished=False)
        if any(part.end_seconds > last.start + 1 for part in parts):
            result.segments = earlier
