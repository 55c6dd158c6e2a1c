"""A request's fields, checked. None of them can name a model to load, a path or a URL."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any, BinaryIO

from starlette.datastructures import FormData, UploadFile

from whisper_spec.errors import OptionError
from whisper_spec.options import DecodeOptions
from whisper_spec.server.errors import ApiError

_FORMATS = ("json", "text", "srt", "vtt", "verbose_json")
_SWITCHES = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class Order:
    file: BinaryIO
    options: DecodeOptions
    response_format: str
    granularities: frozenset[str]
    stream: bool


def check_model(name: str, served: Container[str]) -> None:
    if name not in served:
        raise ApiError(404, f"The model {name!r} is not served here. Use whisper-1.", "model", "model_not_found")


def read_order(form: FormData, task: str, defaults: DecodeOptions, served: Container[str]) -> Order:
    """Fields that OpenAI has for its other models are passed over."""
    if not isinstance(upload := form.get("file"), UploadFile):
        raise ApiError(400, "The field `file` must hold the recording itself, not a name or a URL.", "file")

    def text(name: str) -> str:
        return str(form.get(name, "")).strip()

    def choice(name: str, value: str, choices: Any) -> str:
        if value.lower() not in choices:
            raise ApiError(400, f"{name} must be one of {', '.join(choices)}, not {value!r}.", name)
        return value.lower()

    def switch(name: str) -> bool:
        return _SWITCHES[choice(name, text(name) or "false", _SWITCHES)]

    check_model(text("model") or "whisper-1", served)
    response_format = choice("response_format", text("response_format") or "json", _FORMATS)
    asked = form.getlist("timestamp_granularities[]") + form.getlist("timestamp_granularities") or ["segment"]
    granularities = frozenset(choice("timestamp_granularities", str(each), ("segment", "word")) for each in asked)
    if "word" in granularities and response_format != "verbose_json":
        raise ApiError(400, "Word timestamps need response_format verbose_json.", "timestamp_granularities")
    if switch("stream") and response_format not in ("json", "text"):
        raise ApiError(400, "A stream carries text alone. Use response_format json or text.", "stream")

    changes: dict[str, Any] = {
        "task": task,
        "word_timestamps": "word" in granularities or response_format in ("srt", "vtt"),
        "split_channels": switch("split_channels"),
        "initial_prompt": text("prompt") or defaults.initial_prompt,
        "temperature": _temperature(text("temperature")) if text("temperature") else defaults.temperature,
    }
    try:
        options = defaults.changed(changes | {"language": text("language") or defaults.language})
    except OptionError as error:
        raise ApiError(400, str(error), "language") from error
    return Order(upload.file, options, response_format, granularities, switch("stream"))


def _temperature(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise ApiError(400, f"temperature must be a number from 0 to 1, not {text!r}.", "temperature")
