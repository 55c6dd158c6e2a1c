"""Reading a stored transcript's JSON into typed fields, naming the place of anything wrong."""

import reprlib
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin

from whisper_spec.transcript.segments import Segment, Turn

_MAX_SECONDS = 1e9
# jq and JavaScript write null for a score that is not finite.
_SCORES = ("probability", "temperature", "avg_logprob", "compression_ratio", "no_speech_prob")
_TYPE_NAMES = {int: "a whole number", float: "a number", str: "text", list: "a list", dict: "an object"}


def read_value(kind: Any, stored: Any, place: str) -> Any:
    """A stored value as the type that its field declares. `place` names it in an error: segments[2].start."""
    if isinstance(kind, UnionType):
        return None if stored is None else read_value(get_args(kind)[0], stored, place)
    if is_dataclass(kind):
        return read_fields(kind, read_value(dict, stored, place), f"{place}.")
    if get_origin(kind) is list:
        (item_kind,) = get_args(kind)
        items = read_value(list, stored, place)
        return [read_value(item_kind, item, f"{place}[{index}]") for index, item in enumerate(items)]
    if type(stored) is kind:
        return stored
    if kind in (int, float) and type(stored) in (int, float, str):  # some editors quote numbers
        with suppress(ValueError, OverflowError):
            number = float(stored)
            if kind is float or number.is_integer():
                return kind(number)
    raise ValueError(f"{place} must be {_TYPE_NAMES[kind]}, not {reprlib.repr(stored)}")


def read_fields(kind: Any, stored: dict[str, Any], prefix: str = "") -> Any:
    """Keys that a later release added are passed over."""
    values: dict[str, Any] = {}
    for known in fields(kind):
        is_optional = known.default is not MISSING or known.default_factory is not MISSING
        if is_optional and stored.get(known.name) is None:
            continue
        if known.name not in stored:
            raise ValueError(f"it lacks {prefix}{known.name}")
        if known.name in _SCORES and stored[known.name] is None:
            values[known.name] = None
        else:
            values[known.name] = read_value(known.type, stored[known.name], prefix + known.name)
    return kind(**values)


def check_times(segments: list[Segment], turns: list[Turn]) -> None:
    for index, turn in enumerate(turns):
        if not 0 <= turn.start <= turn.end < _MAX_SECONDS:
            raise ValueError(f"speaker_turns[{index}] runs from {turn.start} to {turn.end}")
    for index, segment in enumerate(segments):
        spans = [(segment.text, segment.start, segment.end)]
        spans += [(word.word, word.start, word.end) for word in segment.words]
        for text, start, end in spans:
            if not 0 <= start <= end < _MAX_SECONDS:
                raise ValueError(f"in segments[{index}], {reprlib.repr(text)} runs from {start} to {end}")
