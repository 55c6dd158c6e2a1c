"""Finding where a known text goes on after some tokens, by n-gram."""

from bisect import bisect_left
from collections import defaultdict

LONGEST_MATCH = 8
_CANDIDATES = 64  # places that are tried for a pair of tokens; bounds the time that a common pair takes
_NEARBY = 24


class TextIndex:
    def __init__(self, tokens: list[int]) -> None:
        self.tokens = tokens
        self._after_pair: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for end in range(2, len(tokens)):
            self._after_pair[tokens[end - 2], tokens[end - 1]].append(end)

    def find(self, context: list[int], near: int, reach: int = _NEARBY) -> tuple[int, int]:
        """Where the text goes on after `context`, and how many of its last tokens match there. Of equal matches, the
        first from `near` on wins. A match of a single token counts only within `reach` tokens after `near`."""
        places = self._after_pair.get(tuple(context[-2:]), [])
        first = max(bisect_left(places, near) - _CANDIDATES // 2, 0)
        candidates = [*places[first : first + _CANDIDATES], *range(max(near, 1), min(near + reach, len(self.tokens)))]
        matches = ((place, self._matched(context, place)) for place in candidates)
        return max(matches, key=lambda match: (match[1], match[0] >= near, -abs(match[0] - near)), default=(near, 0))

    def _matched(self, context: list[int], place: int) -> int:
        most = min(LONGEST_MATCH, len(context), place)
        return next((n for n in range(most) if context[-1 - n] != self.tokens[place - 1 - n]), most)
