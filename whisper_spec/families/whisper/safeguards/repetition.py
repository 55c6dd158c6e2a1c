"""The text repeats itself, so the window is decoded in parts.

Only the sound can tell a loop from speech that really repeats. Heard in parts, such speech gives the same text again,
whereas an attempt at a higher temperature would pass the thresholds by dropping some of it."""

from whisper_spec.families.whisper.attempt import Attempt
from whisper_spec.families.whisper.safeguards.safeguard import MIN_UTTERANCE_SECONDS, Rejection, Safeguard


class Repetition(Safeguard):
    def reject(self, attempt: Attempt) -> Rejection | None:
        repeats = attempt.row.looped or (self.options.fallback and attempt.is_repetitive)
        if not repeats or not self.may_split:
            return None
        parts = self.audio.utterances(MIN_UTTERANCE_SECONDS)
        if len(parts) < 2 or attempt.row.hit_limit:
            parts = self.audio.halves()
        return Rejection(self.window.split(parts))
