"""A request's fields, checked. None of them can name a model to load, a path or a URL."""

from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from starlette.datastructures import FormData, UploadFile

from whisper_spec.errors import OptionError
from whisper_spec.options import DecodeOptions
from whisper_spec.server.errors import ApiError

_FORMATS = ("json", "text", "srt", "vtt", "verbose_json")
_GRANULARITIES = ("segment", "word")
_SWITCHES = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class TranscriptionRequest:
    file: BinaryIO
    options: DecodeOptions
    response_format: str
    granularities: frozenset[str]
    stream: bool


def check_model(name: str, served: Container[str]) -> None:
    if name not in served:
        raise ApiError(404, f"The model {name!r} is not served here. Use whisper-1.", "model", "model_not_found")


def parse_request(form: FormData, task: str, defaults: DecodeOptions, served: Container[str]) -> TranscriptionRequest:
    """Fields that OpenAI has for its other models are passed over."""
    upload = form.get("file")
    if not isinstance(upload, UploadFile):
        raise ApiError(400, "The field `file` must hold the recording itself, not a name or a URL.", "file")
    check_model(_text(form, "model") or "whisper-1", served)

    response_format = _choice("response_format", _text(form, "response_format") or "json", _FORMATS)
    granularities = _granularities(form)
    if "word" in granularities and response_format != "verbose_json":
        raise ApiError(400, "Word timestamps need response_format verbose_json.", "timestamp_granularities")
    stream = _switch(form, "stream")
    if stream and response_format not in ("json", "text"):
        raise ApiError(400, "A stream carries text alone. Use response_format json or text.", "stream")

    changes = {
        "task": task,
        "word_timestamps": "word" in granularities or response_format in ("srt", "vtt"),
        "split_channels": _switch(form, "split_channels"),
        "initial_prompt": _text(form, "prompt") or defaults.initial_prompt,
        "temperature": _temperature(form, defaults.temperature),
        "language": _text(form, "language") or defaults.language,
    }
    try:
        options = defaults.changed(changes)
    except OptionError as error:  # the other fields have been checked
        raise ApiError(400, str(error), "language") from error
    return TranscriptionRequest(upload.file, options, response_format, granularities, stream)


def _text(form: FormData, name: str) -> str:
    return str(form.get(name, "")).strip()


def _choice(name: str, value: str, choices: Collection[str]) -> str:
    if value.lower() not in choices:
        raise ApiError(400, f"{name} must be one of {', '.join(choices)}, not {value!r}.", name)
    return value.lower()


def _switch(form: FormData, name: str) -> bool:
    value = _text(form, name) or "false"
    return _SWITCHES[_choice(name, value, _SWITCHES)]


def _granularities(form: FormData) -> frozenset[str]:
    name = "timestamp_granularities"
    values = form.getlist(f"{name}[]") + form.getlist(name)
    if not values:
        return frozenset({"segment"})
    return frozenset(_choice(name, str(value), _GRANULARITIES) for value in values)


def _temperature(form: FormData, default: float) -> float:
    text = _text(form, "temperature")
    if not text:
        return default
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise ApiError(400, f"temperature must be a number from 0 to 1, not {text!r}.", "temperature")


def prompt_with_terms(prompt: str | None, terms: Sequence[str] | None) -> str | None:
    """A live client's keywords reach the model as part of its prompt."""
    parts = (prompt, ", ".join(terms or ()))
    return " ".join(filter(None, parts)) or None
