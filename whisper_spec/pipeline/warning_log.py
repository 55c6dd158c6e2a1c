"""A recording's warnings."""

import warnings
from collections.abc import Iterable, Iterator

from whisper_spec.audio.clock import clock
from whisper_spec.errors import WhisperSpecWarning
from whisper_spec.languages import NAMES
from whisper_spec.window import Window

_MIN_MISSED_SECONDS = 0.5  # less is a cough or a drum
_PLAIN_SHARE = 0.75
PLAIN_SECONDS = 3.0  # Whisper is often sure, and wrong, about less
_MAX_NO_SPEECH_PROB = 0.5


class WarningLog:
    """Each is raised once, and kept for the transcript."""

    def __init__(self, recording_name: str) -> None:
        self._name = recording_name
        self._messages: dict[str, None] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._messages)

    def extend(self, messages: Iterable[str]) -> None:
        for message in messages:
            if message not in self._messages:
                self._messages[message] = None
                warnings.warn(f"{self._name}: {message}", WhisperSpecWarning, stacklevel=2)

    def review(self, window: Window) -> None:
        """Takes the warnings of a finished window and its children, and adds those that any family is due."""
        self.extend(self._other_language(window))
        for each in window.with_descendants():
            self.extend(each.warnings)
            self.extend(_missing_text(each))

    def _other_language(self, window: Window) -> Iterator[str]:
        """For a window that is plainly not in its recording's language. Each language gets one."""
        shares = window.language_shares
        if not shares or window.options.multilingual or window.no_speech_prob >= _MAX_NO_SPEECH_PROB:
            return
        heard = max(shares, key=shares.__getitem__)
        is_plain = shares[heard] >= _PLAIN_SHARE and window.audio.speech_seconds() >= PLAIN_SECONDS
        opening = f"Some speech is in {NAMES[heard].title()},"
        if heard != window.language and is_plain and not any(message.startswith(opening) for message in self):
            yield (
                f"{opening} first at {clock(window.audio.start_seconds)}, but is transcribed as "
                f"{NAMES[str(window.language)].title()}. --multilingual follows changes of language."
            )


def _missing_text(window: Window) -> Iterator[str]:
    audio = window.audio
    if window.passages or window.children or any(attempt.overflowed for attempt in window.attempts):
        return
    if audio.speech is None or audio.speech_seconds() < _MIN_MISSED_SECONDS:
        return
    start = audio.recording_seconds(audio.speech_spans[0][0])
    end = audio.recording_seconds(audio.speech_spans[-1][1])
    yield f"What sounds like speech from {clock(start)} to {clock(end)} gave no text."
