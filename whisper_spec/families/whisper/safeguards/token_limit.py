"""The text does not fit in the decoder, and no temperature makes it shorter. Each half is decoded alone."""

from whisper_spec.families.whisper.attempt import Attempt
from whisper_spec.families.whisper.safeguards.safeguard import Rejection, Safeguard


class TokenLimit(Safeguard):
    def reject(self, attempt: Attempt) -> Rejection | None:
        if not attempt.row.hit_limit or attempt.row.is_capped or not self.may_split:
            return None
        return Rejection(self.window.split(self.audio.halves()))
