"""A transcript as files to download."""

from collections.abc import Sequence
from pathlib import Path

from whisper_spec.transcript.formats import ALL_FORMATS
from whisper_spec.transcript.transcript import Transcript

PAGE_FORMATS = (*ALL_FORMATS, "html")  # the API keeps to its five
_MAX_NAME_CHARACTERS = 55  # of up to four bytes each, in a file name of 255
_MARKS = {"transcribe": "", "translate": ".translation", "align": ".aligned"}


def download_stem(recording_name: str, task: str) -> str:
    """Each kind of text has its own, so that one download does not overwrite another."""
    return recording_name[:_MAX_NAME_CHARACTERS] + _MARKS[task]


def save_downloads(transcript: Transcript, stem: str, folder: Path, formats: Sequence[str] = ALL_FORMATS) -> list[Path]:
    paths = [folder / f"{stem}.{suffix}" for suffix in formats]
    for path in paths:
        transcript.save(path)
    return paths
