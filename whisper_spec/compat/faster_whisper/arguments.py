"""The arguments of faster-whisper's two `transcribe` methods, as our options."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from whisper_spec.compat.arguments import Arguments, common_options, require_default
from whisper_spec.errors import OptionError
from whisper_spec.transcriber import Transcriber

Fields = ParamSpec("Fields")
Given = TypeVar("Given")
Owner = TypeVar("Owner")
Returned = TypeVar("Returned")

# Theirs is an exponent of the length, and ours is Google NMT's alpha. They agree at these two.
_LENGTH_PENALTIES: dict[float, float | None] = {1: None, 0: 0.0}


@dataclass(frozen=True)
class SequentialArguments(Arguments):
    hotwords: str | None = None
    language_detection_threshold: float | None = 0.5
    language_detection_segments: int = 1


@dataclass(frozen=True)
class BatchedArguments(Arguments):
    without_timestamps: bool = True
    vad_filter: bool = True
    clip_timestamps: list[dict[str, float]] | None = None
    batch_size: int = 8
    hotwords: str | None = None
    language_detection_threshold: float | None = 0.5
    language_detection_segments: int = 1


AnyArguments = SequentialArguments | BatchedArguments


def takes(
    arguments: Callable[Fields, Given],
) -> Callable[[Callable[[Owner, Given], Returned]], Callable[Concatenate[Owner, Fields], Returned]]:
    """Makes a method take a dataclass's fields as its parameters, and receive them as one object."""

    def decorate(method: Callable[[Owner, Given], Returned]) -> Any:
        @wraps(method)
        def call(self: Owner, *args: Fields.args, **kwargs: Fields.kwargs) -> Returned:
            try:
                given = arguments(*args, **kwargs)
            except TypeError as error:  # it names the dataclass, which the caller has never seen
                raise TypeError(f"{method.__qualname__}(){str(error).partition('()')[2]}") from None
            return method(self, given)

        # Programs read the signature to find out which options they may pass, and compare its defaults as lists.
        signature = inspect.signature(method)
        parameters = [signature.parameters["self"]]
        for field in inspect.signature(arguments).parameters.values():
            parameters.append(field.replace(default=as_list(field.default)))
        call.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return call

    return decorate


def as_list(value: Any) -> Any:
    """Our defaults are tuples where faster-whisper's are lists."""
    return list(value) if isinstance(value, tuple) else value


def decoding_options(transcriber: Transcriber, given: AnyArguments) -> dict[str, Any]:
    """All but those that cut the recording into windows."""
    options = common_options(transcriber, given)
    if given.condition_on_previous_text:
        require_default(given, "prompt_reset_on_temperature", "the previous text is always dropped above 0.5")
    if given.length_penalty not in _LENGTH_PENALTIES:
        raise OptionError(
            f"length_penalty={given.length_penalty!r} is not supported. "
            "Give 1 to rank beams by their mean log-probability, or 0 by their sum."
        )
    options["length_penalty"] = _LENGTH_PENALTIES[given.length_penalty]
    options["glossary"] = given.hotwords.split(",") if isinstance(given.hotwords, str) else given.hotwords
    return options
