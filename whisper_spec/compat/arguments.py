"""The arguments that both peers take, as our options."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

from whisper_spec.compat.defaults import APPEND_PUNCTUATIONS, PREPEND_PUNCTUATIONS
from whisper_spec.errors import OptionError, WhisperSpecWarning
from whisper_spec.languages import language_code
from whisper_spec.transcriber import Transcriber

# Ours, which a model of either layer takes when it loads. No argument of a call overrides these.
OWN_OPTIONS = ("draft", "speculate", "draft_length", "backend", "padding", "seed")


def require_default(given: Mapping[str, Any], name: str, default: Any, reason: str) -> None:
    """For an argument that would change the result, and that we cannot honour."""
    if given[name] != default:
        raise OptionError(f"{name}={given[name]!r} is not supported: {reason}. Leave it out.")


def check_own_options(options: Iterable[str], allowed: tuple[str, ...] = OWN_OPTIONS) -> None:
    for name in options:
        if name not in allowed:
            raise OptionError(f"A model does not take {name}. Beside the usual arguments, give {', '.join(allowed)}.")


def check_timing(given: Mapping[str, Any]) -> None:
    """Each of these does nothing in the peers unless its kind of time is asked for."""
    if not given["without_timestamps"]:
        require_default(given, "max_initial_timestamp", 1.0, "the checkpoint sets the latest first timestamp")
    if given["word_timestamps"]:
        punctuation = "punctuation joins its word by fixed rules"
        require_default(given, "prepend_punctuations", PREPEND_PUNCTUATIONS, punctuation)
        require_default(given, "append_punctuations", APPEND_PUNCTUATIONS, punctuation)
        require_default(given, "hallucination_silence_threshold", None, "the VAD is what keeps silence from the model")


def common_options(transcriber: Transcriber, given: Mapping[str, Any]) -> dict[str, Any]:
    suppressed = given["suppress_tokens"]
    return {
        "language": spoken_language(transcriber, given["language"]),
        "task": given["task"],
        "temperature": temperatures(given["temperature"]),
        "beam_size": given["beam_size"],
        "best_of": given["best_of"],
        "patience": given["patience"] if given["beam_size"] != 1 else None,
        "compression_ratio_threshold": given["compression_ratio_threshold"],
        "no_speech_threshold": given["no_speech_threshold"],
        "condition_on_previous_text": bool(given["condition_on_previous_text"]),
        "initial_prompt": _as_text(transcriber, given["initial_prompt"]),
        "prefix": _as_text(transcriber, given["prefix"]),
        "suppress_blank": bool(given["suppress_blank"]),
        "suppress_tokens": () if suppressed is None else suppressed,
        "timestamps": not given["without_timestamps"],
        "word_timestamps": bool(given["word_timestamps"]),
    }


def temperatures(temperature: Any) -> list[float]:
    """To the peers one number is the whole ladder, where to us it is the first rung."""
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
        message = f"The model knows only English, so language={language!r} is not used. Load a multilingual one."
        warnings.warn(message, WhisperSpecWarning, stacklevel=2)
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
