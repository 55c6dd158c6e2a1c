"""A window's tokens as timed segments of words, and the measures of a run of such words."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from statistics import fmean

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.families.whisper.row import WhisperRow
from whisper_spec.families.whisper.vocabulary import Vocabulary
from whisper_spec.families.words import BROKEN, split_words
from whisper_spec.transcript.boundaries import ends_clause, ends_sentence
from whisper_spec.transcript.decoded import DecodedSegment, DecodedWord, Scores, Timing

Words = Sequence[DecodedWord]

MARGIN_SECONDS = 0.2  # kept on either side of the speech
_MIN_OVERLAP_SECONDS = 0.1  # speech that reaches less far into a segment belongs to its neighbour
_MAX_SEGMENT_SECONDS = 12.0
REACH_SECONDS = 0.2  # a word's sound may lie this far outside its timing
_MAX_LETTERS_A_SECOND = 32
_SLOW_LETTERS_A_SECOND = 11
_LETTERS_A_WIDE_CHARACTER = 2, 3  # at least and at most; it is a whole syllable
_LETTERS_A_DIGIT = 4
_MAX_CLAUSE_WORDS = 35


def timed_segments(
    row: WhisperRow, vocabulary: Vocabulary, audio: Excerpt, scores: Scores
) -> tuple[list[DecodedSegment], bool]:
    """A row's segments, and whether they have the model's own times. If not, there is one, with the window's."""
    segments = split_segments(row.transcript_tokens(), vocabulary, audio, scores)
    if not segments or (row.timestamps and _has_usable_times(segments, audio)):
        return segments, row.timestamps
    return [_as_one_segment(segments, audio)], False


def split_segments(tokens: list[int], vocabulary: Vocabulary, audio: Excerpt, scores: Scores) -> list[DecodedSegment]:
    """Every token lands in some segment, unless there is no text at all. All times lie inside the window."""
    origin = audio.heard_start_seconds
    segments: list[DecodedSegment] = []
    pending: list[int] = []  # timestamps and blank text since the last segment closed
    now = origin
    for is_timestamp, group in groupby(tokens, lambda token: token >= vocabulary.first_timestamp):
        run = list(group)
        last = segments[-1] if segments else None
        if is_timestamp:
            now = origin + vocabulary.seconds(run[-1])
            if last and last.end == math.inf:
                closing = run.pop(0)
                last.end = origin + vocabulary.seconds(closing)
                last.closing = [closing]
            pending += run
        elif last and vocabulary.decode(last.tokens).endswith(BROKEN):  # a timestamp fell inside a character
            text_tokens = [token for word in last.words for token in word.tokens]
            last.words = split_words(text_tokens + last.closing + pending + run, vocabulary.decode)
            last.end = math.inf
            last.closing = []
            pending = []
        elif vocabulary.decode(run).strip():
            segments.append(DecodedSegment(now, math.inf, split_words(run, vocabulary.decode), scores, pending))
            pending = []
        else:
            pending += run
    if segments:
        segments[-1].closing += pending
    for segment in segments:
        segment.end = min(max(segment.end, audio.start_seconds), audio.end_seconds)
        segment.start = min(max(segment.start, audio.start_seconds), segment.end)
    return segments


def _as_one_segment(segments: list[DecodedSegment], audio: Excerpt) -> DecodedSegment:
    """Joins them, and gives the result the window's own bounds."""
    joined = segments[0]
    for segment in segments[1:]:
        joined.words[-1].tokens += joined.closing + segment.opening
        joined.words += segment.words
        joined.closing = segment.closing
    joined.start = audio.start_seconds
    joined.end = audio.end_seconds
    return joined


def _has_usable_times(segments: list[DecodedSegment], audio: Excerpt) -> bool:
    """A model that was fine-tuned without timestamps closes no segment, or gives times that its text cannot fit in."""
    timed_seconds = sum(segment.end - segment.start for segment in segments)
    needed_seconds = min(least_seconds(words_of(segments)), audio.seconds) / 2
    return bool(segments[0].closing) and timed_seconds >= needed_seconds


def trim_to_speech(segments: list[DecodedSegment], audio: Excerpt) -> None:
    """Whisper often starts a segment where the last one ended. Ends that lie in a pause are moved in to the speech."""
    speech_spans = audio.speech_spans
    for segment in segments:
        earliest = segment.start + _MIN_OVERLAP_SECONDS
        latest = segment.end - _MIN_OVERLAP_SECONDS
        spans = [(start, end) for start, end in speech_spans if end > earliest and start < latest]
        if spans:
            segment.start = max(segment.start, spans[0][0] - MARGIN_SECONDS)
            segment.end = min(segment.end, spans[-1][1] + MARGIN_SECONDS)


def widen_to_words(segments: list[DecodedSegment]) -> None:
    """Whisper's timestamps may end before a segment's last words, or begin after its first."""
    for segment in segments:
        start, end = span(segment.words)
        segment.start, segment.end = min(segment.start, start), max(segment.end, end)
    for earlier, later in pairwise(segments):
        if later.start < earlier.end:
            earlier.end = later.start = min(max(span(later.words)[0], later.start, earlier.start), earlier.end)


def by_sentence(segment: DecodedSegment) -> list[DecodedSegment]:
    """For text without timestamps, whose words are timed. A long sentence is split in its longest pauses."""
    parts = [part for sentence in sentences(segment.words) for part in _short_parts(sentence)]
    return [DecodedSegment(*span(part), part, segment.scores) for part in parts]


def _short_parts(words: list[DecodedWord]) -> list[list[DecodedWord]]:
    spans = timings(words)
    if len(words) < 2 or spans[-1].end - spans[0].start <= _MAX_SEGMENT_SECONDS:
        return [words]
    middle = len(words) / 2
    cut = max(range(1, len(words)), key=lambda i: (spans[i].start - spans[i - 1].end, -abs(i - middle)))
    return _short_parts(words[:cut]) + _short_parts(words[cut:])


def words_of(segments: Iterable[DecodedSegment]) -> list[DecodedWord]:
    return [word for segment in segments for word in segment.words]


def timings(words: Words) -> list[Timing]:
    return [word.timing for word in words if word.timing]


def probability(words: Words) -> float:
    return fmean([timing.probability for timing in timings(words)] or [1.0])


def span(words: Words) -> tuple[float, float]:
    """Where they are heard. The last word's timing may run on through whatever was skipped after it."""
    spans = timings(words)
    first, last = spans[0], spans[-1]
    if words[-1].is_number:
        return first.start, last.end
    return first.start, min(last.end, last.start + slow_seconds(words[-1:]) + REACH_SECONDS)


def least_seconds(words: Words) -> float:
    """The shortest time in which they could be said."""
    return _n_letters(words, min(_LETTERS_A_WIDE_CHARACTER)) / _MAX_LETTERS_A_SECOND


def slow_seconds(words: Words) -> float:
    """The time that they take in slow speech."""
    n_digits = sum(character.isdigit() for word in words for character in word.text)
    n_letters = _n_letters(words, max(_LETTERS_A_WIDE_CHARACTER)) + (_LETTERS_A_DIGIT - 1) * n_digits
    return n_letters / _SLOW_LETTERS_A_SECOND


def sentences(words: Words) -> Iterator[list[DecodedWord]]:
    start = 0
    for end, word in enumerate(words, 1):
        if ends_sentence(word.text) or end == len(words):
            yield list(words[start:end])
            start = end


def n_unpunctuated(words: Words) -> int:
    """How many are in runs without a mark that are too long for a clause."""
    lengths = [0]
    for word in words:
        lengths[-1] += 1
        if ends_sentence(word.text) or ends_clause(word.text):
            lengths.append(0)
    return sum(length for length in lengths if length > _MAX_CLAUSE_WORDS)


def _n_letters(words: Words, a_wide_character: int) -> int:
    widths = [unicodedata.east_asian_width(character) for word in words for character in word.spelling]
    return len(widths) + (a_wide_character - 1) * widths.count("W")
