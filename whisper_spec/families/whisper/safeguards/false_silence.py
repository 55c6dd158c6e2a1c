"""The model takes a window for silence, where the VAD heard several utterances. Each is then decoded alone."""

from whisper_spec.families.whisper.attempt import Attempt
from whisper_spec.families.whisper.safeguards.safeguard import MIN_UTTERANCE_SECONDS, Rejection, Safeguard

_MIN_SPEECH_SECONDS = 2.0


class FalseSilence(Safeguard):
    def reject(self, attempt: Attempt) -> Rejection | None:
        if not (attempt.is_silence and self.options.fallback and self.may_split):
            return None
        utterances = self.audio.utterances(MIN_UTTERANCE_SECONDS)
        if self.audio.speech_seconds() < _MIN_SPEECH_SECONDS or len(utterances) < 2:
            return None
        return Rejection(self.window.split(utterances), overrules_earlier_attempts=True)
