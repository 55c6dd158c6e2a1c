"""How well a transcript's speakers agree with a reference's turns."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from whisper_spec.transcript.corrections import timed_words
from whisper_spec.transcript.segments import Turn, Word
from whisper_spec.transcript.speakers import joined_turns, talk_by_speaker, turns_of, who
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
    words = [replace(word, speaker=who(segment)) for segment in transcript.segments for word in timed_words(segment)]
    return score_speakers(reference, transcript.speaker_turns or turns_of(transcript.segments), words)


def score_speakers(reference: list[Turn], found: list[Turn], words: list[Word]) -> SpeakerScore:
    """With no collar and with overlaps. Speakers are paired one to one, so as to share the most time."""
    total = missed = false_alarm = 0.0
    shared: dict[tuple[str, str], float] = defaultdict(float)
    for seconds, true, heard in _stretches(reference, found):
        total += seconds * len(true)
        missed += seconds * max(len(true) - len(heard), 0)
        false_alarm += seconds * max(len(heard) - len(true), 0)
        for pair in product(true, heard):
            shared[pair] += seconds
    partners = _partners(shared)
    confused = max(total - missed - sum(shared[pair] for pair in partners.items()), 0.0)

    talks = talk_by_speaker(reference)
    verdicts = []
    for word in words:
        middle = (word.start + word.end) / 2
        talking = [speaker for speaker, talk in talks.items() if talk.distance_to(middle, middle) == 0]
        if len(talking) == 1:
            verdicts.append(partners.get(talking[0]) == word.speaker)
    n_found = len({word.speaker for word in words})
    return SpeakerScore(total, missed, false_alarm, confused, len(verdicts), sum(verdicts), len(talks), n_found)


def _stretches(reference: list[Turn], found: list[Turn]) -> Iterator[tuple[float, set[str], set[str]]]:
    """From each edge of a turn to the next: the seconds, and who talks then by the one and by the other."""
    edges = [
        (seconds, side, turn.speaker)
        for side, turns in enumerate((reference, found))
        for turn in joined_turns(turns, 0.0)
        for seconds in (turn.start, turn.end)
    ]
    talking: list[set[str]] = [set(), set()]
    for (seconds, side, speaker), (next_seconds, _, _) in pairwise(sorted(edges)):
        talking[side] ^= {speaker}
        yield next_seconds - seconds, talking[0], talking[1]


def _partners(shared: Mapping[tuple[str, str], float]) -> dict[str, str]:
    true = sorted({speaker for speaker, _ in shared})
    heard = sorted({speaker for _, speaker in shared})
    seconds = np.reshape([shared.get(pair, 0) for pair in product(true, heard)], (len(true), len(heard)))
    pairs = zip(*linear_sum_assignment(seconds, maximize=True), strict=True)
    return {true[row]: heard[column] for row, column in pairs if seconds[row, column] > 0}


def pooled(scores: Sequence[SpeakerScore]) -> dict[str, Any]:
    total = SpeakerScore._make(map(sum, zip(*scores, strict=True)))
    error_seconds = total.missed_seconds + total.false_alarm_seconds + total.confused_seconds
    return {
        "files": len(scores),
        "der": error_seconds / total.reference_seconds if total.reference_seconds else None,
        "word_accuracy": total.right_words / total.scored_words if total.scored_words else None,
        "right_counts": sum(score.found_speakers == score.reference_speakers for score in scores),
    }
