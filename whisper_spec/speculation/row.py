"""One sequence being decoded."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


class Guess(NamedTuple):
    """A proposed token that was judged: all before it in its proposal had stood."""

    position: int  # in the proposal, from 0
    right_token: int  # the target's own choice there
    accepted: bool


class Pass(NamedTuple):
    """One row's part in a pass of the target. The rows of a batch share its times equally."""

    proposal: list[int]
    n_accepted: int
    own_token: int | None  # the target's, after those; None if an accepted token ended the row
    draft_seconds: float
    verify_seconds: float


@dataclass
class Work:
    passes: list[Pass] = field(default_factory=list)
    guesses: list[Guess] = field(default_factory=list)

    @property
    def proposal_lengths(self) -> list[int]:
        return [len(done.proposal) for done in self.passes]

    @property
    def drafted(self) -> int:
        return sum(self.proposal_lengths)

    @property
    def accepted(self) -> int:
        return sum(done.n_accepted for done in self.passes)

    @property
    def target_passes(self) -> int:
        return len(self.passes)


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
    n_beams: int = 0  # for a search of its own, whatever the options ask
    # transformers' kind, which takes the tokens so far, (1, length), and the logits after them, (1, vocab).
    logits_processor: Callable[[Any, Any], Any] | None = field(default=None, kw_only=True, repr=False)
    prompt_length: int = field(init=False)
    logprobs: list[float] = field(init=False, default_factory=list)  # the target's, one a generated token
    n_forced: int = field(init=False, default=0)  # of the generated tokens, the first ones, which were not chosen
    from_draft: list[bool] = field(init=False, default_factory=list)
    probed_token: int | None = field(init=False, default=None)  # the first pass also measures this token's probability
    probed_probability: float = field(init=False, default=0.0)  # after the prompt's first token, without token rules
    keeps_states: bool = field(init=False, default=False)  # its draft may ask for them
    states: list[Any] = field(init=False, default_factory=list, repr=False)  # the target's, that chose each token
    finished: bool = field(init=False)
    work: Work = field(init=False, default_factory=Work)

    def __post_init__(self) -> None:
        self.prompt_length = len(self.tokens)
        self.finished = self.prompt_length >= self.max_length

    @property
    def generated(self) -> list[int]:
        return self.tokens[self.prompt_length :]

    @property
    def chosen_logprobs(self) -> list[float]:
        """Those of the tokens that the model chose, and not of a forced prefix."""
        return self.logprobs[self.n_forced :]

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

    def force(self, tokens: list[int]) -> None:
        """Makes the generated tokens start with these."""
        for token in tokens:
            self.commit(Choice(token, 0.0), from_draft=False)
        self.n_forced = len(tokens)
        self.finished = False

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
