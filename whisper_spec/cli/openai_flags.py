"""The flags of openai-whisper that are no option of ours, and the values that only it takes."""

from typing import Any

import click

from whisper_spec.cli.flags import Function, NumberOrNone
from whisper_spec.compat.defaults import APPEND_PUNCTUATIONS, PREPEND_PUNCTUATIONS
from whisper_spec.errors import OptionError, warn
from whisper_spec.options import DecodeOptions, SubtitleOptions

_USUAL_INCREMENT = 0.2
_MIN_INCREMENT = 0.01
_USUAL_PUNCTUATION = {"prepend": PREPEND_PUNCTUATIONS, "append": APPEND_PUNCTUATIONS}


def openai_whisper_flags(function: Function) -> Function:
    no_effect = "From openai-whisper. Has no effect."
    flags = (
        click.option("--fp16/--no-fp16", default=True, help="From openai-whisper. Off is --precision float32."),
        click.option(
            "--temperature-increment-on-fallback",
            type=NumberOrNone(float),
            default=_USUAL_INCREMENT,
            show_default=True,
            help="From openai-whisper. The fallback ladder's step. None is --no-fallback.",
        ),
        click.option("--verbose/--no-verbose", expose_value=False, help=no_effect),
        click.option("--prepend-punctuations", default=PREPEND_PUNCTUATIONS, help=no_effect),
        click.option("--append-punctuations", default=APPEND_PUNCTUATIONS, help=no_effect),
    )
    for flag in reversed(flags):  # decorators apply from the bottom up
        function = flag(function)
    return function


def as_our_options(flags: dict[str, Any]) -> dict[str, Any]:
    """All of a command's flags, with those of `openai_whisper_flags` turned into options or warned of."""
    given = dict(flags)
    if not given.pop("fp16") and given["precision"] == "auto":
        given["precision"] = "float32"
    if given["threads"] == 0:
        given["threads"] = None
    for name in ("max_line_width", "max_line_count"):
        if given[name] is None:
            given[name] = getattr(SubtitleOptions, name)

    increment = given.pop("temperature_increment_on_fallback")
    if increment is None:
        given["fallback"] = False
    elif increment != _USUAL_INCREMENT:
        given["temperature"] = _ladder(given["temperature"], increment)

    for side, usual in _USUAL_PUNCTUATION.items():
        if set(given.pop(f"{side}_punctuations")) != set(usual):
            reason = "punctuation always stays with the word that it is written against"
            warn(f"--{side}-punctuations has no effect here: {reason}.")
    return given


def _ladder(temperature: Any, increment: float) -> tuple[float, ...]:
    flag = "--temperature-increment-on-fallback"
    start = DecodeOptions(temperature=temperature).temperature
    if not isinstance(start, float):
        raise OptionError(
            f"--temperature already lists every temperature to try. Give one number, or leave out {flag}."
        )
    if not increment >= _MIN_INCREMENT:
        raise OptionError(f"{flag} must be None or a number of {_MIN_INCREMENT} or more, not {increment:g}.")
    n_steps = int((1 + 1e-6 - start) / increment)
    later = (round(start + step * increment, 6) for step in range(1, n_steps + 1))
    return (start, *later)
