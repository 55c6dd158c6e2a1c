"""A manifest's rows, as programs write them and as spreadsheets save them."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from whisper_spec.errors import FileError, first_line
from whisper_spec.text_file import read_text

# For each field, the names that it goes by, best first.
_NAMES = {
    "audio": "audio audio_filepath audio_path audio_file path filepath file_path file filename file_name wav",
    "text": "text sentence transcript transcription reference ground_truth normalized_text",
    "language": "language lang locale source_lang",
    "offset": "offset",
    "duration": "duration",
}
Row = dict[str, Any]  # its fields, and under "problem" what is wrong with it


def _fields(record: dict[str, Any]) -> dict[str, Any]:
    tidy = {re.sub(r"[\s-]+", "_", key.strip().lower()): value for key, value in record.items()}
    found = {field: next((name for name in names.split() if name in tidy), None) for field, names in _NAMES.items()}
    return {field: tidy[name] for field, name in found.items() if name}


def _json_row(record: Any) -> Row:
    return _fields(record) if isinstance(record, dict) else {"problem": "it is not a JSON object"}


def _json_lines(text: str) -> Iterator[tuple[int, Row]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield number, _json_row(json.loads(line))
            except ValueError as error:
                yield number, {"problem": f"it is not JSON ({getattr(error, 'msg', error)})"}


def _cells(text: str, separator: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    if separator != "\t":
        return [(reader.line_num, cells) for cells in reader]
    with suppress(csv.Error):
        quoted = [(reader.line_num, cells) for cells in reader]
        if not any("\t" in cell for _, cells in quoted for cell in cells):
            return quoted
    # Common Voice quotes nothing, so its sentences may open a quotation and not close it.
    return [(number, line.split("\t")) for number, line in enumerate(text.split("\n"), 1)]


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
    try:
        (_, names), *rows = _cells("\n".join(lines[-up:]), separator)
    except csv.Error as error:
        raise FileError(f"{path} has a stray quotation mark ({error}). Double it or remove it.") from error
    for number, cells in rows:
        row = _fields({name: cell.strip() or None for name, cell in zip(names, cells, strict=False)})
        if surplus := [cell.strip() for cell in cells[len(names) :] if cell.strip()]:
            row["text"] = " ".join([row.get("text") or "", *surplus]) if "text" in row else None
            row["problem"] = f"it has more cells than the header. Put quotes around text that holds {separator!r}"
        if any(cell.strip() for cell in cells):
            yield number - up, row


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
