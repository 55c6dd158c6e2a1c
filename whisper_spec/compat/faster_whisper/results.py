"""What faster-whisper's `transcribe` returns."""

import warnings
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Self

from whisper_spec import transcript
from whisper_spec.compat.faster_whisper.vad import VadOptions


class _OnceATuple:
    """These were named tuples before faster-whisper 1.1, and programs still call this method."""

    def _asdict(self: Any) -> dict[str, Any]:
        warnings.warn("_asdict() is deprecated. Use dataclasses.asdict.", DeprecationWarning, stacklevel=2)
        return asdict(self)


@dataclass
class Word(_OnceATuple):
    start: float
    end: float
    word: str
    probability: float


@dataclass
class Segment(_OnceATuple):
    id: int  # from 1
    seek: int
    start: float
    end: float
    text: str
    tokens: list[int]
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float
    words: list[Word] | None
    temperature: float | None

    @classmethod
    def of(cls, ours: transcript.Segment, word_timestamps: bool) -> Self:
        shared: dict[str, Any] = {name: getattr(ours, name) for name in cls.__dataclass_fields__}
        words = [Word(word.start, word.end, word.word, word.probability) for word in ours.words]
        shared.update(id=ours.id + 1, words=words if word_timestamps else None)
        return cls(**shared)


@dataclass
class TranscriptionOptions:
    beam_size: int
    best_of: int
    patience: float
    length_penalty: float
    repetition_penalty: float
    no_repeat_ngram_size: int
    log_prob_threshold: float | None
    no_speech_threshold: float | None
    compression_ratio_threshold: float | None
    condition_on_previous_text: bool
    prompt_reset_on_temperature: float
    temperatures: list[float]
    initial_prompt: str | Iterable[int] | None
    prefix: str | None
    suppress_blank: bool
    suppress_tokens: list[int] | None
    without_timestamps: bool
    max_initial_timestamp: float
    word_timestamps: bool
    prepend_punctuations: str
    append_punctuations: str
    multilingual: bool
    max_new_tokens: int | None
    clip_timestamps: Any
    hallucination_silence_threshold: float | None
    hotwords: str | None


@dataclass
class TranscriptionInfo:
    language: str
    language_probability: float
    duration: float
    duration_after_vad: float
    all_language_probs: list[tuple[str, float]] | None
    transcription_options: TranscriptionOptions
    vad_options: VadOptions | None
