"""`whisper-spec run`."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import click

from whisper_spec.compat import shims
from whisper_spec.errors import FileError, OptionError, first_line


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("program")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run(program: str, arguments: tuple[str, ...]) -> None:
    """Run a program with faster_whisper and whisper meaning our drop-in layers.

    PROGRAM is a Python script, or a command that is installed beside whisper-spec. All that follows is passed to it.
    For a module, give: python -m MODULE."""
    command = _command(program)
    # Through the environment, so that it also holds for the processes that the program starts.
    paths = [*shims.__path__, *filter(None, [os.environ.get("PYTHONPATH")])]
    try:
        os.execve(command[0], [*command, *arguments], os.environ | {"PYTHONPATH": os.pathsep.join(paths)})
    except OSError as error:
        raise FileError(f"Cannot run {program}: {first_line(error)}.") from error


def _command(program: str) -> list[str]:
    if program == "whisper":
        raise OptionError("For openai-whisper's own command, use whisper-spec transcribe, which takes its flags.")
    path = Path(program)
    is_python = path.suffix.lower() == ".py" and path.is_file()
    found = shutil.which(program, path=sysconfig.get_path("scripts")) or shutil.which(program)
    if found and not is_python:
        return [found]
    if path.is_file() or (path / "__main__.py").is_file():
        return [sys.executable, program]
    raise FileError(f"There is no script or command {program}. Install it in the same environment as whisper-spec.")
