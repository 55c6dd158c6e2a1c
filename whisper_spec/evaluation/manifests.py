"""A manifest's rows, as programs write them and as spreadsheets save them."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from whisper_spec.errors import FileError, first_line
from whisper_spec.text_file import read_text

# For each field, the names that it goes by, best first.
_NAMES = {
    "audio": "audio audio_filepath audio_path audio_file path filepath file_path file filename file_name wav",
    "text": "text sentence transcript transcription reference normalized_text",
    "language": "language lang locale source_lang",
    "offset": "offset",
    "duration": "duration",
}
Row = dict[str, Any] | str  # its fields, or what is wrong with it


def _fields(record: dict[str, Any]) -> dict[str, Any]:
    tidy = {re.sub(r"[\s-]+", "_", key.strip().lower()): value for key, value in record.items()}
    found = {field: next((name for name in names.split() if name in tidy), None) for field, names in _NAMES.items()}
    return {field: tidy[name] for field, name in found.items() if name}


def _json_row(record: Any) -> Row:
    return _fields(record) if isinstance(record, dict) else "it is not a JSON object"


def _json_lines(text: str) -> Iterator[tuple[int, Row]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield number, _json_row(json.loads(line))
            except ValueError as error:
                yield number, f"it is not JSON ({getattr(error, 'msg', error)})"


def _cells(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    if separator != "\t":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
        yield from ((reader.line_num, cells) for cells in reader)
        return
    for number, line in enumerate(text.split("\n"), 1):
        try:
            yield number, next(csv.reader([line], delimiter="\t", strict=True))
        except csv.Error:  # Common Voice quotes nothing, so its sentences may open a quotation and not close it
            yield number, line.split("\t")


def _table(path: Path, text: str) -> Iterator[tuple[int, Row]]:
    lines = text.split("\n")
    headers = [
        (len(known), -index, separator)
        for index, line in enumerate(lines[:50])
        for separator in ",;\t|"
        if "audio" in (known := _fields(dict.fromkeys(cell.strip(' "') for cell in line.split(separator))))
    ]
    if not headers:
        raise FileError(f"{path} has no header with an audio column. Name the columns audio (or path) and text.")
    _, up, separator = max(headers, key=lambda header: header[:2])
    rows, number = _cells("\n".join(lines[-up:]), separator), 0
    try:
        _, names = next(rows)
        for number, cells in rows:
            if any(cell.strip() for cell in cells[len(names) :]):
                yield number - up, f"it has more cells than the header. Put quotes around text that holds {separator!r}"
            elif any(cell.strip() for cell in cells):
                yield (
                    number - up,
                    _fields({name: cell.strip() or None for name, cell in zip(names, cells, strict=False)}),
                )
    except csv.Error as error:
        raise FileError(
            f"{path} has a stray quotation mark after row {number - up} ({error}). Double it or remove it."
        ) from error


def read_manifest(path: Path) -> list[tuple[int, Row]]:
    """Each row with its number in the file."""
    text = read_text(path)
    if text.lstrip().startswith("{"):
        return list(_json_lines(text))
    if path.suffix.lower() != ".json":
        return list(_table(path, text))
    try:
        return list(enumerate(map(_json_row, json.loads(text)), 1))
    except (ValueError, TypeError) as error:
        raise FileError(f"{path} is neither JSON Lines nor a JSON list: {first_line(error)}.") from error
