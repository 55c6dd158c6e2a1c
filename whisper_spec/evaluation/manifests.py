"""A manifest's rows, by the rules in docs/evaluating.md."""

import csv
import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from whisper_spec.errors import FileError
from whisper_spec.system.text_file import parse_json, read_text

# For each field, the names that it goes by, best first.
_NAMES = {
    "audio": ("audio", "audio_filepath", "path", "file", "filename", "file_name"),
    "input": ("input",),  # of a text model
    "text": ("text", "sentence", "transcript", "transcription", "reference"),
    "language": ("language", "lang", "locale"),
    "rttm": ("rttm", "rttm_filepath"),
    "offset": ("offset",),
    "duration": ("duration",),
    "start": ("start", "start_time", "start_seconds", "begin", "begin_time"),
    "end": ("end", "end_time", "end_seconds", "stop", "stop_time"),
}
_NO_VALUE = ("", "NaN", "#N/A")  # as data frames and spreadsheets write it
_SEPARATORS = ",;\t|"
_HEADER_SEARCH_LINES = 50
Row = dict[str, str]  # its fields, and under "problem" what is wrong with it


class _Record(NamedTuple):
    """A table's row before its cells have names."""

    number: int
    cells: list[str]
    source: str  # as the file has it


def read_manifest(path: Path) -> Iterable[tuple[int, Row]]:
    """Each row with its number in the file."""
    text = read_text(path)
    opening = text.lstrip()[:1]
    if opening != "{" and path.suffix.lower() not in (".json", ".jsonl"):
        return _table(path, text.split("\n"))
    if opening != "[":
        return [(number, _json_line(line)) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    try:
        return enumerate(map(_json_row, parse_json(text)), 1)
    except ValueError as error:
        raise FileError(f"{path} is neither JSON Lines nor a JSON list: {error}.") from error


def _tidy(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip(' \t"\xa0').lower())


def _places(keys: Iterable[str]) -> dict[str, int]:
    """Where each field stands among a header's cells or an object's keys."""
    tidy = [_tidy(key) for key in keys]
    places: dict[str, int] = {}
    for field, names in _NAMES.items():
        if name := next((name for name in names if name in tidy), None):
            places[field] = tidy.index(name)
    return places


def _json_line(line: str) -> Row:
    try:
        return _json_row(parse_json(line))
    except ValueError as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else error
        return {"problem": f"it is not JSON ({cause})"}


def _json_row(record: Any) -> Row:
    if not isinstance(record, dict):
        return {"problem": "it is not a JSON object"}
    values = list(record.values())
    row = {}
    for field, place in _places(record).items():
        value = values[place]
        if value is None or (isinstance(value, float) and math.isnan(value)):
            continue  # NaN is how pandas writes an empty cell
        if field == "input" and not isinstance(value, str):
            continue  # a speech manifest may use the name for anything
        if isinstance(value, bool | list | dict) or value in (math.inf, -math.inf):
            row["problem"] = f"its {field} is neither a string nor a finite number"
        else:
            row[field] = str(value)
    return row


def _table(path: Path, lines: list[str]) -> Iterator[tuple[int, Row]]:
    n_above, separator = _find_header(path, lines)
    try:
        header, *records = _records(lines[n_above:], separator)
    except csv.Error as error:
        raise FileError(f"{path} has a stray quotation mark ({error}). Double it or remove it.") from error
    columns = _places(header.cells)
    names = [_tidy(cell) for cell in header.cells]
    for column in columns.values():
        if names.count(names[column]) > 1:
            raise FileError(f"{path} has more than one column named {names[column]}. Keep one.")

    records = [record for record in records if any(record.cells)]
    # Empty cells beyond the header's are the writer's habit if there are several rows, and all have them.
    usual_width = min(len(record.cells) for record in records) if len(records) > 1 else 0
    for number, cells, source in records:
        row = {field: cells[column] for field, column in columns.items() if column < len(cells)}
        row = {field: cell for field, cell in row.items() if cell not in _NO_VALUE}
        from_text = cells[columns["text"] :] if "text" in row else []
        may_have_shifted = len(cells) > max(len(names), usual_width) and any(from_text[1:])
        is_too_wide = any(cells[len(names) :]) or may_have_shifted
        if is_too_wide or (", " not in header.source and _runs_on(from_text, source)):
            row["problem"] = f"its cells do not match the header. Put quotes around text that holds {separator!r}"
            if from_text:  # a row that fails counts as deleted, so it needs its whole reference
                n_cuts = max(len(cells) - len(names), 1)
                row["text"] = " ".join(from_text[: n_cuts + 1])
        yield n_above + number, row


def _runs_on(cells: list[str], source: str) -> bool:
    """Whether the first two cells are one sentence, cut at an unquoted comma."""
    return len(cells) > 1 and bool(cells[1]) and f"{cells[0]}, {cells[1]}" in source


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    """The index of the first line that names the most fields, and its separator."""
    n_fields = {}
    for index, line in enumerate(lines[:_HEADER_SEARCH_LINES]):
        for separator in _SEPARATORS:
            fields = _places(line.split(separator))
            if "audio" in fields or "input" in fields:
                n_fields[index, separator] = len(fields)
    if n_fields:
        return max(n_fields, key=n_fields.__getitem__)
    if "\0" in lines[0]:
        raise FileError(f"{path} holds NUL characters, as UTF-16 does. Save it as UTF-8.")
    raise FileError(
        f"{path} has no header with an audio column. "
        "Name the columns audio (or path) and text, or for a text model, input and text."
    )


def _records(lines: list[str], separator: str) -> list[_Record]:
    if separator != "\t":
        return _parse(lines, delimiter=separator)
    # Common Voice quotes nothing, so its sentences may open a quotation and not close it, or close it rows later.
    with suppress(csv.Error):
        records = _parse(lines, delimiter=separator)
        if not any("\t" in cell and "\n" in cell for record in records for cell in record.cells):
            return records
    return _parse(lines, delimiter=separator, quoting=csv.QUOTE_NONE)


def _parse(lines: list[str], **dialect: Any) -> list[_Record]:
    reader = csv.reader((f"{line}\n" for line in lines), skipinitialspace=True, strict=True, **dialect)
    usual_limit = csv.field_size_limit(2**31 - 1)  # three hours' reference is over the usual one
    try:
        records, first = [], 0
        for cells in reader:
            source = "\n".join(lines[first : reader.line_num])
            records.append(_Record(reader.line_num, [cell.strip() for cell in cells], source))
            first = reader.line_num
        return records
    finally:
        csv.field_size_limit(usual_limit)
