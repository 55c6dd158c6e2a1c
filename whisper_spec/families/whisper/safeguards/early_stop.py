"""Whisper opens a segment and stops when it takes the speech for cut off. Our windows end in a pause, so it is made to
go on. That gives the text for a few more steps, where a child window would cost a whole encoder pass."""

import numpy as np

from whisper_spec.audio.excerpt import FRAME_SECONDS, to_frames
from whisper_spec.families.whisper.row import WhisperRow
from whisper_spec.families.whisper.safeguards.safeguard import Safeguard
from whisper_spec.families.whisper.vocabulary import SECONDS_PER_TIMESTAMP

SURE_SPEECH_SECONDS = 1.0  # less than this after a timestamp may be the end of the word before it


class EarlyStop(Safeguard):
    def prepare(self, row: WhisperRow) -> None:
        if self.audio.speech is None:
            return
        speech_frames = np.flatnonzero(self.audio.speech)
        n_needed = to_frames(SURE_SPEECH_SECONDS)
        if len(speech_frames) >= n_needed:
            seconds = self.audio.lead_seconds + speech_frames[-n_needed] * FRAME_SECONDS
            row.speech_until = self.vocabulary.first_timestamp + int(seconds / SECONDS_PER_TIMESTAMP)
