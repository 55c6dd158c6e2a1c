"""What a transcription returns."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self
from warnings import warn

from whisper_spec.errors import FileError, WhisperSpecWarning, first_line
from whisper_spec.options import DecodeOptions, Spellings, StrPath, SubtitleOptions
from whisper_spec.system.atomic import write_text
from whisper_spec.system.text_file import parse_json
from whisper_spec.transcript.formats import render
from whisper_spec.transcript.hand_edits import overruled_edits, reconciled
from whisper_spec.transcript.replacement_list import read_replacements
from whisper_spec.transcript.segments import Segment
from whisper_spec.transcript.stats import Stats
from whisper_spec.transcript.stored import check_times, read_fields, read_value

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Transcript:
    language: str | None  # None if there was no speech to detect it on
    duration: float
    segments: list[Segment]
    stats: Stats
    warnings: list[str] = field(default_factory=list)
    language_probability: float | None = None  # 1 if it was given; None where there was no vote on it

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments).strip()

    def to_dict(self) -> dict[str, Any]:
        stored: dict[str, Any] = {"format_version": FORMAT_VERSION, "text": self.text, **asdict(self)}
        for segment in stored["segments"]:
            if segment["speaker"] is None:  # a reader of the first release knows no such key
                del segment["speaker"]
        return stored

    def with_segments(self, segments: list[Segment]) -> Self:
        return replace(self, segments=segments)

    def replaced(self, spellings: Spellings) -> Self:
        """With right spellings for wrong ones, given as the option `replace` takes them. Words keep their times."""
        replacements = read_replacements(DecodeOptions(replace=spellings).replace)
        return self.with_segments(replacements.in_segments(self.segments))

    def render(self, output_format: str, **layout: Any) -> str:
        """As txt, md, srt, vtt, tsv or json. `layout` takes the flags of `whisper-spec convert` that lay text out."""
        return render(self, str(output_format).removeprefix(".").lower(), SubtitleOptions().changed(layout))

    def save(self, path: StrPath, **layout: Any) -> None:
        """Writes what `render` gives for the format that the name ends in."""
        write_text(Path(path), self.render(Path(path).suffix, **layout))

    @classmethod
    def load(cls, path: StrPath) -> "Transcript":
        """Reads what `save` wrote as JSON, in this release or an earlier one, with any corrections made in it."""
        try:
            stored = read_value(dict, parse_json(Path(path).read_bytes()), "the whole")
            version = read_value(int, stored["format_version"], "format_version")
            if version > FORMAT_VERSION:
                raise FileError(f"{path} is from a newer whisper-spec (format {version}). Upgrade to read it.")
            transcript: Transcript = read_fields(cls, stored)
            check_times(transcript.segments)
        except OSError as error:
            raise FileError(f"Cannot read {path}: {first_line(error)}.") from error
        except (ValueError, KeyError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
            raise FileError(f"{path} is not a whisper-spec JSON transcript: {cause}.") from error

        whole_text = stored["text"] if isinstance(stored.get("text"), str) else None
        for notice in overruled_edits(transcript.segments, whole_text):
            warn(f"{path}: {notice}", WhisperSpecWarning, stacklevel=2)
        return transcript.with_segments(reconciled(transcript.segments, whole_text))
