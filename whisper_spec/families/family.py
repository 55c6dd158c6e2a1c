"""What the pipeline asks of a model family."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.audio.features import Samples
from whisper_spec.backends.hardware import Device
from whisper_spec.backends.interface import Allowed, TokenRules
from whisper_spec.backends.runner import Runner
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.families import FAMILIES, GENERAL
from whisper_spec.options import DecodeOptions, Suppression
from whisper_spec.speculation.row import Row
from whisper_spec.times import moment
from whisper_spec.transcript.decoded import Scores, compression_ratio
from whisper_spec.window import Detection, Features, Result, Window

Decoding = Generator[Row, None, Result]


class AnyToken:
    """The token rules of a family that has none."""

    def __init__(self, vocab_size: int) -> None:
        self.biases = np.zeros((1, vocab_size), np.float32)

    def allowed(self, row: Row, generated: Sequence[int]) -> Allowed:
        size = self.biases.shape[1]
        return Allowed(0, 0, size, size, size)


class Pairing(NamedTuple):
    """How a draft is fitted to its target."""

    shares_encoder: bool = False
    token_ids: list[int] | None = None  # see `Backend.load`


class Context(NamedTuple):
    """The text that is shown before every window."""

    tokens: list[int]
    warning: str | None = None  # of what did not fit


class Family(ABC):
    """One target checkpoint's conventions. The methods that are not abstract suit a model with no text
    prompt, no timestamps and no known drafts."""

    rules: TokenRules
    languages: Sequence[str]  # all that it can write
    max_length: int  # of a row, prompt included
    max_prompt: int
    max_window_seconds = 30.0
    has_times: bool  # for its segments and words
    checked_padding = "full"  # what `auto` means in int8: the cheapest with which WER has been shown to be no worse
    checked_pruning = False  # likewise, whether `auto` prunes the encoder
    tokens_a_second = 4.0  # of speech, in languages where a small draft is of any use

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint

    @abstractmethod
    def check_options(self, options: DecodeOptions) -> None:
        """Raises an OptionError for what the model cannot do."""

    @abstractmethod
    def tokenize(self, text: str) -> list[int]: ...

    @abstractmethod
    def detokenize(self, tokens: Iterable[int]) -> str: ...

    @abstractmethod
    def features(self, samples: Samples, device: Device) -> Features: ...

    @abstractmethod
    def decode(self, window: Window, runner: Runner, index: int) -> Decoding:
        """Decodes a window that row `index` holds. It yields a row for each attempt, which the batch decodes
        to its end before resuming it, and returns the result."""

    @abstractmethod
    def pair_with(self, draft: Checkpoint) -> Pairing:
        """Raises a ModelError if that checkpoint, which is of this family, cannot draft for this one."""

    def rules_with(self, suppression: Suppression) -> TokenRules:
        return self.rules

    def automatic_drafts(self, language: str, task: str) -> list[str]:
        """Names, best first."""
        return []

    def input_length(self, seconds: float) -> int | None:
        """How much of the features is encoded for that much audio, unless the padding is encoded in full."""
        return None

    def context(self, options: DecodeOptions) -> Context:
        return Context([])

    @abstractmethod
    def candidate_languages(self, options: DecodeOptions) -> Sequence[str]: ...

    @abstractmethod
    def detect(self, window: Window, runner: Runner, index: int) -> Detection:
        """Detects the language, and silence, in a window that row `index` holds."""

    def is_timestamp(self, token: int) -> bool:
        return False

    def shifted_timestamp(self, token: int, seconds: float) -> int | None:
        """The timestamp that much later. None if there is none, or if the token is not one."""
        return None

    def before_text(self, row: Row) -> list[int]:
        """The likeliest tokens between what the row holds and its next words."""
        return []


def family_of(checkpoint: Checkpoint) -> Family:
    family: Family = pkgutil.resolve_name(FAMILIES.get(checkpoint.model_type, GENERAL))(checkpoint)
    return family


def scores_of(window: Window, attempt: Row, text: str, no_speech_prob: float = 0.0) -> Scores:
    return Scores(
        seek=round(window.audio.start_seconds * 100),
        language=str(window.language),
        channel=window.audio.channel,
        temperature=attempt.temperature,
        avg_logprob=sum(attempt.chosen_logprobs) / max(len(attempt.chosen_logprobs), 1),
        compression_ratio=compression_ratio(text),
        no_speech_prob=no_speech_prob,
    )


def language_shares(codes: Sequence[str], probabilities: Sequence[float]) -> dict[str, float]:
    total = max(sum(probabilities), 1e-30)
    return {code: probability / total for code, probability in zip(codes, probabilities, strict=True)}


def end_tokens_of(generation_config: Any) -> frozenset[int]:
    """transformers gives one, several or None."""
    return frozenset(np.ravel(generation_config.eos_token_id).tolist()) - {None}


def token_limit_warning(audio: Excerpt) -> str:
    return f"The window at {audio.recording_start_seconds:.0f} s reached the token limit, and its text may be cut off."


def overflow_result(audio: Excerpt) -> Result:
    warning = (
        f"The model's numbers overflowed at {moment(audio.recording_start_seconds)}, so {audio.seconds:.0f} s have "
        "no text. Use --precision bfloat16 or float32."
    )
    return Result(warnings=[warning])
