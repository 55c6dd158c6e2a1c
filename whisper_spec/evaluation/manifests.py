"""A manifest's rows, as programs write them and as spreadsheets save them."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from whisper_spec.errors import FileError
from whisper_spec.system.text_file import parse_json, read_text

# For each field, the names that it goes by, best first.
_NAMES = {
    "audio": (
        *("audio", "audio_filepath", "audio_path", "audio_file"),
        *("path", "filepath", "file_path", "file", "filename", "file_name", "wav"),
    ),
    "input": ("input",),  # of a text model
    "text": ("text", "sentence", "transcript", "transcription", "reference", "ground_truth", "normalized_text"),
    "language": ("language", "lang", "locale", "source_lang"),
    "rttm": ("rttm", "rttm_filepath"),
    "offset": ("offset",),
    "duration": ("duration",),
    "start": ("start", "start_time", "start_seconds", "begin", "begin_time"),
    "end": ("end", "end_time", "end_seconds", "stop", "stop_time"),
}
_NO_VALUE = ("", "NaN", "#N/A")  # as data frames and spreadsheets write it
_SEPARATORS = ",;\t|"
_HEADER_SEARCH_LINES = 50
Row = dict[str, Any]  # its fields, and under "problem" what is wrong with it


class _Record(NamedTuple):
    """A table's row before its cells have names."""

    number: int
    cells: list[str]
    source: str  # as the file has it


def _fields(record: dict[str, Any]) -> dict[str, Any]:
    tidy = {re.sub(r"[\s-]+", "_", key.strip().lower()): value for key, value in record.items()}
    found = {}
    for field, names in _NAMES.items():
        present = [name for name in names if name in tidy]
        if present:
            found[field] = tidy[present[0]]
    return found


def _json_row(record: Any) -> Row:
    if not isinstance(record, dict):
        return {"problem": "it is not a JSON object"}
    row: Row = {}
    for field, value in _fields(record).items():
        if value is None or (isinstance(value, float) and math.isnan(value)):
            continue  # NaN is how pandas writes an empty cell
        if field == "input" and not isinstance(value, str):
            continue  # a speech manifest may use the name for anything
        if isinstance(value, bool | list | dict) or value in (math.inf, -math.inf):
            row["problem"] = f"its {field} is neither a string nor a finite number"
        else:
            row[field] = value
    return row


def _json_lines(text: str) -> Iterator[tuple[int, Row]]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            yield number, _json_row(parse_json(line))
        except ValueError as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else error
            yield number, {"problem": f"it is not JSON ({cause})"}


def _json_list(path: Path, text: str) -> list[tuple[int, Row]]:
    try:
        records = parse_json(text)
    except ValueError as error:
        raise FileError(f"{path} is neither JSON Lines nor a JSON list: {error}.") from error
    if not isinstance(records, list):
        raise FileError(f"{path} is neither JSON Lines nor a JSON list. Give one object a recording.")
    if path.suffix.lower() != ".json":
        raise FileError(f"{path} holds one JSON list, not one object a line. End its name in .json.")
    return list(enumerate(map(_json_row, records), 1))


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    """The index of the first line that names the most fields, and its separator."""
    best, most_fields = None, 0
    for index, line in enumerate(lines[:_HEADER_SEARCH_LINES]):
        for separator in _SEPARATORS:
            names = [cell.strip(' "') for cell in line.split(separator)]
            known = _fields(dict.fromkeys(names))
            if known.keys() & {"audio", "input"} and len(known) > most_fields:
                best, most_fields = (index, separator), len(known)
    if best:
        return best
    if "\0" in lines[0]:
        raise FileError(f"{path} holds NUL characters, as UTF-16 does. Save it as UTF-8.")
    raise FileError(
        f"{path} has no header with an audio column. "
        "Name the columns audio (or path) and text, or for a text model, input and text."
    )


def _quoted_records(lines: list[str], separator: str) -> list[_Record]:
    text = "\n".join(lines)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    usual_limit = csv.field_size_limit(len(text) + 1)  # three hours' reference is over the usual one
    try:
        records, first = [], 0
        for cells in reader:
            source = "\n".join(lines[first : reader.line_num])
            records.append(_Record(reader.line_num, cells, source))
            first = reader.line_num
        return records
    finally:
        csv.field_size_limit(usual_limit)


def _swallowed_rows(record: _Record) -> bool:
    """Whether what looks like a quoted cell of several lines is really several rows."""
    lines = [line for line in record.source.split("\n") if line.strip()]
    return len(lines) > 1 and all("\t" in line for line in lines) and any("\t" in cell for cell in record.cells)


def _records(lines: list[str], separator: str) -> list[_Record]:
    if separator != "\t":
        return _quoted_records(lines, separator)
    # Common Voice quotes nothing, so its sentences may open a quotation and not close it.
    unquoted = [_Record(number, line.split("\t"), line) for number, line in enumerate(lines, 1)]
    try:
        quoted = _quoted_records(lines, separator)
    except csv.Error:
        return unquoted
    return unquoted if any(map(_swallowed_rows, quoted)) else quoted


def _has_shifted_cells(record: _Record, header: _Record, all_rows_as_wide: bool) -> bool:
    """Whether an unquoted separator has cut a cell in two, and so moved the cells after it."""
    cells = [cell.strip() for cell in record.cells]
    columns = _fields({name: index for index, name in enumerate(header.cells)})
    is_too_wide = len(cells) > len(header.cells)
    if any(cells[len(header.cells) :]):
        return True
    if _reference_runs_on(record, header, columns):
        return True
    # A separator that ends every row is the writer's habit. After the reference alone, it can have moved nothing.
    filled = {index for index, cell in enumerate(cells) if cell}
    is_harmless = all_rows_as_wide or filled <= {columns.get("audio", columns.get("input")), columns.get("text")}
    return is_too_wide and not is_harmless


def _reference_runs_on(record: _Record, header: _Record, columns: dict[str, int]) -> bool:
    """Prose has a space after a comma, where a table whose header has none does not."""
    column = columns.get("text")
    if column is None or column + 1 >= len(record.cells) or ", " in header.source:
        return False
    if column + 1 == columns.get("language") and len(record.cells) <= len(header.cells):
        return False  # it is checked as a language
    text, following = record.cells[column : column + 2]
    return bool(text) and following[:1].isalpha() and f"{text}, {following}" in record.source


def _table_row(record: _Record, header: _Record, separator: str, all_rows_as_wide: bool) -> Row:
    cells = [cell.strip() for cell in record.cells]
    columns = _fields({name: index for index, name in enumerate(header.cells)})
    row: Row = {}
    for field, column in columns.items():
        if column < len(cells) and cells[column] not in _NO_VALUE:
            row[field] = cells[column]
    if not _has_shifted_cells(record, header, all_rows_as_wide):
        return row

    if "text" in columns:  # a row that fails counts as deleted, so it needs its whole reference
        n_cuts = max(len(cells) - len(header.cells), 1)
        row["text"] = " ".join(cells[columns["text"] : columns["text"] + n_cuts + 1])
    row["problem"] = f"its cells do not match the header. Put quotes around text that holds {separator!r}"
    return row


def _table(path: Path, text: str) -> Iterator[tuple[int, Row]]:
    lines = text.split("\n")
    n_above, separator = _find_header(path, lines)
    try:
        header, *records = _records(lines[n_above:], separator)
    except csv.Error as error:
        raise FileError(f"{path} has a stray quotation mark ({error}). Double it or remove it.") from error
    records = [record for record in records if any(cell.strip() for cell in record.cells)]
    widths = {len(record.cells) for record in records}
    all_rows_as_wide = len(records) > 1 and len(widths) == 1
    for record in records:
        yield n_above + record.number, _table_row(record, header, separator, all_rows_as_wide)


def read_manifest(path: Path) -> list[tuple[int, Row]]:
    """Each row with its number in the file."""
    text = read_text(path)
    opening, suffix = text.lstrip()[:1], path.suffix.lower()
    if opening == "{":
        return list(_json_lines(text))
    if suffix == ".json":
        return _json_list(path, text)
    if suffix in (".jsonl", ".ndjson"):
        if opening == "[" and text.rstrip().endswith("]"):
            return _json_list(path, text)
        if opening == "[" or "\n{" in text:  # only its first line is wrong
            return list(_json_lines(text))
    return list(_table(path, text))
