"""Moonshine's conventions."""

import re
from collections.abc import Iterable

import numpy as np

from whisper_spec.audio.features import SAMPLE_RATE, WINDOW_SAMPLES, Samples
from whisper_spec.backends.hardware import Device
from whisper_spec.backends.runner import Runner
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.errors import ModelError, OptionError
from whisper_spec.families.family import AnyToken, Decoding, Family, Pairing, overflow_result, scores_of
from whisper_spec.languages import NAMES
from whisper_spec.options import DecodeOptions
from whisper_spec.speculation.row import Row
from whisper_spec.transcript.decoded import DecodedSegment, DecodedWord
from whisper_spec.window import Features, Result, Window

_MAX_TOKENS_A_SECOND = 6.5  # the limit that Moonshine's makers advise, against loops
_MIN_SAMPLES = SAMPLE_RATE // 10  # its convolutions' reach
_WHISPER_ONLY = (
    "task",
    "multilingual",
    "initial_prompt",
    "glossary",
    "condition_on_previous_text",
    "temperature",
    "best_of",
    "prefix",
    "suppress_tokens",
    "max_new_tokens",
    "draft_window",
    "hallucination_silence_threshold",
)


def _max_length(seconds: float) -> int:
    return int(seconds * _MAX_TOKENS_A_SECOND) + 4


def _language_of(label: str) -> str:
    """English, unless named as moonshine-tiny-ja is. The checkpoint's files do not say."""
    codes = re.findall(r"moonshine-(?:tiny|base)-([a-z]+)", label.lower())
    return codes[-1] if codes and codes[-1] in NAMES else "en"


class Moonshine(Family):
    max_length = _max_length(WINDOW_SAMPLES / SAMPLE_RATE)
    max_batch_size = 1  # its windows differ in length

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self._tokenizer = checkpoint.tokenizer
        self.rules = AnyToken(checkpoint.config["vocab_size"])
        self.languages = (_language_of(checkpoint.label),)
        settings = checkpoint.config | (checkpoint.generation_config or {})
        self._start_token = settings["decoder_start_token_id"]
        self._end_tokens = frozenset(np.ravel(settings["eos_token_id"]).tolist())

    def check_options(self, options: DecodeOptions) -> None:
        defaults = DecodeOptions()
        for name in _WHISPER_ONLY:
            if getattr(options, name) != getattr(defaults, name):
                raise OptionError(f"Moonshine does not support {name}. Leave it out, or use a Whisper model.")
        (language,) = self.languages
        if options.languages and language not in options.languages:
            raise OptionError(
                f"This Moonshine knows only {NAMES[language].title()}, not {options.language}. "
                "Use a multilingual model, such as small."
            )

    def pair_with(self, draft: Checkpoint) -> Pairing:
        if draft.config["vocab_size"] != self.checkpoint.config["vocab_size"]:
            raise ModelError(f"{draft.label} has another vocabulary than {self.checkpoint.label}. Use --draft none.")
        return Pairing()

    def tokenize(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def detokenize(self, tokens: Iterable[int]) -> str:
        return str(self._tokenizer.decode(list(tokens), skip_special_tokens=True))

    def features(self, samples: Samples, device: Device) -> Features:
        padded = np.pad(samples, (0, max(_MIN_SAMPLES - len(samples), 0)))
        return lambda checkpoint, length: padded

    def decode(self, window: Window, runner: Runner, index: int) -> Decoding:
        audio = window.audio
        row = Row(index, [self._start_token], _max_length(audio.seconds), self._end_tokens)
        yield row

        if row.overflowed:
            return overflow_result(audio)
        result = Result()
        if window.options.word_timestamps:
            result.warnings.append("Moonshine gives no word times.")
        if not row.has_end_token:
            span = f"{audio.start_seconds:.0f} to {audio.end_seconds:.0f} s"
            result.warnings.append(f"The text for {span} reached the token limit.")
        text = self.detokenize(row.generated)
        if words := [DecodedWord([], f" {word}") for word in text.split()]:
            tokens = [token for token in row.generated if token not in self._end_tokens]
            scores = scores_of(window, row, text)
            result.kept = row
            result.segments = [DecodedSegment(audio.start_seconds, audio.end_seconds, words, scores, tokens)]
        return result
