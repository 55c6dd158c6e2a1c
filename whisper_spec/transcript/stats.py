"""How a transcript was made: counts, and where the time went."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter
from typing import NamedTuple

from whisper_spec.speculation.row import Row


@dataclass
class Stats:
    """How a transcript was made. These may differ between runs whose transcripts are the same."""

    model: str = ""
    draft: str | None = None  # None if no draft ran
    device: str = ""
    precision: str = ""
    windows: int = 0
    fallbacks: int = 0  # attempts after a window's first
    tokens: int = 0  # chosen by the target, in every attempt
    drafted: int = 0
    accepted: int = 0
    target_passes: int = 0
    encoder_passes: int = 0  # the target's and the draft's
    seconds: float = 0.0  # in all; files that share a batch share its time
    read_seconds: float = 0.0  # decoding the file, finding speech, features
    encoder_seconds: float = 0.0
    draft_encoder_seconds: float = 0.0
    draft_seconds: float = 0.0
    verify_seconds: float = 0.0
    alignment_seconds: float = 0.0
    backend: str = ""
    padding: str = "full"  # or "table" or "sampled"
    # A guess is judged if all before it in its proposal stood. Its kind is that of the target's own token.
    drafted_by_position: list[int] = field(default_factory=list)
    judged_by_position: list[int] = field(default_factory=list)
    accepted_by_position: list[int] = field(default_factory=list)
    judged_text: int = 0
    accepted_text: int = 0
    judged_timestamps: int = 0
    accepted_timestamps: int = 0
    prune: str = "off"  # or "on"


class Stage(NamedTuple):
    """A part of the time, as the report and the demo show it."""

    key: str  # in a stored report
    label: str
    field_name: str  # in `Stats`

    def seconds(self, stats: Stats) -> float:
        return getattr(stats, self.field_name)


STAGES = (
    Stage("reading", "reading", "read_seconds"),
    Stage("encoder", "target's encoder", "encoder_seconds"),
    Stage("draft_encoder", "draft's encoder", "draft_encoder_seconds"),
    Stage("draft", "draft's decoder", "draft_seconds"),
    Stage("verify", "target's decoder", "verify_seconds"),
)


def spend(stats: Stats, part: str, seconds: float) -> None:
    """`part` is the name of one of the fields that `seconds` is made of."""
    setattr(stats, part, getattr(stats, part) + seconds)
    stats.seconds += seconds


@contextmanager
def timed(stats: Stats, part: str) -> Iterator[None]:
    started = perf_counter()
    yield
    spend(stats, part, perf_counter() - started)


def count_work(stats: Stats, row: Row, is_timestamp: Callable[[int], bool]) -> None:
    """Adds what a finished row cost, and how its proposals fared."""
    work = row.work
    stats.tokens += len(row.logprobs)
    stats.drafted += work.drafted
    stats.accepted += work.accepted
    stats.target_passes += work.target_passes
    spend(stats, "draft_seconds", sum(done.draft_seconds for done in work.passes))
    spend(stats, "verify_seconds", sum(done.verify_seconds for done in work.passes))

    longest = max(work.proposal_lengths, default=0)
    for counts in (stats.drafted_by_position, stats.judged_by_position, stats.accepted_by_position):
        counts.extend([0] * (longest - len(counts)))
    for length in work.proposal_lengths:
        for position in range(length):
            stats.drafted_by_position[position] += 1
    for guess in work.guesses:
        stats.judged_by_position[guess.position] += 1
        stats.accepted_by_position[guess.position] += guess.accepted
        if is_timestamp(guess.right_token):
            stats.judged_timestamps += 1
            stats.accepted_timestamps += guess.accepted
        else:
            stats.judged_text += 1
            stats.accepted_text += guess.accepted
