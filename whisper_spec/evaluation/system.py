"""What an evaluation runs, whether it takes speech or text, and what one run gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

from whisper_spec.backends.hardware import Device
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.evaluation.dataset import Item
from whisper_spec.options import DecodeOptions
from whisper_spec.speculation.row import Row
from whisper_spec.transcript.stats import Stats
from whisper_spec.transcript.transcript import Transcript
from whisper_spec.window import Window


@dataclass(frozen=True)
class Trial:
    """One item through one contestant, once."""

    text: str
    language: str | None
    audio_seconds: float
    seconds: float
    first_segment_seconds: float | None = None
    stats: Stats | None = None  # None for the baseline
    window_languages: frozenset[str] = frozenset()  # they decide which automatic drafts ran


class Attempt(NamedTuple):
    window_seconds: float | None  # where its window starts; None for text
    number: int  # among its window's attempts, from 0
    row: Row


@dataclass(frozen=True)
class Run:
    """A trial with every token that it decoded. That is too much to keep beyond the item's turn."""

    trial: Trial
    attempts: list[Attempt] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)


Baseline = Callable[[Item, DecodeOptions], Trial]


class System(Protocol):
    """A loaded target, with one draft or none."""

    checkpoint: Checkpoint
    device: Device

    def settings(self, options: DecodeOptions) -> dict[str, Any]:
        """The back end, precision, threads and padding that it runs with. Raises if it cannot honour `options`."""

    def with_draft(self, draft: Any, options: DecodeOptions) -> Self:
        """The same target. `draft` is as the option takes it."""

    def with_own_buffers(self) -> Self: ...

    def other_padding(self, options: DecodeOptions) -> str:
        """The one that `--compare-padding` compares with."""

    def baseline(self, drafted: Sequence[Self]) -> tuple[str, Baseline]:
        """transformers' own decoding of the target, and a name for it."""

    def run(self, item: Item, options: DecodeOptions) -> Run: ...

    def speakers(self, item: Item, options: DecodeOptions) -> Transcript:
        """The item's transcript with its speakers. Raises ModelError if no item can have any."""

    def first_difference(self, plain: Run, drafted: Run) -> dict[str, Any] | None: ...

    def draft_checkpoints(self, languages: Sequence[str], task: str) -> list[Checkpoint]: ...

    def token_text(self, token: int) -> str: ...

    def is_timestamp(self, token: int) -> bool: ...
