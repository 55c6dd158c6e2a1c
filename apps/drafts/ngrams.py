"""A draft that needs no model: what followed the same few tokens in your earlier transcripts.

TRANSCRIPTS=out/ whisper-spec eval samples --draft apps/drafts/ngrams.py:NGrams
"""

import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, Self

import whisper_spec

_LONGEST = 4  # tokens of context
_MIN_CONFIDENCE = 0.1


class NGrams:
    def __init__(self, folder: str | None = None) -> None:
        """`folder` holds JSON transcripts, such as those of `whisper-spec transcribe -o folder -f json`."""
        paths = Path(folder or os.environ["TRANSCRIPTS"]).rglob("*.json")
        visible = [path for path in paths if ".whisper-spec" not in path.parts]  # a folder job's own state
        self._texts = [whisper_spec.Transcript.load(path).text for path in sorted(visible)]
        self._after: dict[tuple[int, ...], Counter[int]] = defaultdict(Counter)

    def for_window(self, context: Any) -> Self:
        """The first window brings the target's tokeniser."""
        while self._texts:
            tokens = context.tokenize(f" {self._texts.pop()}")
            for end in range(1, len(tokens)):
                for start in range(max(end - _LONGEST, 0), end):
                    self._after[tuple(tokens[start:end])][tokens[end]] += 1
        return self

    def propose(self, tokens: list[int], limit: int) -> list[int]:
        guesses: list[int] = []
        confidence = 1.0
        while len(guesses) < limit and (counts := self._counts_after(tokens + guesses)):
            ((token, count),) = counts.most_common(1)
            confidence *= count / (counts.total() + 1)  # one sighting is worth a half
            if confidence < _MIN_CONFIDENCE:
                break
            guesses.append(token)
        return guesses

    def _counts_after(self, tokens: list[int]) -> Counter[int] | None:
        """For the longest context that has been seen."""
        contexts = (tuple(tokens[-size:]) for size in range(_LONGEST, 0, -1))
        return next((self._after[context] for context in contexts if context in self._after), None)
