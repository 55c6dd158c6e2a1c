"""What a transcription returns, and its stored form."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from whisper_spec.atomic import write_text
from whisper_spec.errors import FileError, first_line
from whisper_spec.options import StrPath, SubtitleOptions
from whisper_spec.writers.formats import render

FORMAT_VERSION = 1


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


def _known(kind: type, stored: Mapping[str, Any]) -> dict[str, Any]:
    return {known.name: stored[known.name] for known in fields(kind) if known.name in stored}


def _stored_segment(stored: Mapping[str, Any]) -> Segment:
    words = [Word(**_known(Word, word)) for word in stored.get("words") or ()]
    segment = replace(Segment(**_known(Segment, stored)), words=words)
    for text, start, end in [(segment.text, segment.start, segment.end), *((w.word, w.start, w.end) for w in words)]:
        if not (isinstance(text, str) and 0 <= start <= end < 1e9):
            raise ValueError(f"{text!r} runs from {start} to {end}")
    return segment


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
            stored = json.loads(Path(path).read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise FileError(
                    f"{path} is from a newer whisper-spec (format {stored['format_version']}). Upgrade to read it."
                )
            segments = [_stored_segment(segment) for segment in stored["segments"]]
            stats = Stats(**_known(Stats, stored["stats"]))
            return cls(stored["language"], stored["duration"], segments, stats, stored.get("warnings", []))
        except OSError as error:
            raise FileError(f"Cannot read {path}: {first_line(error)}.") from error
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
            raise FileError(f"{path} is not a whisper-spec JSON transcript: {cause}.") from error
