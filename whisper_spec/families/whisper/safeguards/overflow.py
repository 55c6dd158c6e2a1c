"""float16 ran out of range, so the tokens mean nothing."""

from whisper_spec.families.family import overflow_result
from whisper_spec.families.whisper.attempt import Attempt
from whisper_spec.families.whisper.safeguards.safeguard import Rejection, Safeguard


class Overflow(Safeguard):
    guards_single_pass = True

    def reject(self, attempt: Attempt) -> Rejection | None:
        if not attempt.row.overflowed:
            return None
        return Rejection(overflow_result(self.audio), overrules_earlier_attempts=True)
