"""Known text as the draft: a script, old subtitles or an earlier transcript, searched by n-gram."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence

from whisper_spec.whisper.row import WhisperRow
from whisper_spec.whisper.vocabulary import Vocabulary

_LONGEST_MATCH = 8
_MAX_PROPOSAL = 24  # about a segment; a timestamp, which text cannot foresee, ends most runs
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
        self._matched, self._is_new = 0, True

    def propose(self, rows: Sequence[WhisperRow]) -> list[list[int]]:
        return [self._proposal(row)[: row.room_for_proposal] for row in rows]

    def rollback(self, rows: Sequence[WhisperRow]) -> None:
        """Moves on to where the committed text ends, which is also where the next window may start."""
        for row in rows:
            context = [token for token in row.generated if token < self._vocabulary.end_of_text]
            place, self._matched = self._index.find(context, self.place)
            self._is_new = not context
            if self._matched:
                self.place = place

    def _proposal(self, row: WhisperRow) -> list[int]:
        generated, first_timestamp = row.generated, self._vocabulary.first_timestamp
        text = self._index.tokens[self.place : self.place + _MAX_PROPOSAL]
        if self._is_new or not generated:  # no evidence yet, but a window mostly goes on where the last one ended
            opening = [first_timestamp] if row.timestamps and not generated else []
            return opening + text[: _MAX_PROPOSAL // 2] if self._min_match == 1 and text else []
        if self._matched < self._min_match:
            return []
        just_closed = generated[-1] >= first_timestamp > generated[-2]
        # The next segment mostly opens at the same time.
        return [generated[-1]] * just_closed + text[: 4 * self._matched]
