"""Known text as the draft: a script, old subtitles or an earlier transcript, searched by n-gram."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from whisper_spec.backends.interface import BatchShape
from whisper_spec.drafts.kind import DraftKind
from whisper_spec.drafts.model_pair import ModelPair
from whisper_spec.drafts.text_files import read_spoken_text
from whisper_spec.families.family import Family
from whisper_spec.options import DecodeOptions
from whisper_spec.speculation.length import DraftLength
from whisper_spec.speculation.row import Row
from whisper_spec.window import Window

_LONGEST_MATCH = 8
_MATCH_TO_BEAT_A_MODEL = 3
_OPENING_EVIDENCE = 3  # as if that many tokens had matched
_MISS_RATE = 0.19  # of a token after a match of one; a longer match divides it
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


@dataclass
class KnownText:
    index: TextIndex
    place: int = 0  # of the recording's latest match, where its next window may start


@dataclass
class _Cursor:
    """One row's place in the text."""

    text: KnownText
    length: DraftLength
    min_match: int  # it proposes nothing on fewer matching tokens
    place: int
    matched: int = 0
    has_text: bool = False  # whether the row has written any


class TextDrafts(DraftKind):
    """It costs nothing to start, so it is always used."""

    def __init__(self, models: ModelPair, shape: BatchShape) -> None:
        super().__init__(models, shape)
        self._cursors: dict[int, _Cursor] = {}

    @classmethod
    def prepare(cls, options: DecodeOptions, family: Family) -> KnownText | None:
        if not options.draft_text:
            return None
        text = read_spoken_text(Path(options.draft_text))
        return KnownText(TextIndex(family.tokenize(f" {text}")))

    def assign_row(self, index: int, window: Window, has_fallback: bool) -> str | None:
        text = window.request.draft_inputs[TextDrafts]
        if text is None:
            return None
        min_match = _MATCH_TO_BEAT_A_MODEL if has_fallback else 1
        self._cursors[index] = _Cursor(text, DraftLength.of(window.options.draft_length), min_match, text.place)
        return "text"

    def propose(self, rows: Sequence[Row], n_rows: int) -> list[list[int]]:
        return [self._proposal(row, self._cursors[row.index]) for row in rows]

    def rollback(self, rows: Sequence[Row]) -> None:
        """Moves on to where the committed text ends."""
        is_timestamp = self.models.family.is_timestamp
        for row in rows:
            cursor = self._cursors[row.index]
            written = [token for token in row.generated if not is_timestamp(token) and token not in row.end_tokens]
            place, cursor.matched = cursor.text.index.find(written, cursor.place)
            cursor.has_text = bool(written)
            if cursor.matched:
                cursor.place = place
            cursor.text.place = cursor.place

    def _proposal(self, row: Row, cursor: _Cursor) -> list[int]:
        if row.logprobs and cursor.has_text:
            evidence = cursor.matched if cursor.matched >= cursor.min_match else 0
        else:  # a window mostly goes on where the last one ended
            evidence = _OPENING_EVIDENCE if cursor.min_match == 1 else 0
        if not evidence:
            return []
        n_tokens = cursor.length.at_confidence(1 - _MISS_RATE / evidence)
        text = cursor.text.index.tokens[cursor.place : cursor.place + n_tokens]
        proposal = self.models.family.before_text(row) + text if text else []
        return proposal[: min(n_tokens, row.room_for_proposal)]
