"""One window's progress, with the windows that it gave rise to."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from whisper_spec.audio.window import Window
from whisper_spec.models.device_features import Features
from whisper_spec.pipeline.resuming import Settled
from whisper_spec.whisper.passages import Passage


class Encoding(NamedTuple):
    """What the target made of a window's sound, before any text."""

    features: Features
    states: Tensor  # (frames, width)
    no_speech_prob: float
    language_shares: dict[str, float]


@dataclass(eq=False)
class Task:
    window: Window
    language: str | None = None  # None until it is detected
    depth: int = 0  # a child decodes again some part of its parent's window
    fixed_language: str | None = None  # where this window settled that of its channel
    encoding: Encoding | None = None  # kept while it waits for its language
    decoded: bool = False
    passages: list[Passage] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)  # of the passages' tokens
    restored: Settled | None = None  # from a journal, in place of decoding
    children: list["Task"] = field(default_factory=list)

    @property
    def done(self) -> bool:
        return self.decoded and all(child.done for child in self.children)

    def start_over(self) -> None:
        self.decoded, self.passages, self.children = False, [], []
        self.encoding = None

    def add_child(self, window: Window, language: str | None = None) -> None:
        self.children.append(Task(window, language or self.language, self.depth + 1))

    def family(self) -> Iterator["Task"]:
        yield self
        for child in self.children:
            yield from child.family()
