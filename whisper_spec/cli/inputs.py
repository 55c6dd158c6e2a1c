"""The files that a command line names, and the name that each one's outputs take."""

import os
import re
import sys
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from whisper_spec.archive.plan import Input
from whisper_spec.audio.media_types import is_media
from whisper_spec.errors import OptionError, WhisperSpecWarning
from whisper_spec.system.atomic import check_writable
from whisper_spec.transcript.formats import ALL_FORMATS, FORMATS


def _walk(folder: Path, ancestors: frozenset[str]) -> Iterator[Path]:
    """Follows links, though not in a circle. A folder that cannot be listed is given too, to fail as an input."""
    real = os.path.realpath(folder)
    if real in ancestors:
        return
    try:
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
    except OSError:
        yield folder
        return
    for entry in entries:
        if os.path.isdir(entry):  # noqa: PTH112 (Path's raises where a link may not be followed)
            yield from _walk(folder / entry.name, ancestors | {real})
        elif is_media(Path(entry.name)) and _is_file_or_broken_link(entry):
            yield folder / entry.name


def _is_file_or_broken_link(entry: os.DirEntry[str]) -> bool:
    """Opening a pipe would wait for ever."""
    return os.path.isfile(entry) or not os.path.exists(entry)  # noqa: PTH110, PTH113


def _media_under(folder: Path) -> list[Path]:
    found = sorted(_walk(folder, frozenset()))
    if not found:
        raise OptionError(f"{folder} holds no audio or video files. If a file has an unusual suffix, name it directly.")
    return found


def find_inputs(arguments: tuple[str, ...]) -> list[Input]:
    """A file keeps its whole name, and a folder's files their paths inside it, so no name depends on another."""
    inputs = []
    for argument in arguments:
        if argument == "-":
            if sys.stdin is None:
                raise OptionError("Standard input is closed. Pipe a recording in, or name a file.")
            inputs.append(Input(sys.stdin.buffer, Path("stdin")))
        elif argument and Path(argument).is_dir():
            folder = Path(argument)
            inputs += [Input(str(path), path.relative_to(folder)) for path in _media_under(folder)]
        else:
            inputs.append(Input(argument, Path(Path(argument).name)))
    return list(dict.fromkeys(inputs))


def output_formats(
    chosen: tuple[str, ...], output_dir: Path | None, output_file: Path | None, n_inputs: int
) -> list[str]:
    """The formats to write. Raises if the place that they go to cannot hold them."""
    named = [*ALL_FORMATS, *chosen] if "all" in chosen else chosen
    formats = [name for name in dict.fromkeys(named) if name != "all"]
    if output_file:
        if output_dir:
            raise OptionError("Give --output-file or --output-dir, not both.")
        if n_inputs > 1 or len(formats) > 1:
            raise OptionError("--output-file holds one input in one format. Give --output-dir for several.")
        return [_format_of_file(output_file, formats[0] if formats else None)]

    formats = formats or ["txt"]
    if output_dir:
        if _format_in_name(output_dir):
            notice = f"-o names a folder, so the files go in {output_dir}{os.sep}. For one file, use --output-file."
            warnings.warn(notice, WhisperSpecWarning, stacklevel=2)
    elif len(formats) > 1:
        raise OptionError(f"Standard output cannot hold several formats ({', '.join(formats)}). Give --output-dir.")
    elif n_inputs > 1 and formats[0] not in ("txt", "json"):
        raise OptionError(f"Standard output cannot hold several files of format {formats[0]}. Give --output-dir.")
    return formats


def _format_in_name(path: Path) -> str | None:
    suffix = path.suffix.removeprefix(".").lower()
    return suffix if suffix in FORMATS else None


def _format_of_file(output_file: Path, chosen: str | None) -> str:
    named = _format_in_name(output_file)
    if chosen and named and chosen != named:
        raise OptionError(f"{output_file} ends in .{named}, but --output-format is {chosen}. Change one of them.")
    output_format = chosen or named
    if not output_format:
        raise OptionError(f"{output_file} ends in none of {', '.join(FORMATS)}. Give --output-format.")
    if not named and re.fullmatch(r"\.[a-zA-Z][a-zA-Z\d]*", output_file.suffix):
        notice = (
            f"{output_file} will hold the format {output_format}, which a program that expects {output_file.suffix} "
            f"may not open. Name it {output_file.with_suffix(f'.{output_format}').name}."
        )
        warnings.warn(notice, WhisperSpecWarning, stacklevel=2)
    return output_format


def writable_output_file(output_file: Path, given: Input) -> Path:
    """Where to write, once links are followed. Better to fail before the work than after it."""
    if str(output_file) == "-":
        raise OptionError("Leave out --output-file to write to standard output.")
    target = Path(os.path.realpath(output_file))
    if os.path.exists(output_file) and not os.path.isfile(output_file):  # noqa: PTH110, PTH113
        raise OptionError(f"{output_file} is a folder or a device. Give --output-file the name of a file.")
    if isinstance(given.source, str) and os.path.realpath(given.source) == str(target):
        raise OptionError(f"{output_file} is the input and would be overwritten. Use another --output-file.")
    check_writable(target.parent)
    return target


def refuse_collisions(inputs: list[Input], output_dir: Path, formats: list[str]) -> None:
    """On macOS and Windows letter case is ignored, as their file systems ignore it."""
    owners: dict[str, Input] = {}
    sources = {os.path.realpath(given.source) for given in inputs if isinstance(given.source, str)}
    real_folder = cache(os.path.realpath)  # writing replaces a link, so only the folders' links are followed
    for given in inputs:
        name = str(given.output_name)
        if sys.platform != "linux":
            name = name.casefold()
        owner = owners.setdefault(name, given)
        if owner is not given:
            raise OptionError(
                f"{owner.source} and {given.source} would both be written as {given.output_name}.{formats[0]}. "
                "Name the folder that holds both, or run them with separate output folders."
            )
        output = output_dir / given.output_name
        for suffix in formats:
            path = f"{real_folder(output.parent)}{os.sep}{output.name}.{suffix}"
            if path in sources:
                raise OptionError(f"{path} is an input and would be overwritten. Use another --output-dir.")
