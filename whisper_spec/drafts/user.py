"""The user's own `Draft` as a draft."""

from collections.abc import Sequence

from whisper_spec.backends.interface import BatchShape
from whisper_spec.drafts.kind import DraftKind
from whisper_spec.drafts.model_pair import ModelPair
from whisper_spec.speculation.length import DraftLength
from whisper_spec.speculation.proposers import UserProposer
from whisper_spec.speculation.row import Row
from whisper_spec.window import Window


class UserDrafts(DraftKind):
    """It is asked in every round, since only its author knows what it costs."""

    def __init__(self, models: ModelPair, shape: BatchShape) -> None:
        super().__init__(models, shape)
        self._proposers: dict[int, UserProposer] = {}

    def assign_row(self, index: int, window: Window, has_fallback: bool) -> str | None:
        draft = self.models.user_draft
        if draft is None:
            return None
        vocab_size = self.models.family.rules.biases.shape[1]
        self._proposers[index] = UserProposer(draft, DraftLength.of(window.options.draft_length), vocab_size)
        return type(draft).__name__

    def propose(self, rows: Sequence[Row], n_rows: int) -> list[list[int]]:
        return [self._proposers[row.index].propose([row])[0] for row in rows]
