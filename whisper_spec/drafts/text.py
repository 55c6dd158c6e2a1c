"""Known text as the draft: a script, subtitles, an earlier transcript or live input's last partial."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from whisper_spec.backends.interface import BatchShape
from whisper_spec.drafts.chain import DraftKind
from whisper_spec.drafts.model_pair import ModelPair
from whisper_spec.families.family import Family
from whisper_spec.options import DecodeOptions
from whisper_spec.speculation.length import DraftLength
from whisper_spec.speculation.row import Row
from whisper_spec.speculation.text_index import LONGEST_MATCH, TextIndex
from whisper_spec.transcript.spoken_lines import Line, plain_lines, read_spoken_lines
from whisper_spec.window import Window

_MATCH_TO_BEAT_A_MODEL = 3
_OPENING_EVIDENCE = 3  # at a window's start, the text is trusted as if this many tokens had matched
_MISS_RATE = 0.19  # of a token after a match of one; a longer match divides it
_MAX_TRUST = 3
# Word processors put these in. Whisper writes the plain ones, and each that differs would cost a pass or two.
_TYPOGRAPHY = str.maketrans({"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2026": "..."})


def read_draft_lines(options: DecodeOptions) -> list[Line]:
    """Of `draft_text`, which is a file or its lines."""
    if not options.draft_text:
        return []
    if isinstance(options.draft_text, str | os.PathLike):
        lines = read_spoken_lines(Path(options.draft_text))
    else:
        lines = plain_lines("\n".join(options.draft_text))
    # A line that has its tokens was written by a model.
    return [line._replace(text=line.text.translate(_TYPOGRAPHY)) if line.last_token is None else line for line in lines]


@dataclass
class KnownText:
    index: TextIndex
    lines_by_end: dict[int, Line]
    window_starts: dict[int, int]  # places, by where a transcript's windows started, in hundredths of a second
    place: int = 0  # of the recording's latest match, where its next window may start
    trust_in_lines: int = 1  # rises when a line ends where a segment does, and falls when it does not

    @classmethod
    def of(cls, lines: list[Line], family: Family) -> "KnownText":
        tokens: list[int] = []
        lines_by_end = {}
        window_starts: dict[int, int] = {}
        for line in lines:
            if line.window_seconds is not None:
                window_starts.setdefault(round(line.window_seconds * 100), len(tokens))
            tokens += family.tokenize(line.text)
            lines_by_end[len(tokens)] = line
        return cls(TextIndex(tokens), lines_by_end, window_starts)


@dataclass
class _Cursor:
    """One row's place in the text."""

    text: KnownText
    length: DraftLength
    min_match: int  # it proposes nothing on fewer matching tokens
    place: int
    window_seconds: float | None  # where its window starts; None without timestamps
    is_placed: bool  # the text is a transcript, and one of its windows started at the same time
    timestamp_due_at: int = 0  # the row's length with the token after a proposal that stopped at a line's end
    matched: int = 0
    has_text: bool = False  # whether the row has written any


class TextDrafts(DraftKind):
    """It costs nothing to start, so it is always used."""

    name = "text"
    least_evidence = 1  # what any match counts for, in tokens

    def __init__(self, models: ModelPair, shape: BatchShape) -> None:
        super().__init__(models, shape)
        self._cursors: dict[int, _Cursor] = {}

    @classmethod
    def prepare(cls, options: DecodeOptions, family: Family) -> KnownText | None:
        if not options.draft_text:
            return None
        return KnownText.of(read_draft_lines(options), family)

    def assign_row(self, index: int, window: Window, has_fallback: bool) -> str | None:
        text = self._text_for(window)
        if text is None:
            return None
        min_match = _MATCH_TO_BEAT_A_MODEL if has_fallback else 1
        start_seconds = window.audio.start_seconds
        known_place = text.window_starts.get(round(start_seconds * 100))
        self._cursors[index] = _Cursor(
            text,
            DraftLength.of(window.options.draft_length),
            min_match,
            place=text.place if known_place is None else known_place,
            window_seconds=start_seconds if window.options.timestamps else None,
            is_placed=known_place is not None,
        )
        return self.name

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
            if len(row.tokens) == cursor.timestamp_due_at:
                change = 1 if is_timestamp(row.tokens[-1]) else -1
                cursor.text.trust_in_lines = min(cursor.text.trust_in_lines + change, _MAX_TRUST)
            cursor.timestamp_due_at = 0

    def _text_for(self, window: Window) -> KnownText | None:
        return window.request.draft_inputs[TextDrafts]

    def _proposal(self, row: Row, cursor: _Cursor) -> list[int]:
        if row.logprobs and cursor.has_text:
            evidence = max(cursor.matched, self.least_evidence) if cursor.matched >= cursor.min_match else 0
        elif cursor.is_placed:
            evidence = LONGEST_MATCH
        else:  # a window mostly goes on where the last one ended
            evidence = _OPENING_EVIDENCE if cursor.min_match == 1 else 0
        if not evidence or cursor.place >= len(cursor.text.index.tokens):
            return []
        n_tokens = cursor.length.at_confidence(1 - _MISS_RATE / evidence)
        return list(islice(self._continuation(row, cursor), min(n_tokens, row.room_for_proposal)))

    def _continuation(self, row: Row, cursor: _Cursor) -> Iterator[int]:
        """The text from the cursor on, with a transcript's timestamps. It stops where one is due but not known:
        the target gives that as its own token, and whatever followed a wrong guess would be checked in vain."""
        family, text = self.models.family, cursor.text
        opening = family.before_text(row)
        yield from opening
        is_in_segment = cursor.has_text and not family.is_timestamp(row.tokens[-1])
        for place in range(cursor.place, len(text.index.tokens) + 1):
            line = text.lines_by_end.get(place) if is_in_segment else None
            if line and cursor.window_seconds is not None:
                if (closing := self._closing(line, cursor.window_seconds)) is not None:
                    yield closing
                    if cursor.is_placed and place in text.window_starts.values():
                        return
                    yield closing
                elif text.trust_in_lines >= 0:
                    cursor.timestamp_due_at = len(row.tokens) + len(opening) + place - cursor.place + 1
                    return
            yield from text.index.tokens[place : place + 1]
            is_in_segment = True

    def _closing(self, line: Line, window_seconds: float) -> int | None:
        if line.last_token is None or line.window_seconds is None:
            return None
        return self.models.family.shifted_timestamp(line.last_token, line.window_seconds - window_seconds)


class HypothesisDrafts(TextDrafts):
    """A live utterance's last partial text as the draft for the next one, and for the final."""

    name = "hypothesis"
    least_evidence = LONGEST_MATCH  # the text is of this very audio, so one matching token is enough

    @classmethod
    def prepare(cls, options: DecodeOptions, family: Family) -> None:
        """Each window brings its own text."""

    def _text_for(self, window: Window) -> KnownText | None:
        if not window.hypothesis:
            return None
        return KnownText.of([Line(window.hypothesis, window.audio.start_seconds)], self.models.family)
