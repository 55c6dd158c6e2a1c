"""What a transcription returns, and its stored form."""

import reprlib
from contextlib import suppress
from dataclasses import MISSING, asdict, dataclass, field, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

from whisper_spec.atomic import write_text
from whisper_spec.errors import FileError, first_line
from whisper_spec.options import StrPath, SubtitleOptions
from whisper_spec.text_file import parse_json
from whisper_spec.writers.formats import render

FORMAT_VERSION = 1
_MAX_SECONDS = 1e9
# jq and JavaScript write null for a score that is not finite.
_SCORES = ("probability", "temperature", "avg_logprob", "compression_ratio", "no_speech_prob")
_TYPE_NAMES = {int: "a whole number", float: "a number", str: "text", list: "a list", dict: "an object"}


@dataclass(frozen=True)
class Word:
    word: str  # with its leading space and its punctuation
    start: float
    end: float
    probability: float


@dataclass(frozen=True)
class Segment:
    """Times are seconds on the recording's clock. The four scores are those of the segment's window."""

    id: int
    seek: int  # where its window starts, in hundredths of a second
    start: float
    end: float
    text: str
    tokens: list[int]  # timestamps included
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float
    words: list[Word] = field(default_factory=list)
    language: str | None = None
    channel: int | None = None  # with split_channels


@dataclass
class Stats:
    """How a transcript was made. These may differ between runs whose transcripts are the same."""

    model: str = ""
    draft: str | None = None  # None if no draft ran
    device: str = ""
    precision: str = ""
    windows: int = 0
    fallbacks: int = 0  # attempts after a window's first
    tokens: int = 0  # chosen by the target, in every attempt
    drafted: int = 0
    accepted: int = 0
    target_passes: int = 0
    encoder_passes: int = 0  # the target's and the draft's
    seconds: float = 0.0  # in all; files that share a batch share its time
    read_seconds: float = 0.0  # decoding the file, finding speech, features
    encoder_seconds: float = 0.0
    draft_encoder_seconds: float = 0.0
    draft_seconds: float = 0.0
    verify_seconds: float = 0.0
    alignment_seconds: float = 0.0


def _read_value(kind: Any, stored: Any, place: str) -> Any:
    """A stored value as the type that its field declares. `place` names it in an error: segments[2].start."""
    if isinstance(kind, UnionType):
        return None if stored is None else _read_value(get_args(kind)[0], stored, place)
    if is_dataclass(kind):
        return _read_fields(kind, _read_value(dict, stored, place), f"{place}.")
    if get_origin(kind) is list:
        (item_kind,) = get_args(kind)
        items = _read_value(list, stored, place)
        return [_read_value(item_kind, item, f"{place}[{index}]") for index, item in enumerate(items)]
    if type(stored) is kind:
        return stored
    if kind in (int, float) and type(stored) in (int, float, str):  # some editors quote numbers
        with suppress(ValueError, OverflowError):
            number = float(stored)
            if kind is float or number.is_integer():
                return kind(number)
    raise ValueError(f"{place} must be {_TYPE_NAMES[kind]}, not {reprlib.repr(stored)}")


def _read_fields(kind: Any, stored: dict[str, Any], prefix: str = "") -> Any:
    """Keys that a later release added are passed over."""
    values: dict[str, Any] = {}
    for known in fields(kind):
        is_optional = known.default is not MISSING or known.default_factory is not MISSING
        if is_optional and stored.get(known.name) is None:
            continue
        if known.name not in stored:
            raise ValueError(f"it lacks {prefix}{known.name}")
        if known.name in _SCORES and stored[known.name] is None:
            values[known.name] = None
        else:
            values[known.name] = _read_value(known.type, stored[known.name], prefix + known.name)
    return kind(**values)


def _check_times(segments: list[Segment]) -> None:
    for index, segment in enumerate(segments):
        spans = [(segment.text, segment.start, segment.end)]
        spans += [(word.word, word.start, word.end) for word in segment.words]
        for text, start, end in spans:
            if not 0 <= start <= end < _MAX_SECONDS:
                raise ValueError(f"in segments[{index}], {reprlib.repr(text)} runs from {start} to {end}")


@dataclass(frozen=True)
class Transcript:
    language: str | None  # None if there was no speech to detect it on
    duration: float
    segments: list[Segment]
    stats: Stats
    warnings: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments).strip()

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, "text": self.text, **asdict(self)}

    def save(self, path: StrPath, **layout: Any) -> None:
        """Writes the format that the name ends in: txt, srt, vtt, tsv or json.

        For subtitles, `layout` takes max_line_width, max_line_count, max_words_per_line and highlight_words.
        """
        suffix = Path(path).suffix.removeprefix(".").lower()
        write_text(Path(path), render(self, suffix, SubtitleOptions().changed(layout)))

    @classmethod
    def load(cls, path: StrPath) -> "Transcript":
        """Reads what `save` wrote as JSON, in this release or an earlier one."""
        try:
            stored = _read_value(dict, parse_json(Path(path).read_bytes()), "the whole")
            version = _read_value(int, stored["format_version"], "format_version")
            if version > FORMAT_VERSION:
                raise FileError(f"{path} is from a newer whisper-spec (format {version}). Upgrade to read it.")
            transcript: Transcript = _read_fields(cls, stored)
            _check_times(transcript.segments)
            return transcript
        except OSError as error:
            raise FileError(f"Cannot read {path}: {first_line(error)}.") from error
        except (ValueError, KeyError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
            raise FileError(f"{path} is not a whisper-spec JSON transcript: {cause}.") from error
