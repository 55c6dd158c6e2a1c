"""Anyone's transcript or subtitles as a `Transcript`, to be scored. No sound is at hand to tell labels from words."""

import re
from collections import Counter
from pathlib import Path

from whisper_spec.system.text_file import read_text
from whisper_spec.transcript.segments import Segment
from whisper_spec.transcript.spoken_lines import Line, read_spoken_lines
from whisper_spec.transcript.stats import Stats
from whisper_spec.transcript.transcript import Transcript

TEXT_SUFFIXES = (".json", ".vtt", ".srt", ".tsv", ".txt")  # the one that holds the most first
_NUMBERED_SPEAKER = re.compile(r"speaker[ _]?\d+", re.IGNORECASE)
_MAX_NAME_WORDS = 4


def read_any_transcript(path: Path) -> Transcript:
    if path.suffix.lower() == ".json" and re.search(r'"(segments|transcription)"\s*:\s*\[', read_text(path)):
        return Transcript.load(path)
    return as_transcript(read_spoken_lines(path))


def as_transcript(lines: list[Line]) -> Transcript:
    """Its duration is 0 if the lines have no times. A label holds until the next."""
    names = _speaker_names(lines)
    segments: list[Segment] = []
    speaker = None
    for number, line in enumerate(lines):
        text = line.text
        if line.label and line.speaker not in names:
            text = f" {line.label}{text.lstrip()}"
        elif line.speaker is not None:
            speaker = line.speaker
        segments.append(Segment(number, 0, line.start, line.end, text, [], 0, 0, 0, 0, speaker=speaker))
    return Transcript(None, max((line.end for line in lines), default=0.0), segments, Stats())


def _speaker_names(lines: list[Line]) -> set[str]:
    """Names that come again or are numbered, and all names if the text opens with one of several."""
    counts = Counter(line.speaker for line in lines if line.speaker and line.label and _may_be_name(line.speaker))
    is_dialogue = len(counts) > 1 and lines[0].speaker in counts
    return {name for name, count in counts.items() if is_dialogue or count > 1 or _NUMBERED_SPEAKER.fullmatch(name)}


def _may_be_name(label: str) -> bool:
    """As "Dr Lee" and "agent" may, and "He said" may not."""
    words = label.split()
    return len(words) <= _MAX_NAME_WORDS and (len(words) == 1 or not words[-1].islower())
