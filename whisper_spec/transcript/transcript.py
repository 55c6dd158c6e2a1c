"""What a transcription returns."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from whisper_spec.errors import warn
from whisper_spec.options import DecodeOptions, Spellings, StrPath, SubtitleOptions
from whisper_spec.system.atomic import write_text
from whisper_spec.transcript.formats import render, render_file
from whisper_spec.transcript.replacement_list import read_replacements
from whisper_spec.transcript.segments import Segment, Turn
from whisper_spec.transcript.stats import Stats
from whisper_spec.transcript.stored import FORMAT_VERSION, read_transcript


@dataclass(frozen=True)
class Transcript:
    language: str | None  # None if there was no speech to detect it on
    duration: float
    segments: list[Segment]
    stats: Stats
    warnings: list[str] = field(default_factory=list)
    language_probability: float | None = None  # 1 if it was given; None where there was no vote on it
    speaker_turns: list[Turn] | None = None  # the diariser's own, which also show who talks at once
    audio_name: str = field(default="", compare=False)  # for the formats that name the recording; never stored

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments).strip()

    def to_dict(self) -> dict[str, Any]:
        stored: dict[str, Any] = {"format_version": FORMAT_VERSION, "text": self.text, **asdict(self)}
        del stored["audio_name"]
        if self.speaker_turns is None:
            del stored["speaker_turns"]
        for segment in stored["segments"]:
            for spoken in (segment, *segment["words"]):
                if spoken["speaker"] is None:
                    del spoken["speaker"]
        return stored

    def with_segments(self, segments: list[Segment], speaker_turns: list[Turn] | None = None) -> Self:
        """Without `speaker_turns`, the segments alone say who speaks when."""
        return replace(self, segments=segments, speaker_turns=speaker_turns)

    def replaced(self, spellings: Spellings) -> Self:
        """With right spellings for wrong ones, given as the option `replace` takes them. Words keep their times."""
        replacements = read_replacements(DecodeOptions(replace=spellings).replace)
        used: set[str] = set()
        segments = replacements.in_segments(self.segments, used)
        for notice in replacements.unused_warnings(used):
            warn(notice)
        return self.with_segments(segments, self.speaker_turns)

    def render(self, output_format: str, **layout: Any) -> str:
        """As txt, md, html, srt, vtt, csv, tsv, rttm or json. `layout` takes the layout flags of `convert`."""
        return render(self, _format_name(output_format), SubtitleOptions().changed(layout))

    def save(self, path: StrPath, **layout: Any) -> None:
        """Writes the format that the name ends in."""
        write_text(Path(path), render_file(self, _format_name(Path(path).suffix), SubtitleOptions().changed(layout)))

    @classmethod
    def load(cls, path: StrPath) -> "Transcript":
        """Reads what `save` wrote as JSON, in this release or an earlier one, with any corrections made in it.
        Also reads the JSON of openai-whisper and whisperX."""
        return read_transcript(cls, Path(path))


def _format_name(given: str) -> str:
    return str(given).removeprefix(".").lower()
