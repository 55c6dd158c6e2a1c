"""Whisper writes Chinese in simplified or traditional characters at random. A recording keeps to one of them."""

from functools import cache
from itertools import pairwise
from typing import Any

from whisper_spec.transcript.boundaries import offsets
from whisper_spec.transcript.decoded import DecodedSegment

_LANGUAGES = ("zh", "yue")  # Japanese has some of the same characters, and its own rules for them
_CONVERSIONS = {"Hans": "tw2s", "Hant": "s2tw"}  # OpenCC's, which change characters and never the choice of words
_CHARACTER_SETS = {"Hans": "gb2312", "Hant": "big5"}


@cache
def _converter(script: str) -> Any:
    from opencc import OpenCC  # other languages do without it

    return OpenCC(_CONVERSIONS[script])


def _script_of(text: str) -> str | None:
    """The one that has more of its characters. Many texts are the same in both."""
    n_known = {script: len(text.encode(name, "ignore")) for script, name in _CHARACTER_SETS.items()}
    return max(n_known, key=n_known.__getitem__) if len(set(n_known.values())) > 1 else None


class ChineseScript:
    """For one recording. Unless a script is asked for, its first text that shows one decides."""

    def __init__(self) -> None:
        self._first: str | None = None

    def in_text(self, text: str, language: str | None, asked_for: str | None) -> str:
        script = asked_for or self._first
        if language not in _LANGUAGES or not script:
            return text
        converted = str(_converter(script).convert(text))
        if (_script_of(text) or "Hans") != script:
            return converted
        # Many characters belong to both scripts, and converting them in text that is right would spoil it.
        pairs = zip(text, converted, strict=False)
        return "".join(old if old.encode(_CHARACTER_SETS[script], "ignore") else new for old, new in pairs)

    def convert(self, segments: list[DecodedSegment], asked_for: str | None) -> None:
        chinese = [segment for segment in segments if segment.scores.language in _LANGUAGES]
        self._first = self._first or _script_of("".join(segment.text for segment in chinese))
        for segment in chinese:
            # The right character may depend on its neighbours, so the words are converted together.
            text = self.in_text(segment.text, segment.scores.language, asked_for)
            *bounds, _ = offsets(word.text for word in segment.words)
            for word, (start, end) in zip(segment.words, pairwise([*bounds, len(text)]), strict=True):
                word.text = text[start:end]
