"""Deciding a recording's language on its first half minute of speech."""

from collections import defaultdict, deque

from whisper_spec.pipeline.resuming import FinishedWindow
from whisper_spec.window import Purpose, Vote, Window

CLEAR_SECONDS = 3.0  # on less speech, Whisper is often sure of the wrong language
_DECIDING_SECONDS = 30.0
_MIN_SHARE = 0.001  # of the likeliest language's; it keeps a journal's lines short
# Windows wait with their encoder output, and hold back all text. Past these, they take the leader so far.
_MAX_WAITING_SECONDS = 150.0
_MAX_WAITING_WINDOWS = 32


def vote_weight(window: Window) -> float:
    no_speech_prob = window.detection.no_speech_prob or 0.0
    speech_prob = max(1 - no_speech_prob, 1e-3)  # with the VAD off, a jingle counts as speech
    return window.audio.speech_seconds() * speech_prob


class LanguageVote:
    """Each window votes with its length of speech, and waits for the result. Each channel has its own."""

    def __init__(self) -> None:
        self.decided: dict[int | None, str] = {}
        self.waiting: list[Window] = []
        self.released: deque[Window] = deque()  # these have their language
        self._votes: dict[int | None, dict[str, float]] = defaultdict(lambda: defaultdict(float))

    def holds(self, window: Window) -> bool:
        return window in self.waiting or window in self.released

    def cast(self, window: Window) -> None:
        channel = window.audio.channel
        if not self._has_all_votes(channel):  # a resumed run may know the language, and not yet its share
            weight = vote_weight(window)
            shares = window.detection.language_shares
            least = _MIN_SHARE * max(shares.values())
            window.vote = Vote({language: weight * share for language, share in shares.items() if share >= least})
            self._count(channel, window.vote.seconds_by_language)
        if window.purpose is not Purpose.LANGUAGE_VOTE:
            self.waiting.append(window)
        if self._has_waited_enough():
            self.release()

    def restore(self, channel: int | None, finished: FinishedWindow) -> None:
        """For a window that an interrupted run had finished."""
        if finished.fixed_language:
            self.decided.setdefault(channel, finished.fixed_language)
        self._count(channel, finished.votes)

    def share_of(self, language: str | None) -> float | None:
        """Of all channels' votes. None if there were none."""
        total = sum(sum(tally.values()) for tally in self._votes.values())
        return sum(tally.get(str(language), 0.0) for tally in self._votes.values()) / total if total else None

    def close(self) -> None:
        """At the recording's end."""
        for window in self.waiting:
            if window.audio.channel not in self.decided:
                self.decided[window.audio.channel] = self._leader(window.audio.channel)
        self.release()

    def _count(self, channel: int | None, votes: dict[str, float]) -> None:
        tally = self._votes[channel]
        for language, seconds in votes.items():
            tally[language] += seconds
        if self._has_all_votes(channel):
            self.decided.setdefault(channel, self._leader(channel))

    def _has_all_votes(self, channel: int | None) -> bool:
        return sum(self._votes[channel].values()) >= _DECIDING_SECONDS

    def release(self) -> None:
        for window in self.waiting:
            channel = window.audio.channel
            window.vote = window.vote._replace(decided=self.decided.get(channel))
            window.language = self.decided.get(channel) or self._leader(channel)
        self.released += self.waiting
        self.waiting = []

    def _leader(self, channel: int | None) -> str:
        votes = self._votes[channel]
        return max(votes, key=votes.__getitem__)

    def _has_waited_enough(self) -> bool:
        audios = [window.audio for window in self.waiting]
        return (
            all(audio.channel in self.decided for audio in audios)
            or len(audios) >= _MAX_WAITING_WINDOWS
            or sum(audio.seconds for audio in audios) >= _MAX_WAITING_SECONDS
        )
