"""Writing a command's results."""

import os
import re
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import click

from whisper_spec.archive.plan import Input
from whisper_spec.cli.flags import pop_options
from whisper_spec.errors import OptionError, first_line, warn
from whisper_spec.options import SubtitleOptions
from whisper_spec.system.atomic import check_writable, replace_text
from whisper_spec.transcript.formats import ALL_FORMATS, FORMATS, render, render_file
from whisper_spec.transcript.layout import warn_of_unused_layout
from whisper_spec.transcript.tables import BYTE_ORDER_MARK, CSV_HEADER
from whisper_spec.transcript.transcript import Transcript


def aligned(rows: list[list[str]], justify: Callable[[str, int], str]) -> str:
    """A table whose first column is flush left."""
    columns = zip(*rows, strict=True)
    label_width, *widths = [max(map(len, column)) for column in columns]
    lines = []
    for label, *cells in rows:
        padded = [label.ljust(label_width), *map(justify, cells, widths)]
        lines.append("   ".join(padded).rstrip())
    return "\n".join(lines)


def report_error(error: Exception | str) -> None:
    print(f"error: {error}", file=sys.stderr)


def write_output(text: str) -> None:
    """As UTF-8, whatever the locale. If it cannot be written, no further work is of any use."""
    try:
        sys.stdout.buffer.write(text.encode(errors="replace"))
        sys.stdout.buffer.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again as it exits
        if not isinstance(error, BrokenPipeError):
            report_error(f"Cannot write to standard output: {first_line(error)}.")
        raise click.exceptions.Exit(1) from error


class Destination:
    """Where a command's transcripts go: to a folder, to one file, or else to standard output."""

    def __init__(self, inputs: list[Input], flags: dict[str, Any]) -> None:
        """Takes those of `output_flags` out of `flags`. Raises if the place cannot hold what is asked for."""
        self.folder: Path | None = flags.pop("output_dir")
        self.file: Path | None = flags.pop("output_file")
        self.formats = self._checked_formats(flags.pop("output_format"), len(inputs))
        self.layout = pop_options(SubtitleOptions, flags)
        warn_of_unused_layout(self.layout, self.formats)
        if self.folder:
            _refuse_collisions(inputs, self.folder, self.formats)
        if self.file:
            self.file = _real_file(self.file, inputs)
        self._n_named = Counter(given.output_name for given in inputs)
        self._tables: list[str] = []  # each input's rows, where all go in one table

    def make_folder(self) -> None:
        """Once all else has been checked. Better to fail before the work than after it."""
        folder = self.file.parent if self.file else self.folder
        if folder:
            check_writable(folder)

    def write(self, transcript: Transcript, given: Input) -> None:
        for suffix in self.formats:
            path = self.folder / f"{given.output_name}.{suffix}" if self.folder else self.file
            if suffix == "csv" and not self.folder:
                name = given.output_name
                if self._n_named[name] > 1:
                    name = Path(str(given.source)).with_name(name.name)
                table = render(replace(transcript, audio_name=name.as_posix()), suffix, self.layout)
                self._tables.append(table.removeprefix(CSV_HEADER))
            elif path:
                replace_text(path, render_file(transcript, suffix, self.layout))
            else:
                write_output(render(transcript, suffix, self.layout))

    def finish(self) -> None:
        """Writes the one table, if there is one."""
        table = "".join([BYTE_ORDER_MARK, CSV_HEADER, *self._tables])
        if self._tables and self.file:
            replace_text(self.file, table)
        elif self._tables:
            write_output(table)

    def _checked_formats(self, chosen: tuple[str, ...], n_inputs: int) -> list[str]:
        named = [*ALL_FORMATS, *chosen] if "all" in chosen else chosen
        formats = [name for name in dict.fromkeys(named) if name != "all"]
        if self.file:
            if self.folder:
                raise OptionError("Give --output-file or --output-dir, not both.")
            is_table = "csv" in (*formats, _format_in_name(self.file))
            if len(formats) > 1 or (n_inputs > 1 and not is_table):
                raise OptionError(
                    "--output-file holds one input in one format, or a csv. Give --output-dir for several."
                )
            return [_format_of_file(self.file, formats[0] if formats else None)]

        formats = formats or ["txt"]
        if self.folder:
            if _format_in_name(self.folder):
                place = f"{self.folder}{os.sep}"
                warn(f"-o names a folder, so the files go in {place}. For one file, use --output-file.")
        elif len(formats) > 1:
            raise OptionError(f"Standard output cannot hold several formats ({', '.join(formats)}). Give --output-dir.")
        elif n_inputs > 1 and formats[0] not in ("txt", "json", "csv"):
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
        warn(
            f"{output_file} will hold the format {output_format}, which a program that expects {output_file.suffix} "
            f"may not open. Name it {output_file.with_suffix(f'.{output_format}').name}."
        )
    return output_format


def _real_file(output_file: Path, inputs: list[Input]) -> Path:
    """Where to write, once links are followed."""
    if str(output_file) == "-":
        raise OptionError("Leave out --output-file to write to standard output.")
    target = Path(os.path.realpath(output_file))
    if os.path.exists(output_file) and not os.path.isfile(output_file):  # noqa: PTH110, PTH113
        raise OptionError(f"{output_file} is a folder or a device. Give --output-file the name of a file.")
    if str(target) in _real_sources(inputs):
        raise OptionError(f"{output_file} is the input and would be overwritten. Use another --output-file.")
    return target


def _real_sources(inputs: list[Input]) -> set[str]:
    return {os.path.realpath(given.source) for given in inputs if isinstance(given.source, str)}


def _refuse_collisions(inputs: list[Input], output_dir: Path, formats: list[str]) -> None:
    """On macOS and Windows letter case is ignored, as their file systems ignore it."""
    owners: dict[str, Input] = {}
    sources = _real_sources(inputs)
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
