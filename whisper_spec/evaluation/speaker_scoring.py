"""How well a transcript's speakers agree with a reference's turns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import simpleder

from whisper_spec.transcript.segments import Turn, Word
from whisper_spec.transcript.speakers import talk_by_speaker, turns_of, who
from whisper_spec.transcript.transcript import Transcript


class SpeakerScore(NamedTuple):
    reference_seconds: float  # where two talk, both count
    missed_seconds: float
    false_alarm_seconds: float
    confused_seconds: float
    scored_words: int  # those whose middle lies in one person's turn, and in no other's
    right_words: int
    reference_speakers: int
    found_speakers: int


def within(turns: list[Turn], clips: list[tuple[float, float]]) -> list[Turn]:
    parts = (Turn(max(turn.start, start), min(turn.end, end), turn.speaker) for start, end in clips for turn in turns)
    return [part for part in parts if part.end > part.start]


def score_transcript(reference: list[Turn], transcript: Transcript) -> SpeakerScore:
    words = [replace(word, speaker=who(segment)) for segment in transcript.segments for word in segment.words]
    return score_speakers(reference, transcript.speaker_turns or turns_of(transcript.segments), words)


def score_speakers(reference: list[Turn], found: list[Turn], words: list[Word]) -> SpeakerScore:
    """With no collar and with overlaps. Speakers are paired one to one, so as to share the most time."""
    errors = simpleder.DER(_spans(reference), _spans(found), detailed=True)
    talks = talk_by_speaker(reference)
    verdicts = []
    for word in words:
        middle = (word.start + word.end) / 2
        talking = [speaker for speaker, talk in talks.items() if talk.distance_to(middle, middle) == 0]
        if len(talking) == 1:
            verdicts.append(errors["speaker_mapping"].get(talking[0]) == word.speaker)
    seconds = (errors[name] for name in ("ref_length", "miss", "false_alarm", "confusion"))
    n_found = len({word.speaker for word in words})
    return SpeakerScore._make([*seconds, len(verdicts), sum(verdicts), len(talks), n_found])


def _spans(turns: list[Turn]) -> list[tuple[str, float, float]]:
    return [(turn.speaker, float(turn.start), float(turn.end)) for turn in turns]


def pooled(scores: Sequence[SpeakerScore]) -> dict[str, Any]:
    total = SpeakerScore._make(map(sum, zip(*scores, strict=True)))
    error_seconds = total.missed_seconds + total.false_alarm_seconds + total.confused_seconds
    return {
        "files": len(scores),
        "der": error_seconds / total.reference_seconds if total.reference_seconds else None,
        "word_accuracy": total.right_words / total.scored_words if total.scored_words else None,
        "right_counts": sum(score.found_speakers == score.reference_speakers for score in scores),
    }
