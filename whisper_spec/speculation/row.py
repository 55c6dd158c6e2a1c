"""One sequence being decoded."""

import copy
import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from whisper_spec.speculation.statistics import Work


class Choice(NamedTuple):
    token: int
    logprob: float


@dataclass(eq=False)
class Row:
    index: int  # in the decoders' caches
    tokens: list[int]  # the prompt, then all that is committed
    max_length: int  # prompt included
    end_tokens: frozenset[int]
    temperature: float = 0.0
    noise_key: tuple[int, ...] = ()  # the seed, and whatever tells this sequence from others
    prompt_length: int = field(init=False)
    logprobs: list[float] = field(init=False, default_factory=list)  # the target's, one a generated token
    from_draft: list[bool] = field(init=False, default_factory=list)
    probed_token: int | None = field(init=False, default=None)  # the first pass also finds how likely this is
    probed_probability: float = field(init=False, default=0.0)  # after the prompt's first token, with no rule
    finished: bool = field(init=False)
    work: Work = field(init=False, default_factory=Work)

    def __post_init__(self) -> None:
        self.prompt_length = len(self.tokens)
        self.finished = self.prompt_length >= self.max_length

    @property
    def generated(self) -> list[int]:
        return self.tokens[self.prompt_length :]

    @property
    def room_for_proposal(self) -> int:
        """The target adds a token of its own after the last proposal."""
        return self.max_length - len(self.tokens) - 1

    @property
    def awaits_probe(self) -> bool:
        return self.probed_token is not None and not self.logprobs

    @property
    def has_end_token(self) -> bool:
        return self.tokens[-1] in self.end_tokens

    @property
    def overflowed(self) -> bool:
        """float16 has run out of range, and the logits are NaN."""
        return bool(self.logprobs) and not math.isfinite(self.logprobs[-1])

    def commit(self, choice: Choice, from_draft: bool) -> None:
        self.tokens.append(choice.token)
        self.logprobs.append(choice.logprob)
        self.from_draft.append(from_draft)
        self.finished = self.should_stop()

    def continued(self, choice: Choice) -> Self:
        """A copy with one more token."""
        other = copy.copy(self)
        other.tokens, other.logprobs, other.from_draft = self.tokens[:], self.logprobs[:], self.from_draft[:]
        other.commit(choice, from_draft=False)
        return other

    def should_stop(self) -> bool:
        """Asked after every single token, so that where a row stops never depends on the draft."""
        return self.has_end_token or len(self.tokens) >= self.max_length

    def noise(self, position: int, size: int) -> NDArray[np.float32]:
        """Gumbel noise for one generated position. The best of logits plus noise is a sample at this
        temperature. The draft gets the same noise, so accepting is still a test for equal tokens."""
        if not self.temperature:
            return np.zeros(size, np.float32)
        generator = np.random.default_rng([*self.noise_key, round(self.temperature * 1000), position])
        exponential = generator.standard_exponential(size, np.float32).clip(1e-30)
        return -self.temperature * np.log(exponential)
