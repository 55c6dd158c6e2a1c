"""The text of an utterance that is still being spoken."""

from dataclasses import replace
from itertools import takewhile
from os.path import commonprefix
from typing import Any

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.transcript.live_update import LiveUpdate
from whisper_spec.transcript.stats import Stats
from whisper_spec.window import Purpose, Request, Window

_NEW_SPEECH_SECONDS = 0.4  # between two partials; about a word
_NEAR_FINAL_SHARE = 0.5  # of the pause; a partial that began later would hold the final up


class Partials:
    """Each is one greedy pass with no timestamps, drafted by the one before it."""

    def __init__(self, request: Request, stats: Stats) -> None:
        greedy: dict[str, Any] = {
            "temperature": 0.0,
            "fallback": False,
            "beam_size": None,
            "patience": None,
            "prefix": None,
        }
        options = replace(request.options, timestamps=False, word_timestamps=False, **greedy)
        self.stats = stats
        self._request = replace(request, options=options)
        self._pause_seconds = options.pause or 0.0
        self._last: Excerpt | None = None
        self._words: list[str] = []  # of the last one's text

    def hypothesis(self, audio: Excerpt) -> str:
        """The last partial's text, if it was of this utterance."""
        return "".join(self._words) if self._continues(audio) else ""

    def window(self, audio: Excerpt) -> Window | None:
        """None unless one is due: after more speech, and as a pause begins, when it is the final's draft."""
        heard_until = self._last.end_seconds if self._last and self._continues(audio) else 0.0
        new_seconds = audio.speech_seconds(heard_until)
        silent_seconds = audio.end_seconds - audio.speech_spans[-1][1]
        is_due = new_seconds >= _NEW_SPEECH_SECONDS or (new_seconds > 0 and silent_seconds > 0 and heard_until > 0)
        if not is_due or silent_seconds > _NEAR_FINAL_SHARE * self._pause_seconds:
            return None
        hypothesis = self.hypothesis(audio)
        return Window(audio, self._request, self.stats, Purpose.PARTIAL, hypothesis=hypothesis)

    def update(self, window: Window) -> LiveUpdate:
        """Of a decoded partial window."""
        audio = window.audio
        before = self._words if self._continues(audio) else []
        self._words = [word.text for segment in window.result.segments for word in segment.words]
        self._last = audio
        same = takewhile(lambda pair: pair[0] == pair[1], zip(before, self._words, strict=False))
        corrected = self._request.replacements.in_text
        text = corrected("".join(self._words))
        same_text = corrected("".join(word for word, _ in same))
        stable = len(commonprefix([same_text, corrected("".join(before)), text]))  # noqa: RUF071 (not paths)
        start, end = audio.speech_spans[0][0], audio.speech_spans[-1][1]
        return LiveUpdate(False, text, start, end, stable, window.language)

    def _continues(self, audio: Excerpt) -> bool:
        return self._last is not None and self._last.first_sample == audio.first_sample
