"""Reading a text file that a user names."""

import json
from pathlib import Path
from typing import Any

from whisper_spec.errors import FileError, first_line


def read_text(path: Path, newline: str | None = None) -> str:
    try:
        with path.open(encoding="utf-8-sig", newline=newline) as file:
            return file.read()
    except OSError as error:
        raise FileError(f"Cannot read {path}: {first_line(error)}.") from error
    except UnicodeDecodeError:
        raise FileError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError:
        raise FileError(f"Cannot read {str(path)!r}: no file can have that name.") from None


def parse_json(text: str | bytes, **options: Any) -> Any:
    """Raises ValueError for whatever cannot be parsed."""
    try:
        return json.loads(text, **options)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
