"""How long a proposal should be. Every kind of draft, on every back end, asks this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from whisper_spec.speculation.row import Row

MAX_PROPOSAL = 24  # unless the user asks for more; about a segment


@dataclass(frozen=True)
class DraftLength:
    """A draft goes on while the probability that its whole proposal stands is high enough."""

    max_tokens: int = MAX_PROPOSAL
    min_confidence: float = 0.45  # decoding measured 3% faster than at 0.3
    # These two are transformers' policies, which `speculative_generate` offers.
    min_token_probability: float = 0.0  # a proposal ends after a token that is less probable
    grows_until: int | None = None  # if given, `max_tokens` rises by 2 after a perfect round, and else falls by 1

    @classmethod
    def of(cls, draft_length: int | None) -> "DraftLength":
        """Exactly that many tokens, whatever the confidence, or else a length that adapts."""
        return cls() if draft_length is None else cls(draft_length, min_confidence=0.0)

    @property
    def adapts(self) -> bool:
        return self.min_confidence > 0

    def for_row(self, row: Row) -> "DraftLength":
        """For its next round."""
        if self.grows_until is None:
            return self
        n_tokens = self.max_tokens
        for done in row.work.passes:
            if done.proposal:
                change = 2 if done.n_accepted == len(done.proposal) else -1
                n_tokens = min(max(n_tokens + change, 1), self.grows_until)
        return replace(self, max_tokens=n_tokens, grows_until=None)

    def wants_more(self, logprobs: Sequence[float]) -> bool:
        """`logprobs` are the draft's own, for its proposal so far."""
        if logprobs and math.exp(logprobs[-1]) < self.min_token_probability:
            return False
        is_doubtful = math.exp(sum(logprobs)) < self.min_confidence
        return len(logprobs) < self.max_tokens and not is_doubtful

    def at_confidence(self, probability: float) -> int:
        """For a draft with no scores of its own, each of whose tokens is accepted with that probability."""
        if not self.adapts:
            return self.max_tokens
        logprobs: list[float] = []
        while self.wants_more(logprobs):
            logprobs.append(math.log(max(probability, 1e-9)))
        return len(logprobs)
