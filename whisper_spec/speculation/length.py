"""How long a proposal should be. Every kind of draft, on every back end, asks this."""

import math
from dataclasses import dataclass

MAX_PROPOSAL = 24  # unless the user asks for more; about a segment


@dataclass(frozen=True)
class DraftLength:
    """A draft goes on while the probability that its whole proposal stands is high enough."""

    max_tokens: int = MAX_PROPOSAL
    min_confidence: float = 0.45  # decoding measured 3% faster than at 0.3

    @classmethod
    def of(cls, draft_length: int | None) -> "DraftLength":
        """Exactly that many tokens, whatever the confidence, or else a length that adapts."""
        return cls() if draft_length is None else cls(draft_length, min_confidence=0.0)

    @property
    def adapts(self) -> bool:
        return self.min_confidence > 0

    def wants_more(self, n_tokens: int, logprob_sum: float) -> bool:
        is_doubtful = math.exp(logprob_sum) < self.min_confidence
        return n_tokens < self.max_tokens and not is_doubtful

    def at_confidence(self, probability: float) -> int:
        """For a draft with no scores of its own, each of whose tokens stands with that probability."""
        logprob = math.log(max(probability, 1e-9))
        n_tokens = 0
        while self.wants_more(n_tokens, n_tokens * logprob):
            n_tokens += 1
        return n_tokens
