"""What a transcription returns."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from whisper_spec.errors import FileError, first_line
from whisper_spec.options import StrPath, SubtitleOptions
from whisper_spec.system.atomic import write_text
from whisper_spec.system.text_file import parse_json
from whisper_spec.transcript.formats import render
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
            stored = read_value(dict, parse_json(Path(path).read_bytes()), "the whole")
            version = read_value(int, stored["format_version"], "format_version")
            if version > FORMAT_VERSION:
                raise FileError(f"{path} is from a newer whisper-spec (format {version}). Upgrade to read it.")
            transcript: Transcript = read_fields(cls, stored)
            check_times(transcript.segments)
            return transcript
        except OSError as error:
            raise FileError(f"Cannot read {path}: {first_line(error)}.") from error
        except (ValueError, KeyError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
            raise FileError(f"{path} is not a whisper-spec JSON transcript: {cause}.") from error
