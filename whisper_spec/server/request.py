"""A request's fields, checked. None of them can name a model to load, a path or a URL."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from starlette.datastructures import FormData, UploadFile

from whisper_spec.errors import OptionError
from whisper_spec.families.glossary import read_glossary
from whisper_spec.options import SPEAKER_COUNTS, DecodeOptions
from whisper_spec.server.errors import ApiError
from whisper_spec.server.model_names import DIARIZING_MODEL, ModelNames

_FORMATS = ("json", "text", "srt", "vtt", "verbose_json", "diarized_json")
_GRANULARITIES = ("segment", "word")
_SWITCHES = {"true": True, "1": True, "false": False, "0": False}
_SINGLE_FIELDS = (
    *("file", "model", "language", "prompt", "response_format", "temperature", "stream"),
    *("split_channels", "diarize", *SPEAKER_COUNTS),  # our own
)
_LIST_FIELDS = ("include", "keywords", "languages", "timestamp_granularities")
_MAX_QUOTED_CHARACTERS = 80


@dataclass(frozen=True)
class TranscriptionRequest:
    file: BinaryIO
    options: DecodeOptions
    response_format: str
    granularities: frozenset[str]
    stream: bool
    tells_languages: bool  # the answer lists the languages heard, as for OpenAI's gpt-transcribe
    warnings: tuple[str, ...]  # those that are known before any audio is read


def parse_request(form: FormData, task: str, defaults: DecodeOptions, served: ModelNames) -> TranscriptionRequest:
    upload = form.get("file")
    if not isinstance(upload, UploadFile):
        raise ApiError(400, "The field `file` must hold the recording itself, not a name or a URL.", "file")
    model = _text(form, "model")
    if model != DIARIZING_MODEL:  # as at OpenAI, it labels speakers only in diarized_json
        served.check(model)
    if included := _texts(form, "include"):
        message = f"include[]={included[0][:_MAX_QUOTED_CHARACTERS]} is not supported by this server. Leave it out."
        hint = "verbose_json has an avg_logprob for each segment."
        raise ApiError(400, f"{message} {hint}", "include", "unsupported_parameter")

    response_format = _choice("response_format", _text(form, "response_format") or "json", _FORMATS)
    granularities = _granularities(form)
    if "word" in granularities and response_format != "verbose_json":
        raise ApiError(400, "Word timestamps need response_format verbose_json.", "timestamp_granularities")
    stream = _switch(form, "stream")
    split_channels = _switch(form, "split_channels")
    diarize = _switch(form, "diarize") or (response_format == "diarized_json" and not split_channels)
    if stream and response_format not in ("json", "text", "diarized_json"):
        raise ApiError(400, "A stream needs response_format json, text or diarized_json.", "stream")
    if diarize and response_format == "json":
        raise ApiError(400, "response_format json has no place for speakers. Use diarized_json.", "response_format")
    if diarize and response_format == "text" and stream:
        raise ApiError(400, "A stream of text has no place for speakers. Use diarized_json.", "response_format")

    languages = _texts(form, "languages")
    changes = {
        "task": task,
        "word_timestamps": "auto" if response_format in ("srt", "vtt") else "word" in granularities,
        "initial_prompt": _text(form, "prompt") or defaults.initial_prompt,
        "temperature": _temperature(form, defaults.temperature),
        "language": ",".join(filter(None, [_text(form, "language"), *languages])) or defaults.language,
        "glossary": _texts(form, "keywords") + read_glossary(defaults),  # what does not fit is cut from the end
    }
    try:
        options = defaults.changed(changes)
    except OptionError as error:  # the other fields have been checked
        raise ApiError(400, str(error), "languages" if languages else "language") from error
    counts = {name: _count(form, name) for name in SPEAKER_COUNTS}
    for name, count in counts.items():
        if count and not diarize:
            raise ApiError(400, f"{name} needs response_format diarized_json, or the field diarize.", name)
    options = options.changed({"split_channels": split_channels, "diarize": diarize, **counts})
    tells_languages = model == "gpt-transcribe" and task == "transcribe"
    warnings = _fields_without_effect(form)
    return TranscriptionRequest(upload.file, options, response_format, granularities, stream, tells_languages, warnings)


def _text(form: FormData, name: str) -> str:
    return str(form.get(name, "")).strip()


def _texts(form: FormData, name: str) -> list[str]:
    values = [value for field, value in form.multi_items() if _list_name(field) == name]
    return [text for value in values if (text := str(value).strip())]


def _list_name(field: str) -> str:
    """Clients send the items of a list as `name[]`, `name[0]` or `name`."""
    return re.sub(r"\[\d*\]$", "", field)


def _fields_without_effect(form: FormData) -> tuple[str, ...]:
    """Those of OpenAI that we lack, and those of other servers, such as `beam_size`."""
    unread = [field for field in form if field not in _SINGLE_FIELDS and _list_name(field) not in _LIST_FIELDS]
    if _text(form, "chunking_strategy") == "auto":  # leaves the cuts to the server
        unread.remove("chunking_strategy")
    if not unread:
        return ()
    names = ", ".join(field[:_MAX_QUOTED_CHARACTERS] for field in unread)
    verb = "has" if len(unread) == 1 else "have"
    return (f"{names} {verb} no effect on this server.",)


def _choice(name: str, value: str, choices: Collection[str]) -> str:
    if value.lower() not in choices:
        raise ApiError(400, f"{name} must be one of {', '.join(choices)}, not {value!r}.", name)
    return value.lower()


def _switch(form: FormData, name: str) -> bool:
    value = _text(form, name) or "false"
    return _SWITCHES[_choice(name, value, _SWITCHES)]


def _count(form: FormData, name: str) -> int | str | None:
    """What is not a number is left for the options to refuse."""
    text = _text(form, name)[:_MAX_QUOTED_CHARACTERS]
    return int(text) if text.isdecimal() else text or None


def _granularities(form: FormData) -> frozenset[str]:
    name = "timestamp_granularities"
    values = _texts(form, name)
    if not values:
        return frozenset({"segment"})
    return frozenset(_choice(name, value, _GRANULARITIES) for value in values)


def _temperature(form: FormData, default: float | Sequence[float]) -> float | Sequence[float]:
    """The first temperature to try. If the server was given a list, its higher ones remain for the fallback."""
    text = _text(form, "temperature")
    if not text:
        return default
    try:
        start = float(text)
    except ValueError:
        start = math.nan
    if not 0 <= start <= 1:
        raise ApiError(400, f"temperature must be a number from 0 to 1, not {text!r}.", "temperature")
    if isinstance(default, Sequence):
        return (start, *(rung for rung in default if rung > start))
    return start


def prompt_with_terms(prompt: str | None, terms: Sequence[str] | None) -> str | None:
    """A live client's keywords reach the model as part of its prompt."""
    parts = (prompt, ", ".join(terms or ()))
    return " ".join(filter(None, parts)) or None
