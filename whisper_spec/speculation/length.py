"""How long a proposal should be."""

import math
from dataclasses import dataclass

MAX_PROPOSAL = 16


@dataclass
class DraftLength:
    """A draft goes on while its own probability that the whole proposal stands is high enough."""

    max_tokens: int = 12
    min_confidence: float = 0.45

    def wants_more(self, n_tokens: int, logprob_sum: float) -> bool:
        return n_tokens < self.max_tokens and math.exp(logprob_sum) >= self.min_confidence
