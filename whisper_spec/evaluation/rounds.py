"""A run's rounds: as the lines of a trace, and as a count of the draft's misses."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from whisper_spec.evaluation.speed import ratio
from whisper_spec.evaluation.system import Attempt, System
from whisper_spec.speculation.row import Row

MISS_KINDS = ("timestamps", "punctuation", "capitals", "words", "end of text")
_TIMESTAMP, _END = "<timestamp>", "<end>"
_N_COMMONEST = 10


class Miss(NamedTuple):
    """The first token of a proposal that the target rejected."""

    guess: str
    right: str

    @property
    def kind(self) -> str:
        if _TIMESTAMP in self:
            return "timestamps"
        if _END in self:
            return "end of text"
        if any(_is_punctuation(text) for text in self):
            return "punctuation"
        differs_in_case = self.guess != self.right and self.guess.casefold() == self.right.casefold()
        return "capitals" if differs_in_case else "words"


def _is_punctuation(text: str) -> bool:
    """A token that is only a space, or part of a character's bytes, belongs to a word."""
    return bool(text.strip()) and not any(character.isalnum() or character == "\ufffd" for character in text)


def _shown(token: int, row: Row, system: System) -> str:
    if token in row.end_tokens:
        return _END
    return _TIMESTAMP if system.is_timestamp(token) else system.token_text(token)


def count_misses(attempts: Sequence[Attempt], system: System) -> Counter[Miss]:
    misses: Counter[Miss] = Counter()
    for _, _, row in attempts:
        for done in row.work.passes:
            if done.own_token is not None and done.n_accepted < len(done.proposal):
                guess = done.proposal[done.n_accepted]
                misses[Miss(_shown(guess, row, system), _shown(done.own_token, row, system))] += 1
    return misses


def miss_report(misses: Counter[Miss]) -> dict[str, Any]:
    by_kind: Counter[str] = Counter()
    for miss, count in misses.items():
        by_kind[miss.kind] += count
    commonest = misses.most_common(_N_COMMONEST)
    return {
        "count": misses.total(),
        "shares": {kind: ratio(by_kind[kind], misses.total()) for kind in MISS_KINDS},
        "commonest": [{**miss._asdict(), "kind": miss.kind, "count": count} for miss, count in commonest],
    }


def trace_lines(attempts: Sequence[Attempt], system: System) -> Iterator[dict[str, Any]]:
    for window_seconds, number, row in attempts:
        for index, done in enumerate(row.work.passes):
            yield {
                "window_start": window_seconds,
                "attempt": number,
                "round": index,
                "proposal": done.proposal,
                "proposal_text": [_shown(token, row, system) for token in done.proposal],
                "accepted": done.n_accepted,
                "target_token": done.own_token,
                "target_text": None if done.own_token is None else _shown(done.own_token, row, system),
                "draft_seconds": done.draft_seconds,
                "verify_seconds": done.verify_seconds,
            }
