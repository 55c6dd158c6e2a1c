"""The one object that travels the pipeline, from the cutter to the assembler, and what each stage adds to it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, NamedTuple

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.backends.interface import Array
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.diarization.voices import Voice
from whisper_spec.options import DecodeOptions
from whisper_spec.speculation.row import Row
from whisper_spec.transcript.decoded import DecodedSegment, DecodedWord
from whisper_spec.transcript.replacements import Replacements
from whisper_spec.transcript.rttm import TurnsFile
from whisper_spec.transcript.stats import Stats

# Gives a window's input features for the encoder of a target or a draft, time first. A length of None means all.
Features = Callable[[Checkpoint, int | None], Array]


@dataclass(frozen=True)
class Request:
    """What a window is to be decoded with."""

    options: DecodeOptions
    padding: str  # see `BatchShape`
    context: list[int]  # the initial prompt and the glossary
    draft_inputs: dict[type, Any]  # what each kind of draft has prepared
    later_context: list[int]  # for windows after the first
    replacements: Replacements = field(default_factory=Replacements)
    keeps_encodings: bool = False  # for a caller that reads them from the trace, as `distill` does
    prompt_warning: str | None = None  # says what did not fit in the context
    turns_file: TurnsFile | None = None
    voices: list[Voice] = field(default_factory=list)

    def after_first_window(self) -> "Request":
        return replace(self.without_prefix(), context=self.later_context)

    def without_prefix(self) -> "Request":
        return replace(self, options=replace(self.options, prefix=None)) if self.options.prefix else self


class Purpose(Enum):
    TRANSCRIPT = auto()
    SINGLE_PASS = auto()  # the transcript of one greedy pass, whatever that gives, as in transformers
    PARTIAL = auto()  # a single pass over a live utterance so far, which a longer window will replace
    LANGUAGE_VOTE = auto()  # it is encoded to detect the language of live input, and never decoded


class Encoding(NamedTuple):
    """The encoder's result."""

    features: Features
    states: Array  # (frames, width)


class Detection(NamedTuple):
    """What the decoder makes of the sound before it writes any text."""

    language_shares: dict[str, float]  # empty until the window is encoded
    no_speech_prob: float | None = None  # None where it took no pass, because only one language was possible
    is_assumed: bool = False  # the model did not tell the language

    @property
    def likeliest_language(self) -> str:
        return max(self.language_shares, key=self.language_shares.__getitem__)


class Vote(NamedTuple):
    """A window's part in choosing the language of its channel."""

    seconds_by_language: dict[str, float]
    decided: str | None = None  # the language of its channel, once the vote has ended


@dataclass
class Result:
    """What decoding gives."""

    segments: list[DecodedSegment] = field(default_factory=list)
    children: list["Window"] = field(default_factory=list)  # parts of the audio that are to be decoded again
    warnings: list[str] = field(default_factory=list)
    attempts: list[Row] = field(default_factory=list)
    kept: Row | None = None  # the attempt that gave the segments
    # As the judge saw them. Word timestamps change their timings later, and must not change its verdicts.
    judged_words: dict[DecodedSegment, list[DecodedWord]] = field(default_factory=dict)
    left_out: list[Excerpt] = field(default_factory=list)  # the sound under text that was not judged to be said
    after_children: list[Callable[[], None]] = field(default_factory=list)  # called once they are all decoded


@dataclass(eq=False)
class Window:
    audio: Excerpt
    request: Request
    stats: Stats  # those of its recording
    purpose: Purpose = Purpose.TRANSCRIPT
    settled_seconds: float = 0.0  # no later window of the recording starts before this
    depth: int = 0  # 1 for a child, 2 for a child's child
    previous_tokens: list[int] = field(default_factory=list)  # the text before it, with condition_on_previous_text
    hypothesis: str = ""  # in live input, the last partial text of this utterance
    language: str | None = None  # None until it is decided

    # One result for each stage.
    encoding: Encoding | None = None  # freed once the drafts have used it
    detection: Detection = field(default_factory=lambda: Detection({}))
    vote: Vote = field(default_factory=lambda: Vote({}))
    result: Result = field(default_factory=Result)
    decoded: bool = False

    @property
    def options(self) -> DecodeOptions:
        return self.request.options

    @property
    def is_single_pass(self) -> bool:
        return self.purpose in (Purpose.SINGLE_PASS, Purpose.PARTIAL)

    @property
    def done(self) -> bool:
        return self.decoded and all(child.done for child in self.result.children)

    def finish(self, result: Result) -> None:
        self.result = result
        self.decoded = True

    def start_over(self) -> None:
        """Forgets what a batch that failed had made of it."""
        self.encoding = None
        self.result = Result()
        self.decoded = False

    def child(self, audio: Excerpt, opens_text: bool = False) -> "Window":
        """A window that decodes part of this one again. Only the one whose text comes first gets the prefix."""
        request = self.request if opens_text else self.request.without_prefix()
        child = Window(audio, request, self.stats, depth=self.depth + 1, language=self.language)
        child.previous_tokens = self.previous_tokens
        return child

    def split(self, parts: list[Excerpt]) -> Result:
        """The result of a window that has no text of its own, and is decoded in these parts."""
        return Result(children=[self.child(part, opens_text=index == 0) for index, part in enumerate(parts)])

    def with_descendants(self) -> Iterator["Window"]:
        yield self
        for child in self.result.children:
            yield from child.with_descendants()

    def all_segments(self) -> list[DecodedSegment]:
        """Its own and its descendants', in no order."""
        return [segment for window in self.with_descendants() for segment in window.result.segments]
