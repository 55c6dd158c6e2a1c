"""From speakers' turns to a speaker for each word, and to segments that have one speaker each."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby, pairwise

from whisper_spec.times import moment
from whisper_spec.transcript.boundaries import ends_clause, ends_sentence
from whisper_spec.transcript.corrections import spelled, timed_words
from whisper_spec.transcript.segments import Segment, Turn, Word

Detokenize = Callable[[list[int]], str]

# What a change of speaker costs, in the seconds of speech that must speak for it. Word times are off by about 0.1 s,
# and a turn's edges by up to 1 s.
_SENTENCE_CHANGE_SECONDS = 0.02
_CLAUSE_CHANGE_SECONDS = 0.15
_MID_CLAUSE_CHANGE_SECONDS = 0.6
_PAUSE_SECONDS = 0.3  # counts as the end of a clause
_DISTANCE_WEIGHT = 0.02  # a word that lies in nobody's turn goes to the nearest
_MAX_DISTANCE_SECONDS = 5.0
_TURN_PAUSE_SECONDS = 0.5


class Talk:
    """When one speaker talks."""

    def __init__(self, turns: list[Turn]) -> None:
        joined = joined_turns(turns, 0.0)
        self._starts = [turn.start for turn in joined]
        self._ends = [turn.end for turn in joined]
        self._seconds_before = [0.0, *accumulate(turn.end - turn.start for turn in joined)]

    def seconds_in(self, start: float, end: float) -> float:
        return self._seconds_until(end) - self._seconds_until(start)

    def distance_to(self, start: float, end: float) -> float:
        following = bisect_left(self._ends, start)
        gaps = [_MAX_DISTANCE_SECONDS]
        if following:
            gaps.append(start - self._ends[following - 1])
        if following < len(self._starts):
            gaps.append(max(self._starts[following] - end, 0.0))
        return min(gaps)

    def evidence_for(self, start: float, end: float) -> float:
        return self.seconds_in(start, end) - _DISTANCE_WEIGHT * self.distance_to(start, end)

    def _seconds_until(self, seconds: float) -> float:
        n_started = bisect_right(self._starts, seconds)
        still_to_come = max(self._ends[n_started - 1] - seconds, 0.0) if n_started else 0.0
        return self._seconds_before[n_started] - still_to_come


def talk_by_speaker(turns: list[Turn]) -> dict[str, Talk]:
    by_speaker = defaultdict(list)
    for turn in turns:
        by_speaker[turn.speaker].append(turn)
    return {speaker: Talk(own) for speaker, own in by_speaker.items()}


def joined_turns(turns: Iterable[Turn], pause_seconds: float) -> list[Turn]:
    """In order of time, with a speaker's turns joined across pauses up to that long."""
    joined: list[Turn] = []
    last_index: dict[str, int] = {}
    for turn in sorted(turns, key=lambda turn: turn.start):
        index = last_index.get(turn.speaker)
        if index is not None and turn.start - joined[index].end <= pause_seconds:
            joined[index] = replace(joined[index], end=max(joined[index].end, turn.end))
        else:
            last_index[turn.speaker] = len(joined)
            joined.append(turn)
    return joined


def who(segment: Segment) -> str:
    """Its speaker, or else its channel. Empty if it has neither."""
    if segment.speaker_name:
        return str(segment.speaker)
    return "" if segment.channel is None else f"channel {segment.channel}"


def turns_of(segments: list[Segment]) -> list[Turn]:
    """Who speaks when, as far as the text shows."""
    turns = []
    for segment in segments:
        if who(segment) and segment.text.strip():
            spans: Sequence[Word | Segment] = segment.words or [segment]
            turns += [Turn(span.start, span.end, who(segment)) for span in spans]
    return joined_turns(turns, _TURN_PAUSE_SECONDS)


def speakers_of(words: list[Word], turns: list[Turn]) -> list[str]:
    """Viterbi's path: the most of the words' time inside their speakers' turns, less the cost of each change."""
    talks = talk_by_speaker(turns)
    scores = dict.fromkeys(talks, 0.0)
    origins: list[dict[str, str]] = []  # for each word and speaker, who then had the word before
    for index, word in enumerate(words):
        leader = max(scores, key=scores.__getitem__)
        score_if_changed = scores[leader] - _change_cost(words[index - 1], word)
        origins.append({speaker: leader if score_if_changed > scores[speaker] else speaker for speaker in talks})
        for speaker, talk in talks.items():
            scores[speaker] = max(scores[speaker], score_if_changed) + talk.evidence_for(word.start, word.end)

    path = []
    speaker = max(scores, key=scores.__getitem__)
    for origin in reversed(origins):
        path.append(speaker)
        speaker = origin[speaker]
    return path[::-1]


def _change_cost(before: Word, after: Word) -> float:
    if ends_sentence(before.word):
        return _SENTENCE_CHANGE_SECONDS
    if ends_clause(before.word) or after.start - before.end >= _PAUSE_SECONDS:
        return _CLAUSE_CHANGE_SECONDS
    return _MID_CLAUSE_CHANGE_SECONDS


def with_speakers(segments: list[Segment], turns: list[Turn], detokenize: Detokenize | None = None) -> list[Segment]:
    """Every word and segment with a speaker from `turns`, which must not be empty.
    A segment without word times stays whole, and goes to whoever talks the most in it."""
    talks = talk_by_speaker(turns)
    speakers = iter(speakers_of([word for segment in segments for word in segment.words], turns))
    labelled = []
    for segment in segments:
        words = [replace(word, speaker=next(speakers)) for word in segment.words]
        evidence = {speaker: talk.evidence_for(segment.start, segment.end) for speaker, talk in talks.items()}
        labelled.append(replace(segment, words=words, speaker=max(evidence, key=evidence.__getitem__)))
    return split_by_speaker(labelled, detokenize)


def split_by_speaker(segments: list[Segment], detokenize: Detokenize | None = None) -> list[Segment]:
    """Divides each segment where its words' speaker changes, and then numbers all of them again.
    Without `detokenize`, a divided segment's tokens stay with its first part."""
    parts = [part for segment in segments for part in _parts(segment, detokenize)]
    if len(parts) == len(segments):
        return parts
    return [replace(part, id=number) for number, part in enumerate(parts)]


def _parts(segment: Segment, detokenize: Detokenize | None) -> Iterator[Segment]:
    groups = [list(words) for _, words in groupby(segment.words, key=lambda word: word.speaker or segment.speaker)]
    if len(groups) < 2:
        of_words = segment.words[0].speaker if segment.words else None
        yield replace(segment, speaker=of_words or segment.speaker)
        return
    tokens = segment.tokens
    texts = [spelled(words) for words in groups]
    cuts = [_n_tokens_in(len(text), tokens, detokenize) for text in accumulate(texts[:-1])]
    for words, text, (first, end) in zip(groups, texts, pairwise([0, *cuts, len(tokens)]), strict=True):
        part = replace(segment, start=words[0].start, end=words[-1].end, text=text, words=words)
        yield replace(part, tokens=tokens[first:end], speaker=words[0].speaker or segment.speaker)


def _n_tokens_in(n_characters: int, tokens: list[int], detokenize: Detokenize | None) -> int:
    """How many of the tokens spell no more than that many characters."""
    if detokenize is None:
        return len(tokens)
    return bisect_right(range(1, len(tokens) + 1), n_characters, key=lambda n: len(detokenize(tokens[:n])))


def renamed(segment: Segment, names: dict[str, str]) -> Segment:
    def name(speaker: str | None) -> str | None:
        return speaker and names.get(speaker, speaker)

    words = [replace(word, speaker=name(word.speaker)) for word in segment.words]
    return replace(segment, speaker=name(segment.speaker), words=words)


def renamed_turns(turns: list[Turn], names: dict[str, str]) -> list[Turn]:
    return [replace(turn, speaker=names.get(turn.speaker, turn.speaker)) for turn in turns]


def misfit_warnings(labelled: list[Segment], turns: list[Turn]) -> list[str]:
    """For turns that may be those of another recording or of a part of this one, and for a speaker who got no text."""
    messages = []
    talk = Talk([replace(turn, speaker="") for turn in turns])
    words = [word for segment in labelled for word in timed_words(segment)]
    strays = [word for word in words if talk.distance_to(word.start, word.end) >= _MAX_DISTANCE_SECONDS]
    if strays:
        messages.append(
            f"{len(strays)} of {len(words)} words, from {moment(strays[0].start)} on, "
            "are far from every speaker's turn. Their speakers are guesses."
        )
    unheard = {turn.speaker for turn in turns} - {segment.speaker for segment in labelled}
    if words and unheard:
        messages.append(f"No words fall to {', '.join(sorted(unheard))}, whose turns may be brief or overlapped.")
    return messages
