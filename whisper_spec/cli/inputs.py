"""The files that a command line names, and the name that each one's outputs take."""

import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from whisper_spec.archive.plan import Input
from whisper_spec.audio.media_types import is_media
from whisper_spec.errors import OptionError


def _walk(folder: Path, is_wanted: Callable[[Path], bool], ancestors: frozenset[str] = frozenset()) -> Iterator[Path]:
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
            yield from _walk(folder / entry.name, is_wanted, ancestors | {real})
        elif is_wanted(Path(entry.name)) and _is_file_or_broken_link(entry):
            yield folder / entry.name


def _is_file_or_broken_link(entry: os.DirEntry[str]) -> bool:
    """Opening a pipe would wait for ever."""
    return os.path.isfile(entry) or not os.path.exists(entry)  # noqa: PTH110, PTH113


def _media_under(folder: Path) -> list[Path]:
    found = sorted(_walk(folder, is_media))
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


def find_transcripts(arguments: tuple[str, ...]) -> list[Input]:
    """As `find_inputs`, for JSON files. talk.mp3.json has the name talk.mp3."""
    inputs = []
    for argument in arguments:
        if not os.path.isdir(argument):  # noqa: PTH112 (to Path, an empty name is this folder)
            inputs.append(Input(argument, Path(Path(argument).stem)))
        elif found := sorted(_walk(Path(argument), lambda path: path.suffix.lower() == ".json")):
            inputs += [Input(str(path), path.relative_to(argument).with_suffix("")) for path in found]
        else:
            raise OptionError(f"{argument} holds no JSON transcripts. Transcribe with -f json first.")
    return list(dict.fromkeys(inputs))
