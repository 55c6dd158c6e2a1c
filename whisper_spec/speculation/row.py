"""One sequence being decoded."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Choice(NamedTuple):
    token: int
    logprob: float


@dataclass
class Work:
    """What decoding cost. A pass over several rows counts once for each, and they share its time."""

    drafted: int = 0
    accepted: int = 0
    target_passes: int = 0
    draft_seconds: float = 0.0
    verify_seconds: float = 0.0

    def add_round(self, drafted: int, draft_seconds: float, verify_seconds: float, n_rows: int) -> None:
        self.drafted += drafted
        self.target_passes += 1
        self.draft_seconds += draft_seconds / n_rows
        self.verify_seconds += verify_seconds / n_rows


@dataclass(eq=False)
class Row:
    index: int  # in the decoders' caches
    tokens: list[int]  # the prompt, then all that is committed
    max_length: int  # prompt included
    end_tokens: frozenset[int]
    prompt_length: int = field(init=False)
    logprobs: list[float] = field(init=False, default_factory=list)  # the target's, one a generated token
    from_draft: list[bool] = field(init=False, default_factory=list)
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

    def commit(self, choice: Choice, from_draft: bool) -> None:
        self.tokens.append(choice.token)
        self.logprobs.append(choice.logprob)
        self.from_draft.append(from_draft)
        self.finished = self.should_stop()

    def should_stop(self) -> bool:
        """Asked after every single token, so that where a row stops never depends on the draft."""
        return self.tokens[-1] in self.end_tokens or len(self.tokens) >= self.max_length
