"""The one object that travels the pipeline, from the cutter to the assembler."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.backends.interface import Array
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.options import DecodeOptions
from whisper_spec.speculation.row import Row
from whisper_spec.transcript.passages import Passage, Scores, compression_ratio
from whisper_spec.transcript.replacements import Replacements
from whisper_spec.transcript.stats import Stats

_MUCH_MORE = 1.5  # a second take doubles the text

# A window's input to the encoder of the target or of a draft, time first, and whole or of some length.
Features = Callable[[Checkpoint, int | None], Array]


@dataclass(frozen=True)
class Request:
    """What a window is to be decoded with."""

    options: DecodeOptions
    padding_table: bool  # see `BatchShape`
    context: list[int]  # the initial prompt and the glossary
    draft_inputs: dict[type, Any]  # what each kind of draft has prepared
    later_context: list[int]  # for windows after the first
    replacements: Replacements = field(default_factory=Replacements)
    keeps_encodings: bool = False  # for a caller that takes them from the trace
    prompt_warning: str | None = None  # of what did not fit in the context

    def after_first_window(self) -> "Request":
        return replace(self.without_prefix(), context=self.later_context)

    def without_prefix(self) -> "Request":
        return replace(self, options=replace(self.options, prefix=None)) if self.options.prefix else self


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
    doubts: Passage | None = None  # its parent's, which it and its siblings replace only if they hear much more
    previous_tokens: list[int] = field(default_factory=list)  # the text before it, where that is shown
    is_partial: bool = False  # a live utterance so far, which a longer window will replace
    hypothesis: str = ""  # the text of the partial window before it

    # From the encoder and the first pass of the decoder.
    encoding: Encoding | None = None  # let go once the drafts have had it
    no_speech_prob: float = 0.0
    is_probe_due: bool = False  # `no_speech_prob` is left to the first attempt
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

    def add_child(self, audio: Excerpt, language: str | None = None, doubts: Passage | None = None) -> None:
        replaces_opening = not self.passages or doubts is self.passages[0]
        takes_prefix = replaces_opening and not any(child.options.prefix for child in self.children)
        request = self.request if takes_prefix else self.request.without_prefix()
        child = Window(audio, request, self.stats, depth=self.depth + 1, previous_tokens=self.previous_tokens)
        child.language = language or self.language
        child.doubts = doubts
        self.children.append(child)

    def settle_doubts(self) -> None:
        """Once it is done: keeps each doubted passage, or else the children that heard it again."""
        for child in self.children:
            child.settle_doubts()
        for passage in {child.doubts for child in self.children if child.doubts}:
            doubters = [child for child in self.children if child.doubts is passage]
            heard = [own.text for child in doubters for each in child.with_descendants() for own in each.passages]
            if len("".join(heard)) >= _MUCH_MORE * len(passage.text):
                self.passages.remove(passage)
            else:
                self.children = [child for child in self.children if child not in doubters]
        self.children.sort(key=lambda child: child.audio.first_sample)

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
