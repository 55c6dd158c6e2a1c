"""`eval --transcripts`: scoring transcripts that exist, ours or another tool's."""

import math
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from whisper_spec.audio.media_types import is_media
from whisper_spec.errors import FileError, WhisperSpecError
from whisper_spec.evaluation.dataset import Item
from whisper_spec.evaluation.machine import versions
from whisper_spec.evaluation.scoring import Scorer, scoring_languages
from whisper_spec.evaluation.speaker_scoring import SpeakerScore, score_transcript, within
from whisper_spec.evaluation.summary import FORMAT_VERSION, Report, failure_line
from whisper_spec.evaluation.text_report import failures_report, speakers_report, text_report
from whisper_spec.options import DecodeOptions
from whisper_spec.system.warning_capture import collecting_warnings
from whisper_spec.transcript.corrections import spelled, timed_words
from whisper_spec.transcript.foreign import TEXT_SUFFIXES, read_any_transcript
from whisper_spec.transcript.rttm import TurnsFile
from whisper_spec.transcript.speakers import who
from whisper_spec.transcript.transcript import Transcript

Tail = tuple[str, ...]  # the last parts of a path, in lower case


class TranscriptFolder:
    """A recording's transcript is the one whose path ends most like its own: `x/a.mp3.json` or `a.srt`."""

    def __init__(self, folder: Path, items: Sequence[Item]) -> None:
        self.folder = folder
        self.transcripts: dict[Item, Transcript] = {}
        self.failures: dict[Item, str] = {}
        self.warnings: list[str] = []
        self._files: dict[Tail, list[Path]] = defaultdict(list)
        self._recordings: dict[Tail, set[Path]] = defaultdict(set)
        self._load = cache(read_any_transcript)  # many rows may be parts of one recording
        self._index(items)
        for item in items:
            try:
                with collecting_warnings(self.warnings):
                    self.transcripts[item] = self._read(item)
            except WhisperSpecError as error:
                self.failures[item] = str(error)
        if not self.transcripts:
            first = failure_line({"row": items[0].row, "error": self.failures[items[0]]})
            raise FileError(f"No transcript in {folder} can be scored. The first failure is {first}")

    def _index(self, items: Sequence[Item]) -> None:
        if not os.path.isdir(self.folder):  # noqa: PTH112 (Path's raises on a name that is too long)
            raise FileError(f"{self.folder} is not a folder. Give --transcripts the folder that holds them.")
        references = {item.reference_file.resolve() for item in items if item.reference_file}
        for path in sorted(self.folder.rglob("*")):
            if path.suffix.lower() in TEXT_SUFFIXES and path.resolve() not in references:
                for tail in _tails(path.with_suffix("")):
                    self._files[tail].append(path)
        for audio in {item.audio for item in items if item.audio}:
            for tail in _tails_of_recording(audio):
                self._recordings[tail].add(audio)

    def _find(self, item: Item) -> Path:
        if item.problem or not item.audio:
            raise FileError(f"{item.name}: {item.problem or 'it names no audio file'}.")
        own_tails = [tail for tail in _tails_of_recording(item.audio) if len(self._recordings[tail]) == 1]
        tail = next((tail for tail in own_tails if tail in self._files), None)
        if not tail:
            raise FileError(f"{item.name}: {self.folder} has no transcript of its own, such as {item.audio.name}.json.")
        best, *others = sorted(self._files[tail], key=lambda path: TEXT_SUFFIXES.index(path.suffix.lower()))
        if rival := next((path for path in others if path.parent != best.parent), None):
            raise FileError(f"{item.name}: both {best} and {rival} could be its transcript. Give one of their folders.")
        if len(tail) < min(len(Path(item.name).parts), len(best.relative_to(self.folder).parts)):
            raise FileError(f"{item.name}: {best} is in a folder of another name. If it is its own, give that folder.")
        return best

    def _read(self, item: Item) -> Transcript:
        path = self._find(item)
        transcript = self._load(path)
        if not item.clip:
            return transcript
        if transcript.text and not transcript.duration:
            raise FileError(f"{item.name}: its row is for a part of the recording, and {path} has no times.")
        return _part(transcript, *item.clip)

    def speaker_scores(self) -> dict[Item, SpeakerScore]:
        scores = {}
        for item, transcript in self.transcripts.items():
            if item.rttm and transcript.duration and any(map(who, transcript.segments)):
                try:
                    reference = TurnsFile(item.rttm).turns_for(str(item.audio))
                    clips = DecodeOptions(clip_timestamps=item.clip).clips
                    scores[item] = score_transcript(within(reference, clips), transcript)
                except WhisperSpecError as error:
                    self.warnings.append(f"{item.name}: its speakers are not scored. {error}")
        return scores


def _tails(path: Path) -> Iterator[Tail]:
    """The longest first."""
    parts = Path(unicodedata.normalize("NFC", os.path.abspath(path)).casefold()).parts  # noqa: PTH100
    return (parts[first:] for first in range(len(parts)))


def _tails_of_recording(audio: Path) -> list[Tail]:
    return sorted([*_tails(audio), *_tails(audio.with_suffix("") if is_media(audio) else audio)], key=len, reverse=True)


def _part(transcript: Transcript, start: float, end: float = math.inf) -> Transcript:
    segments = []
    for segment in transcript.segments:
        if segment.end > start and segment.start < end:
            words = [word for word in timed_words(segment) if start <= (word.start + word.end) / 2 < end]
            segments.append(replace(segment, text=spelled(words), words=words))
    return transcript.with_segments(segments)


def transcript_reports(
    folders: Sequence[Path], items: Sequence[Item], options: DecodeOptions, settings: Report
) -> list[Report]:
    """One for each folder. All are scored in the same languages, whichever of them names one."""
    read = [TranscriptFolder(folder, items) for folder in folders]
    detected = {item: each.language for own in read for item, each in own.transcripts.items() if each.language}
    languages = scoring_languages(items, detected, options)
    scorer = Scorer(settings["normalizer"])
    reports = []
    for own in read:
        if None in languages.values() and settings["normalizer"] == "auto":
            own.warnings.append("Some files name no language. If they are English, --language en evens out numbers.")
        texts = {item: transcript.text for item, transcript in own.transcripts.items()}
        reports.append(
            {
                "format_version": FORMAT_VERSION,
                "versions": versions(),
                "settings": settings | {"transcripts": str(own.folder)},
                "speakers": speakers_report(own.speaker_scores()),
                "failures": failures_report(own.failures, items),
                "warnings": own.warnings,
                "plain": {"files": len(texts), **text_report(texts, languages, scorer)},
                "runs": [],
            }
        )
    return reports
