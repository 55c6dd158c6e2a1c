"""Prompt lookup: a draft that copies what followed the last few tokens where they came before."""

from collections.abc import Sequence

from whisper_spec.speculation.row import Row


class LookupProposer:
    """Searches a row's own tokens, then its source: the encoder's input if that is text."""

    def __init__(self, sources: Sequence[list[int]], max_tokens: int, max_ngram_size: int) -> None:
        self._sources = sources
        self._max_tokens = max_tokens
        self._max_ngram_size = max_ngram_size

    def propose(self, rows: Sequence[Row]) -> list[list[int]]:
        return [self._proposal(row) for row in rows]

    def rollback(self, rows: Sequence[Row]) -> None:
        """It keeps nothing of a row."""

    def _proposal(self, row: Row) -> list[int]:
        limit = min(self._max_tokens, row.room_for_proposal)
        longest = min(self._max_ngram_size, len(row.tokens))
        for size in range(longest, 0, -1):
            for text in (row.tokens, self._sources[row.index]):
                if following := _after(row.tokens[-size:], text):
                    return following[:limit]
        return []


def _after(ngram: list[int], text: list[int]) -> list[int]:
    """All that follows its first occurrence."""
    for end in range(len(ngram), len(text)):
        if text[end - len(ngram) : end] == ngram:
            return text[end:]
    return []
