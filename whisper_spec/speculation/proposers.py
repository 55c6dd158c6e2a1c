"""The proposers that suit any model: a smaller model, and prompt lookup."""

from collections.abc import Sequence

from whisper_spec.speculation.length import DraftLength
from whisper_spec.speculation.loop import Model
from whisper_spec.speculation.row import Row
from whisper_spec.speculation.text_index import TextIndex


class ModelProposer:
    def __init__(self, model: Model, length: DraftLength) -> None:
        self._model = model
        self._length = length

    def propose(self, rows: Sequence[Row]) -> list[list[int]]:
        # A rejected proposal's rest is not reused: it stopped at a doubtful token, so little is left.
        # One chain, not a tree: second choices would add about 6% to a pass's tokens, for a tree mask and a position.
        proposals: dict[Row, list[int]] = {row: [] for row in rows}
        logprobs: dict[Row, list[float]] = {row: [] for row in rows}
        lengths = {row: self._length.for_row(row) for row in rows}

        def wants_more(row: Row) -> bool:
            proposal = proposals[row]
            has_ended = bool(proposal) and proposal[-1] in row.end_tokens
            has_room = len(proposal) < row.room_for_proposal
            return has_room and not has_ended and lengths[row].wants_more(logprobs[row])

        while going := [row for row in rows if wants_more(row)]:
            so_far = [proposals[row] for row in going]
            most = max(lengths[row].max_tokens for row in going) - len(so_far[0])
            for row, choices in zip(going, self._model.extend(going, so_far, most), strict=True):
                for choice in choices:
                    if wants_more(row):
                        proposals[row].append(choice.token)
                        logprobs[row].append(choice.logprob)
        return list(proposals.values())

    def rollback(self, rows: Sequence[Row]) -> None:
        self._model.rollback(rows)


class LookupProposer:
    """Copies what followed a row's last few tokens earlier in the row, or else in its source text."""

    def __init__(self, sources: Sequence[list[int]], length: DraftLength, max_ngram_size: int) -> None:
        self._sources = [TextIndex(source) for source in sources]
        self._length = length
        self._max_ngram_size = max_ngram_size

    def propose(self, rows: Sequence[Row]) -> list[list[int]]:
        return [self._proposal(row) for row in rows]

    def rollback(self, rows: Sequence[Row]) -> None:
        """It keeps nothing of a row."""

    def _proposal(self, row: Row) -> list[int]:
        limit = min(self._length.for_row(row).max_tokens, row.room_for_proposal)
        proposal: list[int] = []
        longest = 0
        for text in (TextIndex(row.tokens), self._sources[row.index]):
            place, n_matched = text.find(row.tokens[-self._max_ngram_size :], near=0, reach=len(text.tokens))
            if n_matched > longest:
                longest = n_matched
                proposal = text.tokens[place : place + limit]
        return proposal
