"""Reading a text file that a user names."""

from pathlib import Path

from whisper_spec.errors import FileError, first_line


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FileError(f"Cannot read {path}: {first_line(error)}.") from error
    except UnicodeDecodeError:
        raise FileError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
