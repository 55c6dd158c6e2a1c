"""Whisper's own rule for silence, which `--no-speech-threshold` sets."""

from whisper_spec.families.whisper.attempt import Attempt
from whisper_spec.families.whisper.safeguards.safeguard import Rejection, Safeguard
from whisper_spec.window import Result


class Silence(Safeguard):
    def reject(self, attempt: Attempt) -> Rejection | None:
        if not attempt.is_silence:
            return None
        return Rejection(Result(), overrules_earlier_attempts=True)
