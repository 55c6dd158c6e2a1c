"""Command-line flags, made from the options' own declarations."""

from collections import Counter
from collections.abc import Callable, Container
from dataclasses import fields
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from typing import Any, TypeVar

import click

from whisper_spec.errors import OptionError, warn
from whisper_spec.options import Spec
from whisper_spec.transcript.formats import FORMATS

Function = TypeVar("Function", bound=Callable[..., Any])
Group = TypeVar("Group")

_LIST_FLAGS = ("--replace", "--glossary", "--speaker-names", "--channel-names")


class Command(click.Command):
    """Also takes openai-whisper's spellings: `--output_format srt` and `--word_timestamps True`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        switches = {name for param in self.params if param.secondary_opts for name in param.opts}
        end = args.index("--") if "--" in args else len(args)
        respelled = _respell(args[:end], switches)
        _warn_of_repeated_lists(respelled)
        return super().parse_args(ctx, respelled + args[end:])


def _warn_of_repeated_lists(arguments: list[str]) -> None:
    """The last of a repeated flag wins, where users expect these to add up."""
    counts = Counter(argument.partition("=")[0] for argument in arguments)
    for flag in _LIST_FLAGS:
        if counts[flag] > 1:
            warn(f"{flag} is given {counts[flag]} times, and only the last counts. Put them all in one list.")


def _respell(arguments: list[str], switches: Container[str]) -> list[str]:
    respelled: list[str] = []
    for argument in arguments:
        name, equals, value = argument.partition("=")
        is_prompt_text = bool(respelled) and respelled[-1] in ("--initial-prompt", "--prefix")
        if name.startswith("--") and not is_prompt_text:
            name = name.replace("_", "-")
        words = [name, value] if equals and name in switches else [name + equals + value]

        for word in words:
            follows_switch = bool(respelled) and respelled[-1] in switches
            if follows_switch and word.lower() == "true":
                continue
            if follows_switch and word.lower() == "false":
                respelled[-1] = "--no-" + respelled[-1].removeprefix("--")
            else:
                respelled.append(word)
    return respelled


class NumberOrNone(click.ParamType):
    name = "number"

    def __init__(self, kind: type) -> None:
        self._number = click.INT if kind is int else click.FLOAT

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if str(value).lower() == "none":
            return None
        return self._number.convert(value, param, ctx)


def _flag(name: str, default: Any, spec: Spec) -> Callable[[Function], Function]:
    flag = name.replace("_", "-")
    if spec.kind is bool:
        return click.option(f"--{flag}/--no-{flag}", default=default, help=spec.help, show_default=default)
    kind = NumberOrNone(spec.kind) if spec.kind in (int, float) and not spec.many else click.STRING
    metavar = "|".join(spec.choices) or spec.metavar
    return click.option(f"--{flag}", type=kind, default=default, help=spec.help, metavar=metavar, show_default=True)


def flags_of(*groups: Any, without: Container[str] = ()) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        options = [option for group in groups for option in fields(group) if option.name not in without]
        for option in reversed(options):  # decorators apply from the bottom up
            add_flag = _flag(option.name, option.default, option.metadata["spec"])
            function = add_flag(function)
        return function

    return decorate


def pop_options(group: Callable[..., Group], given: dict[str, Any], **others: Any) -> Group:
    """Builds a dataclass from those of a command's flags that are its fields, and removes them from `given`."""
    names = signature(group).parameters.keys() & given.keys()
    return group(**{name: given.pop(name) for name in names}, **others)


def output_flags(function: Function) -> Function:
    output_dir = click.option(
        "--output-dir", "-o", type=Path, metavar="FOLDER", help="Write files here, not to standard output."
    )
    output_file = click.option(
        "--output-file",
        type=Path,
        metavar="FILE",
        help="Write here, in the format that it ends in. A csv takes many inputs.",
    )
    output_format = click.option(
        "--output-format",
        "-f",
        type=click.Choice([*FORMATS, "all"], case_sensitive=False),
        multiple=True,
        help="May be repeated. By default, txt. all is txt, srt, vtt, tsv and json.",
    )
    return output_dir(output_file(output_format(function)))


def require_extra(extra: str, wanted_by: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise OptionError(f'{wanted_by} needs the {extra} extra. In the checkout, run: pip install -e ".[{extra}]"')
