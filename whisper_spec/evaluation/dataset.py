"""The recordings to evaluate, or a text model's inputs, with their references."""

import math
import os
import random
import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from whisper_spec.audio.media_types import is_media
from whisper_spec.audio.source import check_audio
from whisper_spec.errors import AudioError, FileError, OptionError, WhisperSpecError
from whisper_spec.evaluation.manifests import Row, read_manifest
from whisper_spec.evaluation.summary import failure_line
from whisper_spec.languages import language_code
from whisper_spec.system.text_file import read_text
from whisper_spec.times import parse_seconds

_MANIFEST_NAMES = [f"{stem}.{kind}" for stem in ("manifest", "metadata") for kind in ("jsonl", "csv", "tsv")]
_MAX_NAME_CHARACTERS = 60
_NOT_IN_A_PATH = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")  # the other surrogates stand for bytes


@dataclass(frozen=True)
class Item:
    name: str  # as the manifest or the folder has it
    audio: Path | None
    reference: str | None = None  # None: there is none. "": nothing is said.
    language: str | None = None
    clip: tuple[float, ...] | None = None  # a start in seconds, and an end unless it is the recording's
    row: int | None = None
    problem: str | None = None  # why it cannot be run
    input: str | None = None  # for a text model
    rttm: Path | None = None  # who speaks when


def _seconds(row: Row, field: str) -> float | None:
    if row.get(field) in (None, ""):
        return None
    try:
        seconds = parse_seconds(str(row[field]).replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise ValueError(f"its {field} must be in seconds or h:mm:ss, not {row[field]!r}")
    return seconds


def _clip(row: Row) -> tuple[float, ...] | None:
    """A duration with no start only describes the recording, and selects nothing."""
    offset, start, end = (_seconds(row, field) for field in ("offset", "start", "end"))
    if start is None:
        start = offset
    elif offset is not None and offset != start:
        raise ValueError(f"its offset is {offset:g} and its start is {start:g}. Keep one of them")
    if start is None and end is None:
        return None

    start = start or 0.0
    if end is None:
        duration = _seconds(row, "duration")
        if duration is None:
            return (start,)
        end = start + duration
    if end <= start:
        raise ValueError(f"it ends at {end:g} s, which is not after its start at {start:g} s")
    return start, end


def _find_file(folder: Path, name: str) -> Path:
    spellings = (Path(name), Path(name.replace("\\", "/")))
    bases = (folder, folder / "clips", Path())  # clips: Common Voice
    places = [base / path for path in spellings for base in bases]
    return next((place for place in places if os.path.isfile(place)), places[0])  # noqa: PTH113 (never raises)


def _manifest_item(folder: Path, number: int, row: Row) -> Item:
    name = str(row.get("audio", ""))
    reference = str(row["text"]) if "text" in row else None
    problem = row.get("problem")
    if _NOT_IN_A_PATH.search(name):
        name = ascii(name)
        problem = "its path holds a character, such as NUL, that no file name can"
    text_input = row.get("input") or None
    if not name and not text_input:
        problem = problem or "it names no audio file, and has no input for a text model"

    language, clip = None, None
    try:
        language = language_code(str(row["language"])) if row.get("language") else None
        clip = _clip(row)
    except ValueError as error:
        problem = problem or str(error).rstrip(".")
    audio = _find_file(folder, name) if name else None
    name = name or textwrap.shorten(text_input or "", _MAX_NAME_CHARACTERS, placeholder="...")
    rttm = _find_file(folder, str(row["rttm"])) if row.get("rttm") else None
    return Item(name, audio, reference, language, clip, number, problem, text_input, rttm)


def _librispeech_items(folder: Path, paths: list[Path]) -> dict[Path, Item]:
    """By the audio's path without its suffix."""
    items = {}
    for listing in (path for path in paths if path.name.endswith(".trans.txt")):
        text = read_text(listing)
        if "\0" in text:
            raise FileError(f"{listing} holds NUL characters, as UTF-16 does. Save it as UTF-8.")
        for line in filter(str.strip, text.splitlines()):
            stem, *words = line.split()
            audio = listing.parent / f"{stem}.flac"
            items[audio.with_suffix("")] = Item(os.path.relpath(audio, folder), audio, " ".join(words), "en")
    return items


def _texts_beside(recordings: list[Path], paths: list[Path]) -> dict[Path, list[Path]]:
    """Each recording's a.txt and a.wav.txt in any letter case, but for those that spell another recording's name."""
    texts = defaultdict(list)
    for path in paths:
        if path.suffix.lower() == ".txt":
            texts[path.parent, path.stem.lower()].append(path)
    taken = {(audio.parent, name) for audio in recordings for name in (audio.stem, audio.name)}

    found = {}
    for audio in recordings:
        names = (audio.stem, audio.name)
        alike = [text for name in names for text in texts[audio.parent, name.lower()]]
        found[audio] = [text for text in alike if text.stem in names or (text.parent, text.stem) not in taken]
    return found


def _reference_in(texts: list[Path]) -> str | None:
    references = [read_text(text) for text in texts]
    wordings = {tuple(reference.split()) for reference in references}
    if len(wordings) > 1:
        names = " and ".join(text.name for text in texts)
        raise FileError(f"{names} differ, and each could be its reference. Keep one.")
    return references[0] if references else None


def _folder_items(folder: Path) -> list[Item]:
    paths = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    recordings = [path for path in paths if is_media(path.relative_to(folder))]
    listed = _librispeech_items(folder, paths)

    items = []
    for audio, texts in _texts_beside(recordings, paths).items():
        name = str(audio.relative_to(folder))
        if known := listed.pop(audio.with_suffix(""), None):
            items.append(Item(name, audio, known.reference, "en"))
            continue
        try:
            items.append(Item(name, audio, _reference_in(texts)))
        except WhisperSpecError as error:
            items.append(Item(name, audio, problem=str(error).rstrip(".")))
    return items + list(listed.values())  # what is left has no audio, and will be reported as missing


def _checked(item: Item) -> Item:
    if "\0" not in (item.reference or ""):
        return item
    problem = "its reference holds NUL characters, as UTF-16 does. Save it as UTF-8, without them"
    return replace(item, reference=None, problem=problem)


def load_items(data: Path, limit: int | None = None, seed: int = 0) -> list[Item]:
    """From a manifest, a folder that holds one, a LibriSpeech folder, or audio with a .txt beside each file."""
    manifests = [data / name for name in _MANIFEST_NAMES]
    data = next(filter(os.path.isfile, manifests), data)
    if os.path.isdir(data):  # noqa: PTH112 (Path's raises on a name that is too long)
        items = _folder_items(data)
    elif is_media(Path(data.name)):
        raise OptionError(f"{data} is one recording. Give its folder, or a manifest.")
    else:
        items = [_manifest_item(data.parent, number, row) for number, row in read_manifest(data)]
    if not items:
        raise FileError(f"{data} lists no recordings. Give a manifest with rows, or a folder of audio.")
    items = [_checked(item) for item in items]
    if limit is None or limit >= len(items):
        return items
    return [items[index] for index in sorted(random.Random(seed).sample(range(len(items)), limit))]


def unusable_items(data: Path, items: Sequence[Item], track: int | None, is_text: bool) -> dict[Item, str]:
    """The items that cannot be run, each with its cause. Raises if that is all of them."""
    failures = {item: problem for item in items if (problem := _problem(item, track, is_text))}
    if len(failures) == len(items):
        first = failure_line({"row": items[0].row, "error": failures[items[0]]})
        noun = "inputs" if is_text else "recordings"
        raise AudioError(f"None of the {len(items)} {noun} in {data} can be read. The first is {first}")
    return failures


def _problem(item: Item, track: int | None, is_text: bool) -> str | None:
    if item.problem:
        return f"{item.name}: {item.problem}." if item.name else f"{item.problem}."
    if is_text:
        return None if item.input else f"{item.name}: a text model needs a column or key named input."
    if item.audio is None:
        return f"{item.name}: it names no audio file. For text, give a text model, such as google/flan-t5-base."
    try:
        check_audio(item.audio, track=track)
    except AudioError as error:
        return str(error)
    return None
