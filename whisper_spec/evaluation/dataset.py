"""The recordings to evaluate, with their references."""

import os
import random
from dataclasses import dataclass
from pathlib import Path

from whisper_spec.errors import FileError, OptionError, WhisperSpecError
from whisper_spec.evaluation.manifests import Row, read_manifest
from whisper_spec.languages import language_code
from whisper_spec.media_types import is_media
from whisper_spec.text_file import read_text

_MANIFEST_NAMES = [f"{stem}.{kind}" for stem in ("manifest", "metadata") for kind in ("jsonl", "csv", "tsv")]


@dataclass(frozen=True)
class Item:
    name: str  # as the manifest or the folder has it
    audio: Path
    reference: str | None = None  # None: there is none. "": nothing is said.
    language: str | None = None
    clip: tuple[float, ...] | None = None  # NeMo's offset, and the end that its duration gives
    row: int | None = None
    problem: str | None = None  # why it cannot be run


def _manifest_item(folder: Path, number: int, row: Row) -> Item:
    name, reference = str(row.get("audio") or ""), None if row.get("text") is None else str(row["text"])
    spellings = (Path(name), Path(name.replace("\\", "/")))
    places = [base / path for path in spellings for base in (folder, folder / "clips", Path())]  # clips: Common Voice
    audio = next((place for place in places if os.path.isfile(place)), places[0])  # noqa: PTH113 (never raises)
    try:
        language = language_code(str(row["language"])) if row.get("language") else None
        clip = None
        if row.get("offset") is not None:
            start, *length = (
                float(str(row[key]).replace(",", ".")) for key in ("offset", "duration") if row.get(key) is not None
            )
            clip = (start, *(start + seconds for seconds in length))
    except ValueError as error:
        return Item(name, audio, reference, row=number, problem=str(error).rstrip("."))
    problem = row.get("problem", None if name else "it names no audio file")
    return Item(name, audio, reference, language, clip, number, problem)


def _folder_items(folder: Path) -> list[Item]:
    paths = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    texts = {str(path).lower(): path for path in paths if path.suffix.lower() == ".txt"}
    listed: dict[Path, Item] = {}
    for listing in (path for path in paths if path.name.endswith(".trans.txt")):  # LibriSpeech
        for line in filter(str.strip, read_text(listing).splitlines()):
            stem, _, reference = line.strip().partition(" ")
            audio = listing.with_name(f"{stem}.flac")
            listed[audio.with_suffix("")] = Item(str(audio.relative_to(folder)), audio, reference, "en")

    items = []
    for audio in (path for path in paths if is_media(path.relative_to(folder))):
        name = str(audio.relative_to(folder))
        text = texts.get(str(audio.with_suffix(".txt")).lower()) or texts.get(f"{audio}.txt".lower())
        try:
            known = listed.pop(audio.with_suffix(""), None)
            items.append(
                Item(name, audio, known.reference, "en")
                if known
                else Item(name, audio, read_text(text) if text else None)
            )
        except WhisperSpecError as error:
            items.append(Item(name, audio, problem=str(error).rstrip(".")))
    return items + list(listed.values())  # what is left has no audio, and will be reported as missing


def load_items(data: Path, limit: int | None = None, seed: int = 0) -> list[Item]:
    """From a manifest, a folder that holds one, a LibriSpeech folder, or audio with a .txt beside each file."""
    data = next((data / name for name in _MANIFEST_NAMES if (data / name).is_file()), data)
    if data.is_dir():
        items = _folder_items(data)
    elif is_media(Path(data.name)):
        raise OptionError(f"{data} is one recording. Give its folder, or a manifest.")
    else:
        items = [_manifest_item(data.parent, number, row) for number, row in read_manifest(data)]
    if not items:
        raise FileError(f"{data} lists no recordings. Give a manifest with rows, or a folder of audio.")
    if limit is None or limit >= len(items):
        return items
    return [items[index] for index in sorted(random.Random(seed).sample(range(len(items)), limit))]
