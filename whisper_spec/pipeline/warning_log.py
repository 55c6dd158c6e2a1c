"""A recording's warnings."""

import warnings
from collections.abc import Iterable, Iterator

from whisper_spec.errors import WhisperSpecWarning
from whisper_spec.languages import NAMES
from whisper_spec.times import moment
from whisper_spec.window import Window

_PLAIN_SHARE = 0.75
PLAIN_SECONDS = 3.0  # on less speech, Whisper is often sure of the wrong language
_MAX_NO_SPEECH_PROB = 0.5


class WarningLog:
    """Raises each distinct warning once, and keeps it for the transcript."""

    def __init__(self, recording_name: str, max_kept: int | None = None) -> None:
        """With `max_kept`, the oldest are forgotten, as they must be in a session that lasts for days."""
        self.n_raised = 0
        self._max_kept = max_kept
        self._name = recording_name
        self._messages: dict[str, None] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._messages)

    def extend(self, messages: Iterable[str]) -> None:
        for message in messages:
            if message not in self._messages:
                self._messages[message] = None
                self.n_raised += 1
                if self._max_kept and len(self._messages) > self._max_kept:
                    del self._messages[next(iter(self._messages))]
                warnings.warn(f"{self._name}: {message}", WhisperSpecWarning, stacklevel=2)

    def since(self, n_raised: int) -> list[str]:
        n_new = self.n_raised - n_raised
        return list(self._messages)[-n_new:] if n_new else []

    def review(self, window: Window) -> None:
        """Takes the warnings of a finished window and its children, and adds those that any family is due."""
        self.extend(self._other_language(window))
        for each in window.with_descendants():
            self.extend(each.result.warnings)
            self.extend(_missing_text(each))

    def _other_language(self, window: Window) -> Iterator[str]:
        """For a window that is plainly not in its recording's language. Each language gets one."""
        shares, no_speech_prob = window.detection
        if not shares or window.options.multilingual or (no_speech_prob or 0.0) >= _MAX_NO_SPEECH_PROB:
            return
        heard = window.detection.likeliest_language
        is_plain = shares[heard] >= _PLAIN_SHARE and window.audio.speech_seconds() >= PLAIN_SECONDS
        opening = f"Some speech is in {NAMES[heard].title()},"
        if heard != window.language and is_plain and not any(message.startswith(opening) for message in self):
            yield (
                f"{opening} first at {moment(window.audio.start_seconds)}, but is transcribed as "
                f"{NAMES[str(window.language)].title()}. --multilingual follows changes of language."
            )


def _missing_text(window: Window) -> Iterator[str]:
    audio, result = window.audio, window.result
    if result.segments or result.children or any(attempt.overflowed for attempt in result.attempts):
        return
    if not audio.surely_has_speech:
        return
    start = audio.recording_seconds(audio.speech_spans[0][0])
    end = audio.recording_seconds(audio.speech_spans[-1][1])
    yield f"What sounds like speech from {moment(start)} to {moment(end)} gave no text."
