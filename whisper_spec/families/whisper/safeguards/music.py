"""For a moment the VAD may take music for a voice. The model then suspects silence, but is sure of an "Oh"."""

from whisper_spec.families.whisper.attempt import Attempt
from whisper_spec.families.whisper.safeguards.safeguard import Rejection, Safeguard
from whisper_spec.window import Result

_MOMENT_SECONDS = 2.0


class Music(Safeguard):
    def reject(self, attempt: Attempt) -> Rejection | None:
        audio = self.audio
        is_a_moment = audio.speech is not None and audio.speech_seconds() < _MOMENT_SECONDS
        if not (attempt.suspects_silence and is_a_moment and audio.has_background):
            return None
        return Rejection(Result(), overrules_earlier_attempts=True)
