"""Known text as the draft: a script, old subtitles or an earlier transcript, searched by n-gram."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence

from whisper_spec.speculation.length import MAX_PROPOSAL
from whisper_spec.whisper.row import WhisperRow
from whisper_spec.whisper.vocabulary import Vocabulary

_LONGEST_MATCH = 8
_CANDIDATES = 64  # around the last match; bounds the time that a common pair of tokens takes
_NEARBY = 24  # tokens after a row's last match in which a single token is evidence enough


class TextIndex:
    def __init__(self, tokens: list[int]) -> None:
        self.tokens = tokens
        self._after_pair: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for end in range(2, len(tokens)):
            self._after_pair[tokens[end - 2], tokens[end - 1]].append(end)

    def find(self, context: list[int], near: int) -> tuple[int, int]:
        """Where the text goes on after `context`, and how many of its last tokens match there."""
        places = self._after_pair.get(tuple(context[-2:]), [])
        first = max(bisect_left(places, near) - _CANDIDATES // 2, 0)
        candidates = [*places[first : first + _CANDIDATES], *range(max(near, 1), min(near + _NEARBY, len(self.tokens)))]
        matches = ((place, self._matched(context, place)) for place in candidates)
        return max(matches, key=lambda match: (match[1], match[0] >= near, -abs(match[0] - near)), default=(near, 0))

    def _matched(self, context: list[int], place: int) -> int:
        most = min(_LONGEST_MATCH, len(context), place)
        return next((n for n in range(most) if context[-1 - n] != self.tokens[place - 1 - n]), most)


class TextDraft:
    """For one row at a time. It proposes nothing on less than `min_match` matching tokens."""

    def __init__(self, index: TextIndex, vocabulary: Vocabulary, min_match: int, start: int = 0) -> None:
        self._index = index
        self._vocabulary = vocabulary
        self._min_match = min_match
        self.place = start

    def propose(self, rows: Sequence[WhisperRow]) -> list[list[int]]:
        return [self._proposal(row)[: row.room_for_proposal] for row in rows]

    def rollback(self, rows: Sequence[WhisperRow]) -> None:
        """It keeps nothing that a rejection spoils."""

    def _proposal(self, row: WhisperRow) -> list[int]:
        generated, first_timestamp = row.generated, self._vocabulary.first_timestamp
        context = [token for token in generated if token < self._vocabulary.end_of_text]
        place, matched = self._index.find(context, self.place)
        if matched < self._min_match:
            return []
        self.place = place
        text = self._index.tokens[place : place + min(3 * matched, MAX_PROPOSAL)]
        just_closed = generated[-1] >= first_timestamp > generated[-2]
        return [generated[-1], *text[:-1]] if just_closed else text  # the next segment mostly opens at the same time
