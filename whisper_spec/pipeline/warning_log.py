"""A recording's warnings."""

import warnings
from collections.abc import Iterable, Iterator

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.errors import WhisperSpecWarning
from whisper_spec.times import moment
from whisper_spec.window import Window

_MIN_WORD_SECONDS = 0.2
_MIN_UNSURE_SECONDS = 1.0  # without the VAD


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
        for each in window.with_descendants():
            self.extend(each.result.warnings)
            self.extend(_missing_text(each))


def _missing_text(window: Window) -> Iterator[str]:
    audio, result = window.audio, window.result
    has_text = result.segments or result.children or any(attempt.overflowed for attempt in result.attempts)
    parts = [audio] if audio.surely_has_speech and not has_text else filter(_is_worth_a_warning, result.left_out)
    for part in parts:
        start, end = audio.recording_seconds(part.speech_spans[0][0]), audio.recording_seconds(part.speech_spans[-1][1])
        yield f"What sounds like speech from {moment(start)} to {moment(end)} gave no text."


def _is_worth_a_warning(left_out: Excerpt) -> bool:
    if left_out.speech is None:
        return left_out.seconds >= _MIN_UNSURE_SECONDS
    return left_out.surely_has_speech and left_out.speech_seconds() >= _MIN_WORD_SECONDS
