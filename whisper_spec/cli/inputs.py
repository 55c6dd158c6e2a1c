"""The files that a command line names, and the name that each one's outputs take."""

import os
import sys
from pathlib import Path

from whisper_spec.archive.plan import Input
from whisper_spec.errors import OptionError
from whisper_spec.media_types import is_media
from whisper_spec.writers.formats import FORMATS


def _media_under(folder: Path) -> list[Path]:
    found = [path for path in sorted(folder.rglob("*")) if is_media(path.relative_to(folder)) and not path.is_dir()]
    if not found:
        raise OptionError(f"{folder} holds no audio or video files. Name a file whose suffix is unusual by itself.")
    return found


def find_inputs(arguments: tuple[str, ...]) -> list[Input]:
    """A file keeps its whole name, and a folder's files their paths inside it, so no name depends on another."""
    inputs = []
    for argument in arguments:
        if argument == "-":
            if sys.stdin is None:
                raise OptionError("Standard input is closed. Pipe a recording in, or name a file.")
            inputs.append(Input(sys.stdin.buffer, Path("stdin")))
        elif argument and (folder := Path(argument)).is_dir():
            inputs += [Input(str(path), path.relative_to(folder)) for path in _media_under(folder)]
        else:
            inputs.append(Input(argument, Path(Path(argument).name)))
    return list(dict.fromkeys(inputs))


def output_formats(chosen: str, output_dir: Path | None, n_inputs: int) -> list[str]:
    if not output_dir and (chosen == "all" or (n_inputs > 1 and chosen not in ("txt", "json"))):
        raise OptionError(f"Standard output cannot hold several files of format {chosen}. Give --output-dir.")
    return list(FORMATS) if chosen == "all" else [chosen]


def refuse_collisions(inputs: list[Input], output_dir: Path, formats: list[str]) -> None:
    """Letter case is ignored, as the file systems of macOS and Windows ignore it."""
    owners: dict[str, Input] = {}
    sources = {os.path.realpath(given.source) for given in inputs if isinstance(given.source, str)}
    for given in inputs:
        owner = owners.setdefault(str(given.output_name).casefold(), given)
        if owner is not given:
            raise OptionError(
                f"{owner.source} and {given.source} would both be written as {given.output_name}.{formats[0]}. "
                "Name the folder that holds both, or run them with separate output folders."
            )
        for path in (f"{output_dir / given.output_name}.{suffix}" for suffix in formats):
            if os.path.realpath(path) in sources:
                raise OptionError(f"{path} is an input and would be overwritten. Use another --output-dir.")
