"""Deciding a recording's language on its first half minute of speech."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping

from whisper_spec.audio.clock import clock
from whisper_spec.languages import NAMES
from whisper_spec.pipeline.task import Task

_DECIDING_SECONDS = 30.0
# Windows wait with their encoder output, and hold back all text. Past these, they take the leader so far.
_MAX_WAITING_SECONDS = 150.0
_MAX_WAITING_WINDOWS = 32
_PLAIN_SHARE = 0.75
_PLAIN_SECONDS = 3.0  # Whisper is often sure, and wrong, about less


class LanguageVote:
    """Each window votes with its length of speech, and waits for the result. Each channel has its own."""

    def __init__(self) -> None:
        self.decided: dict[int | None, str] = {}
        self.waiting: list[Task] = []
        self.released: deque[Task] = deque()  # these have their language
        self._votes: dict[int | None, Counter[str]] = defaultdict(Counter)

    def cast(self, task: Task, shares: Mapping[str, float], no_speech_prob: float) -> None:
        channel = task.window.channel
        if channel not in self.decided:
            # With the VAD off, a jingle counts as speech.
            weight = task.window.speech_seconds() * max(1 - no_speech_prob, 1e-3)
            votes = self._votes[channel]
            for language, share in shares.items():
                votes[language] += weight * share  # type: ignore[assignment]
            if votes.total() >= _DECIDING_SECONDS:
                self.decided[channel] = self._leader(channel)
        self.waiting.append(task)
        if self._has_waited_enough():
            self.release()

    def release(self) -> None:
        for task in self.waiting:
            channel = task.window.channel
            task.fixed_language = self.decided.get(channel)
            task.language = task.fixed_language or self._leader(channel)
        self.released += self.waiting
        self.waiting = []

    def _leader(self, channel: int | None) -> str:
        return self._votes[channel].most_common(1)[0][0]

    def _has_waited_enough(self) -> bool:
        windows = [task.window for task in self.waiting]
        return (
            all(window.channel in self.decided for window in windows)
            or len(windows) >= _MAX_WAITING_WINDOWS
            or sum(window.seconds for window in windows) >= _MAX_WAITING_SECONDS
        )


def other_language_warning(task: Task, shares: Mapping[str, float], given: list[str]) -> str | None:
    """For a window that is plainly not in its recording's language. One a language: `given` holds those so far."""
    heard = max(shares, key=shares.__getitem__)
    if heard == task.language or shares[heard] < _PLAIN_SHARE or task.window.speech_seconds() < _PLAIN_SECONDS:
        return None
    opening = f"Some speech is in {NAMES[heard].title()}"
    if any(warning.startswith(f"{opening},") for warning in given):
        return None
    return (
        f"{opening}, first at {clock(task.window.start_seconds)}, but is transcribed as "
        f"{NAMES[str(task.language)].title()}. --multilingual follows changes of language."
    )
