"""The one object that travels the pipeline, from the cutter to the assembler."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.backends.interface import Array
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.options import DecodeOptions
from whisper_spec.speculation.row import Row
from whisper_spec.transcript.passages import Passage, Scores, compression_ratio
from whisper_spec.transcript.stats import Stats

# A window's input to the encoder of the target or of a draft, time first, and whole or of some length.
Features = Callable[[Checkpoint, int | None], Array]


@dataclass(frozen=True)
class Request:
    """What a window is to be decoded with."""

    options: DecodeOptions
    padding_table: bool  # see `BatchShape`
    context: list[int]  # the initial prompt and the glossary
    draft_inputs: dict[type, Any]  # what each kind of draft has prepared


class Encoding(NamedTuple):
    """What the target made of a window's sound, before any text."""

    features: Features
    states: Array  # (frames, width)


@dataclass(eq=False)
class Window:
    # From the source.
    audio: Excerpt
    request: Request
    stats: Stats  # its recording's
    settled_seconds: float = 0.0  # no later window of the recording starts before this
    is_verbatim: bool = False  # it gets one greedy pass and no safeguard, as in transformers
    depth: int = 0  # a child decodes again some part of its parent's audio
    previous_tokens: list[int] = field(default_factory=list)  # the text before it, where that is shown

    # From the encoder and the first pass of the decoder.
    encoding: Encoding | None = None  # let go once the drafts have had it
    no_speech_prob: float = 0.0
    language_shares: dict[str, float] = field(default_factory=dict)
    language: str | None = None  # None until it is decided
    votes: dict[str, float] = field(default_factory=dict)  # for its channel's language, in seconds
    is_language_final: bool = False  # for the rest of its channel too

    # From decoding.
    attempts: list[Row] = field(default_factory=list)
    kept: Row | None = None  # the attempt that gave the passages
    passages: list[Passage] = field(default_factory=list)
    children: list["Window"] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    decoded: bool = False

    @property
    def options(self) -> DecodeOptions:
        return self.request.options

    @property
    def done(self) -> bool:
        return self.decoded and all(child.done for child in self.children)

    def add_child(self, audio: Excerpt, language: str | None = None) -> None:
        child = Window(audio, self.request, self.stats, depth=self.depth + 1, previous_tokens=self.previous_tokens)
        child.language = language or self.language
        self.children.append(child)

    def with_descendants(self) -> Iterator["Window"]:
        yield self
        for child in self.children:
            yield from child.with_descendants()

    def start_over(self) -> None:
        """After its batch has failed."""
        self.encoding = None
        self.kept = None
        self.decoded = False
        for results in (self.attempts, self.passages, self.children, self.warnings):
            results.clear()

    def scores(self, attempt: Row, text: str) -> Scores:
        return Scores(
            seek=round(self.audio.start_seconds * 100),
            language=str(self.language),
            channel=self.audio.channel,
            temperature=attempt.temperature,
            avg_logprob=sum(attempt.logprobs) / max(len(attempt.logprobs), 1),
            compression_ratio=compression_ratio(text),
            no_speech_prob=self.no_speech_prob,
        )
