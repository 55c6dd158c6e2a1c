"""The arguments that both peers take, as our options."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from whisper_spec.compat.defaults import APPEND_PUNCTUATIONS, PREPEND_PUNCTUATIONS, TEMPERATURES
from whisper_spec.errors import OptionError, warn
from whisper_spec.languages import language_code
from whisper_spec.transcriber import Transcriber

# Ours, which a model of either layer takes when it loads. No argument of a call overrides these.
OWN_OPTIONS = ("draft", "speculate", "draft_length", "backend", "padding", "prune", "seed")


@dataclass(frozen=True)
class Arguments:
    """Those of a `transcribe` call. They have faster-whisper's names, order and defaults; openai-whisper's are mostly
    the same. Each of faster-whisper's two methods adds its last few in a subclass."""

    audio: Any
    language: str | None = None
    task: str = "transcribe"
    log_progress: bool = False
    beam_size: int | None = 5
    best_of: int | None = 5
    patience: float | None = 1
    length_penalty: float = 1
    repetition_penalty: float = 1
    no_repeat_ngram_size: int = 0
    temperature: float | Sequence[float] = TEMPERATURES
    compression_ratio_threshold: float | None = 2.4
    log_prob_threshold: float | None = -1.0
    no_speech_threshold: float | None = 0.6
    condition_on_previous_text: bool = True
    prompt_reset_on_temperature: float = 0.5
    initial_prompt: str | Iterable[int] | None = None
    prefix: str | None = None
    suppress_blank: bool = True
    suppress_tokens: Sequence[int] | str | None = (-1,)
    without_timestamps: bool = False
    max_initial_timestamp: float = 1.0
    word_timestamps: bool = False
    prepend_punctuations: str = PREPEND_PUNCTUATIONS
    append_punctuations: str = APPEND_PUNCTUATIONS
    multilingual: bool = False
    vad_filter: bool = False
    vad_parameters: Any = None
    max_new_tokens: int | None = None
    chunk_length: int | None = None
    clip_timestamps: Any = "0"
    hallucination_silence_threshold: float | None = None


def require_default(given: Any, name: str, reason: str) -> None:
    """For a field of a dataclass that would change the result, and that we cannot honour."""
    value = getattr(given, name)
    if value != getattr(type(given), name):
        raise OptionError(f"{name}={value!r} is not supported: {reason}. Leave it out.")


def check_own_options(options: Iterable[str], allowed: tuple[str, ...] = OWN_OPTIONS) -> None:
    for name in options:
        if name not in allowed:
            raise OptionError(f"A model does not take {name}. Beside the usual arguments, give {', '.join(allowed)}.")


def _check_timing(given: Arguments) -> None:
    """Each of these does nothing in the peers unless its kind of time is asked for."""
    if not given.without_timestamps:
        require_default(given, "max_initial_timestamp", "the checkpoint sets the latest first timestamp")
    if given.word_timestamps:
        punctuation = "punctuation joins its word by fixed rules"
        require_default(given, "prepend_punctuations", punctuation)
        require_default(given, "append_punctuations", punctuation)


def common_options(transcriber: Transcriber, given: Arguments) -> dict[str, Any]:
    _check_timing(given)
    suppressed = given.suppress_tokens
    ladder = temperatures(given.temperature)
    return {
        "language": spoken_language(transcriber, given.language),
        "task": given.task,
        "temperature": ladder,
        # Of these two defaults, the temperature leaves one unused, which is no cause for a warning.
        "beam_size": None if any(ladder[:1]) and given.beam_size == Arguments.beam_size else given.beam_size,
        "best_of": None if not any(ladder) and given.best_of == Arguments.best_of else given.best_of,
        "patience": given.patience if given.beam_size != 1 and not any(ladder[:1]) else None,
        "compression_ratio_threshold": given.compression_ratio_threshold,
        "logprob_threshold": given.log_prob_threshold,
        "max_new_tokens": given.max_new_tokens,
        "no_speech_threshold": given.no_speech_threshold,
        "condition_on_previous_text": bool(given.condition_on_previous_text),
        "initial_prompt": _as_text(transcriber, given.initial_prompt),
        "prefix": _as_text(transcriber, given.prefix),
        "suppress_blank": bool(given.suppress_blank),
        "suppress_tokens": () if suppressed is None else suppressed,
        "timestamps": not given.without_timestamps,
        "word_timestamps": bool(given.word_timestamps),
        "repetition_penalty": given.repetition_penalty,
        "no_repeat_ngram_size": given.no_repeat_ngram_size,
        "hallucination_silence_threshold": given.hallucination_silence_threshold if given.word_timestamps else None,
    }


def temperatures(temperature: Any) -> list[float]:
    """In the peers, one number means no fallback. In whisper-spec it would be the first temperature of several."""
    is_ladder = isinstance(temperature, Iterable) and not isinstance(temperature, str)
    return list(temperature) if is_ladder else [temperature]


def clip_times(clips: str | Iterable[float] | None) -> str | list[float] | None:
    """None for the whole recording, which is "0" to the peers."""
    if isinstance(clips, Iterable) and not isinstance(clips, str):
        return list(clips) or None
    return None if not clips or clips == "0" else clips


def spoken_language(transcriber: Transcriber, language: str | None) -> str | None:
    """A code, or None if it is to be detected. The peers give an English-only model English, whatever is asked."""
    code = language_code(language) if language else None
    if transcriber.languages != ("en",):
        return code
    if code not in (None, "en"):
        warn(f"The model knows only English, so language={language!r} is not used. Load a multilingual one.")
    return "en"


def left_out(name: str, instead: str) -> Callable[..., NoReturn]:
    """Takes the place of a peer's function, so that importing it works and calling it says what to use."""

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(f"whisper-spec has no {name}. {instead}.")

    return refuse


def _as_text(transcriber: Transcriber, prompt: str | Iterable[int] | None) -> str | None:
    if prompt is None or isinstance(prompt, str):
        return prompt
    return transcriber.detokenize(prompt)
