"""The recordings to evaluate, or a text model's inputs, with their references."""

import math
import os
import random
import re
import textwrap
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from whisper_spec.audio.media_types import is_media
from whisper_spec.audio.source import check_audio
from whisper_spec.errors import AudioError, FileError, OptionError
from whisper_spec.evaluation.manifests import Row, read_manifest
from whisper_spec.languages import language_code
from whisper_spec.system.text_file import read_text
from whisper_spec.times import parse_seconds
from whisper_spec.transcript.foreign import TEXT_SUFFIXES, as_transcript, read_any_transcript
from whisper_spec.transcript.spoken_lines import spoken_lines

REFERENCE_SUFFIXES = (".txt", ".srt", ".vtt")
_MANIFEST_NAMES = [f"{stem}.{kind}" for stem in ("manifest", "metadata") for kind in ("jsonl", "csv", "tsv")]
_MAX_NAME_CHARACTERS = 60
_NOT_IN_A_PATH = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")  # the other surrogates stand for bytes


@dataclass(frozen=True)
class Item:
    name: str  # as the manifest or the folder has it
    audio: Path | None
    reference: str | None  # None: there is none. "": nothing is said.
    language: str | None
    clip: tuple[float, ...] | None  # a start in seconds, and an end unless it is the recording's
    row: int | None
    problem: str | None  # what is wrong with its row
    input: str | None  # for a text model
    rttm: Path | None  # who speaks when
    reference_file: Path | None

    def why_unusable(self, track: int | None, is_text: bool) -> str | None:
        if self.problem:
            return f"{self.name}: {self.problem}." if self.name else f"{self.problem}."
        if is_text:
            return None if self.input else f"{self.name}: a text model needs a column or key named input."
        if self.audio is None:
            return f"{self.name}: it names no audio file. For text, give a text model, such as google/flan-t5-base."
        try:
            check_audio(self.audio, track=track)
        except AudioError as error:
            return str(error)
        return None


def load_items(data: Path, limit: int | None = None, seed: int = 0) -> list[Item]:
    """From a manifest, a folder that holds one, a LibriSpeech folder, or audio with a text beside each file."""
    manifests = [data / name for name in _MANIFEST_NAMES]
    data = next(filter(os.path.isfile, manifests), data)
    if os.path.isdir(data):  # noqa: PTH112 (Path's raises on a name that is too long)
        items = [_item(data, None, row) for row in _folder_rows(data)]
    elif is_media(Path(data.name)):
        raise OptionError(f"{data} is one recording. Give its folder, or a manifest.")
    else:
        items = [_item(data.parent, number, row) for number, row in read_manifest(data)]
    if not items:
        raise FileError(f"{data} lists no recordings. Give a manifest with rows, or a folder of audio.")
    if limit is None or limit >= len(items):
        return items
    return [items[index] for index in sorted(random.Random(seed).sample(range(len(items)), limit))]


def _item(folder: Path, number: int | None, row: Row) -> Item:
    name, reference, text_input = row.get("audio", ""), row.get("text"), row.get("input")
    problem = row.get("problem")
    if _NOT_IN_A_PATH.search(name):
        name = ascii(name)
        problem = "its path holds a character, such as NUL, that no file name can"
    reference_file = Path(row["text_file"]) if "text_file" in row else None
    if name and reference and not reference_file:
        if _names_a_file(folder, reference):
            reference_file = _find_file(folder, reference)
            read = _reference_in([reference_file])
            reference, problem = read.get("text"), problem or read.get("problem")
        else:
            reference = _spoken_words(reference)
    if reference and "\0" in reference:
        reference = None
        problem = "its reference holds NUL characters, as UTF-16 does. Save it as UTF-8, without them"
    if not name and not text_input:
        problem = problem or "it names no audio file, and has no input for a text model"

    language, clip = None, None
    try:
        language = language_code(row["language"]) if row.get("language") else None
        clip = _clip(row)
    except ValueError as error:
        problem = problem or str(error).rstrip(".")
    audio = _find_file(folder, name) if name else None
    name = name or textwrap.shorten(text_input or "", _MAX_NAME_CHARACTERS, placeholder="...")
    rttm = _find_file(folder, row["rttm"]) if row.get("rttm") else None
    return Item(name, audio, reference, language, clip, number, problem, text_input, rttm, reference_file)


def _spoken_words(reference: str) -> str:
    """One with no times, markup or labels stays as it was typed."""
    spoken = as_transcript(spoken_lines(reference)).text
    return reference if spoken.split() == reference.split() else spoken


def _names_a_file(folder: Path, reference: str) -> bool:
    """A sentence may end in a file's name, so one with spaces must also exist."""
    has_suffix = reference.lower().endswith(TEXT_SUFFIXES)
    return has_suffix and (" " not in reference or os.path.isfile(_find_file(folder, reference)))  # noqa: PTH113


def _find_file(folder: Path, name: str) -> Path:
    spellings = (Path(name), Path(name.replace("\\", "/")))
    bases = (folder, folder / "clips", Path())  # clips: Common Voice
    places = [base / path for path in spellings for base in bases]
    return next(filter(os.path.isfile, places), places[0])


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


def _seconds(row: Row, field: str) -> float | None:
    if not row.get(field):
        return None
    try:
        seconds = parse_seconds(row[field].replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise ValueError(f"its {field} must be in seconds or h:mm:ss, not {row[field]!r}")
    return seconds


def _folder_rows(folder: Path) -> list[Row]:
    """The rows that a manifest of the folder would have."""
    paths = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    listed: dict[Path, Row] = {}  # by LibriSpeech, under the audio's path without its suffix
    for listing in (path for path in paths if path.name.endswith(".trans.txt")):
        for line in filter(str.strip, read_text(folder / listing).splitlines()):
            stem, *words = line.split()
            stem_path = listing.parent / stem
            listed[stem_path] = {"audio": f"{stem_path}.flac", "text": " ".join(words), "language": "en"}

    rows = []
    for audio, texts in _texts_beside(paths).items():
        row = listed.pop(audio.with_suffix(""), None) or _reference_in([folder / text for text in texts])
        rows.append(row | {"audio": str(audio)})
    return rows + list(listed.values())  # what is left has no audio, and will be reported as missing


def _texts_beside(paths: list[Path]) -> dict[Path, list[Path]]:
    """Each recording's a.txt and a.wav.txt in any letter case, but for those that spell another recording's name.
    Where there are only texts, for scoring transcripts, each stands for its recording."""
    all_texts = [path for path in paths if path.suffix.lower() in REFERENCE_SUFFIXES]
    recordings = list(filter(is_media, paths))
    texts = defaultdict(list)
    for path in all_texts:
        texts[path.parent, path.stem.lower()].append(path)
    if not recordings:
        return {own[0].with_suffix(""): own for own in texts.values() if not own[0].name.endswith(".trans.txt")}
    taken = {(audio.parent, name) for audio in recordings for name in (audio.stem, audio.name)}

    found = {}
    for audio in recordings:
        names = (audio.stem, audio.name)
        alike = [text for name in names for text in texts[audio.parent, name.lower()]]
        found[audio] = [text for text in alike if text.stem in names or (text.parent, text.stem) not in taken]
    return found


def _reference_in(texts: list[Path]) -> Row:
    """Subtitles count only where there is no plain text, since they may be a transcript to score."""
    texts = [text for text in texts if text.suffix.lower() == ".txt"] or texts
    try:
        references = [read_any_transcript(text).text for text in texts]
    except FileError as error:
        return {"problem": str(error).rstrip(".")}
    if len({tuple(reference.split()) for reference in references}) > 1:
        names = " and ".join(text.name for text in texts)
        return {"problem": f"{names} differ, and each could be its reference. Keep one"}
    return {"text": references[0], "text_file": str(texts[0])} if references else {}
