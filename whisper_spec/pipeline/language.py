"""A window's language: the one given, the one that its recording votes for, or one to which the speech changes."""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import groupby, pairwise

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.pipeline.batch import Batch
from whisper_spec.pipeline.resuming import FinishedWindow
from whisper_spec.window import Detection, Purpose, Vote, Window

CLEAR_SECONDS = 3.0  # on less speech, Whisper is often sure of the wrong language
_DECIDING_SECONDS = 30.0
_MIN_SHARE = 0.001  # of the likeliest language's; it keeps a journal's lines short
# Windows wait with their encoder output, and hold back all text. Past these, they take the leader so far.
_MAX_WAITING_SECONDS = 150.0
_MAX_WAITING_WINDOWS = 32

_CONFIDENT = 0.5
_CLEAR = 0.85  # the share that it takes to leave the recording's language
_TRACE = 0.01  # a few seconds of a language give it at least this share of their window
_TRACE_OF_THE_REST = 0.4  # and this much of what the likeliest leaves. An accent spreads that over many.
_CATCH_ALLS = ("cy", "la", "nn")  # what Whisper makes of British English, and of speech that it cannot place
_MAX_NO_SPEECH_PROB = 0.5
_MIN_UTTERANCE_SECONDS = 2.0  # Whisper cannot tell the language of much less

Stretch = tuple[Excerpt, str]


def vote_weight(window: Window) -> float:
    no_speech_prob = window.detection.no_speech_prob or 0.0
    speech_prob = max(1 - no_speech_prob, 1e-3)  # with the VAD off, a jingle counts as speech
    return window.audio.speech_seconds() * speech_prob


class LanguageVote:
    """Decides a recording's language on its first half minute of speech. Each window votes with its length of
    speech, and waits for the result. Each channel has its own."""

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


def assign_language(window: Window, batch: Batch) -> None:
    """Leaves it None for the recording's vote. A window in several languages is `decoded` into children."""
    candidates = batch.models.family.candidate_languages(window.options)
    if len(candidates) == 1:
        window.language = candidates[0]
    elif window.options.multilingual and window.purpose is not Purpose.PARTIAL:
        _divide(window, _split_by_language(window, batch, None))


def follow_language(window: Window, batch: Batch) -> None:
    """For an encoded window that has the recording's language: leaves that where the speech clearly does."""
    detection, usual, audio = window.detection, str(window.language), window.audio
    if window.depth or window.options.multilingual or audio.speech_seconds() < CLEAR_SECONDS:
        return
    is_mixed = window.purpose is Purpose.TRANSCRIPT and _has_second_language(window, usual)
    if is_mixed and len(audio.utterance_bounds(_MIN_UTTERANCE_SECONDS)) > 2:
        _divide(window, _split_by_language(window, batch, usual))
    else:
        window.language = _sure_language(detection, window, usual) or usual
    if window.decoded:
        batch.evict({window})
        window.encoding = None


def _divide(window: Window, stretches: list[Stretch]) -> None:
    if len(stretches) == 1:
        ((_, window.language),) = stretches
        return
    window.finish(window.split([audio for audio, _ in stretches]))
    for child, (_, language) in zip(window.result.children, stretches, strict=True):
        child.language = language


def _may_follow(language: str, window: Window, usual: str) -> bool:
    return language not in _CATCH_ALLS or language == usual or language in window.options.languages


def _has_second_language(window: Window, usual: str) -> bool:
    shares = window.detection.language_shares
    _, *others = sorted((shares[code] for code in shares if _may_follow(code, window, usual)), reverse=True)
    return bool(others) and others[0] >= max(_TRACE, _TRACE_OF_THE_REST * sum(others))


def _sure_language(detection: Detection, window: Window, usual: str | None) -> str | None:
    language = detection.likeliest_language
    share = detection.language_shares[language]
    if usual is None or language == usual:
        return language if share >= _CONFIDENT else None
    is_speech = (detection.no_speech_prob or 0.0) < _MAX_NO_SPEECH_PROB
    return language if share >= _CLEAR and is_speech and _may_follow(language, window, usual) else None


def _split_by_language(window: Window, batch: Batch, usual: str | None) -> list[Stretch]:
    """Stretches of one language each. An utterance in doubt goes with the likelier of its sure neighbours.
    `usual`: the recording's language, if it has one, with which a very short stretch stays."""
    audio = window.audio
    bounds = audio.utterance_bounds(_MIN_UTTERANCE_SECONDS)
    utterances = (Window(audio.part(start, end), window.request, window.stats) for start, end in pairwise(bounds))
    detections = [batch.detect(utterance) for utterance in utterances]
    sure = {index: code for index, own in enumerate(detections) if (code := _sure_language(own, window, usual))}
    surest = max(detections, key=lambda own: max(own.language_shares.values()))
    sure = sure or {0: usual or surest.likeliest_language}

    def stretches(languages: list[str]) -> Iterator[tuple[Excerpt, str, int]]:
        for language, group in groupby(range(len(languages)), languages.__getitem__):
            indices = list(group)
            yield audio.part(bounds[indices[0]], bounds[indices[-1] + 1]), language, len(indices)

    def neighbours_language(index: int) -> str:
        before = [sure[other] for other in sure if other <= index][-1:]
        after = [sure[other] for other in sure if other >= index][:1]
        return max(before + after, key=lambda code: detections[index].language_shares.get(code, 0.0))

    languages = []
    for part, language, n_utterances in stretches(list(map(neighbours_language, range(len(detections))))):
        languages += [usual if usual and part.speech_seconds() < _MIN_UTTERANCE_SECONDS else language] * n_utterances
    return [(part, language) for part, language, _ in stretches(languages)]
