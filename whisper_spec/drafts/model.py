"""A smaller model as the draft."""

from collections.abc import Sequence
from typing import Generic

from whisper_spec.speculation.length import DraftLength
from whisper_spec.speculation.loop import Decoder, RowT


class ModelDraft(Generic[RowT]):
    def __init__(self, decoder: Decoder[RowT], length: DraftLength) -> None:
        self.decoder = decoder
        self.length = length

    def propose(self, rows: Sequence[RowT]) -> list[list[int]]:
        proposals: dict[RowT, list[int]] = {row: [] for row in rows}
        logprob_sums = dict.fromkeys(rows, 0.0)

        def wants_more(row: RowT) -> bool:
            proposal = proposals[row]
            ended = bool(proposal) and proposal[-1] in row.end_tokens
            has_room = len(proposal) < row.room_for_proposal
            return has_room and not ended and self.length.wants_more(len(proposal), logprob_sums[row])

        while going := [row for row in rows if wants_more(row)]:
            choices = self.decoder.choose(going, [proposals[row] for row in going], last_only=True)
            for row, (choice,) in zip(going, choices, strict=True):
                proposals[row].append(choice.token)
                logprob_sums[row] += choice.logprob
        return list(proposals.values())

    def rollback(self, rows: Sequence[RowT]) -> None:
        self.decoder.rollback(rows)
