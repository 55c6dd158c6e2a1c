"""What decoding a row cost, and how its proposals fared."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Guess(NamedTuple):
    """A proposed token that was judged: all before it in its proposal had stood."""

    position: int  # in the proposal, from 0
    right_token: int  # the target's own choice there
    accepted: bool


@dataclass
class Work:
    """A pass over several rows counts once for each, and they share its time."""

    proposal_lengths: list[int] = field(default_factory=list)  # one a pass of the target
    guesses: list[Guess] = field(default_factory=list)
    draft_seconds: float = 0.0
    verify_seconds: float = 0.0

    @property
    def drafted(self) -> int:
        return sum(self.proposal_lengths)

    @property
    def accepted(self) -> int:
        return sum(guess.accepted for guess in self.guesses)

    @property
    def target_passes(self) -> int:
        return len(self.proposal_lengths)
