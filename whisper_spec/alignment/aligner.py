"""A script and a transcript of its recording give a transcript in the script's words."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from whisper_spec.alignment.letters import Spelled, spelling
from whisper_spec.alignment.pairing import Kind, Pairing, pair_words
from whisper_spec.alignment.script import Speakers, is_opening_mark, n_visible, script_words
from whisper_spec.alignment.word_times import Placed, place_words
from whisper_spec.times import moment
from whisper_spec.transcript.boundaries import ends_sentence
from whisper_spec.transcript.segments import Segment, Word
from whisper_spec.transcript.transcript import Transcript

_BREAK_SECONDS = 0.5
_MIN_SPEECH_SECONDS = 0.1  # words that take less were made up by the model
_QUOTED_CHARACTERS = 40
_MIN_MATCHED_SHARE = 0.2  # of the shorter of the two: a chapter may be given its whole book
_PAUSE_SECONDS = 2.0  # ends a segment even within a sentence
_LONG_SECONDS = 10.0  # after which a sentence is divided where the model divided it
_MAX_WORDS = 100  # for text that has neither sentences nor times
_NO_SPEECH = Segment(
    0, 0, 0.0, 0.0, "", [], temperature=0.0, avg_logprob=0.0, compression_ratio=0.0, no_speech_prob=1.0
)


class Gap(NamedTuple):
    """Speech that the script lacks."""

    start: float
    end: float
    quoted: str


class Alignment(NamedTuple):
    transcript: Transcript
    gaps: list[Gap]
    mismatch: str | None  # a warning, if the script is of other speech


class _Cluster(NamedTuple):
    """A word, with any that are only punctuation and go with it."""

    words: list[Word]
    ends_sentence: bool
    source: Segment  # the segment of the transcript that the word lies in
    speaker: str | None  # as the script labels it


def align_text(text: str, transcript: Transcript, speakers: Speakers = ()) -> Alignment:
    """`transcript` needs word times, and `text` at least one word. Each place where they differ adds a warning."""
    heard_words, heard = spelled_speech(transcript)
    sources = [segment for segment in transcript.segments for word in segment.words if spelling(word.word)]

    clusters = _with_marks(script_words(text))
    texts = ["".join(cluster) for cluster in clusters]
    sentence_ends = [ends_sentence(each) for each in texts]
    if spelling(texts[0]):
        script = Spelled.of(texts, sentence_ends[:-1])
        pairings = pair_words(script, heard)
        placed = place_words(pairings, script, heard, heard_words)
    else:  # nothing but punctuation
        pairings = [Pairing(Kind.UNSPOKEN, range(1), range(0)), *pair_words(Spelled.of([], []), heard)]
        placed = [Placed(0.0, 0.0, 0.0, 0)]

    timed = []
    for cluster, is_last, place, speaker in zip(
        clusters, sentence_ends, placed, _said_by(texts, speakers), strict=True
    ):
        source = sources[place.heard_word] if sources else _NO_SPEECH
        timed.append(_Cluster(list(_timed_words(cluster, place)), is_last, source, speaker))
    differences = list(_differences(pairings, texts, placed, heard_words))
    mismatch = _mismatch(pairings, len(texts), len(heard_words))
    warnings = [*transcript.warnings, *filter(None, [mismatch]), *(warning for warning, _ in differences)]
    aligned = replace(transcript, segments=_group_segments(timed), warnings=warnings)
    return Alignment(aligned, [gap for _, gap in differences if gap], mismatch)


def spelled_speech(transcript: Transcript) -> tuple[list[Word], Spelled]:
    """Its words that have a letter, and those as they are compared."""
    words = [word for segment in transcript.segments for word in segment.words if spelling(word.word)]
    breaks = [ends_sentence(a.word) or b.start - a.end >= _BREAK_SECONDS for a, b in pairwise(words)]
    return words, Spelled.of([word.word for word in words], breaks)


def _mismatch(pairings: list[Pairing], n_written: int, n_heard: int) -> str | None:
    n_matched = n_written - sum(len(written) for kind, written, _ in pairings if kind is Kind.UNSPOKEN)
    if n_matched > _MIN_MATCHED_SHARE * min(n_written, n_heard):
        return None
    return (
        f"The text does not match the recording: {n_matched} of its {n_written} words were heard. "
        "Check that they belong together, and the language."
    )


def _with_marks(words: list[str]) -> list[list[str]]:
    """Each word that has a letter, with those around it that have none, such as a dash or a French quote."""
    clusters: list[list[str]] = []
    opening: list[str] = []
    for word in words:
        if spelling(word):
            clusters.append([*opening, word])
            opening = []
        elif opening or not clusters or _opens(word.lstrip()[0], clusters[-1][-1]):
            opening.append(word)
        else:
            clusters[-1].append(word)
    if not clusters:
        return [opening]
    clusters[-1] += opening
    return clusters


def _opens(mark: str, before: str) -> bool:
    return is_opening_mark(mark) or (mark in "-–—#>*♪" and ends_sentence(before))


def _said_by(texts: list[str], speakers: Speakers) -> Iterator[str | None]:
    position = 0
    for text in texts:
        yield speakers[position] if speakers else None
        position += n_visible(text)


def _timed_words(cluster: list[str], place: Placed) -> Iterator[Word]:
    """A word that is only punctuation gets a length of zero."""
    now = place.start
    for text in cluster:
        end = place.end if spelling(text) else now
        yield Word(text, now, end, place.probability)
        now = end


def _group_segments(clusters: list[_Cluster]) -> list[Segment]:
    """A sentence each, with unspoken words apart. A script without sentences is divided as the transcript was."""
    has_sentences = any(cluster.ends_sentence for cluster in clusters[:-1])
    long_seconds = _LONG_SECONDS if has_sentences else 0.0
    groups = [clusters[:1]]
    for before, cluster in pairwise(clusters):
        is_long = before.words[-1].end - groups[-1][0].words[0].start > long_seconds
        follows_model = is_long and cluster.source is not before.source
        if follows_model or _are_apart(before, cluster) or len(groups[-1]) == _MAX_WORDS:
            groups.append([])
        groups[-1].append(cluster)
    return [_segment(number, group) for number, group in enumerate(groups)]


def _are_apart(before: _Cluster, after: _Cluster) -> bool:
    last, first = before.words[-1], after.words[0]
    is_pause = first.start - last.end > _PAUSE_SECONDS
    is_only_one_spoken = bool(last.probability) != bool(first.probability)
    is_other_voice = (before.source.channel, before.speaker) != (after.source.channel, after.speaker)
    return before.ends_sentence or is_pause or is_only_one_spoken or is_other_voice


def _segment(number: int, clusters: list[_Cluster]) -> Segment:
    """With the scores of the window that it starts in, and no tokens: the model wrote none of it."""
    words = [word for cluster in clusters for word in cluster.words]
    text = "".join(word.word for word in words)
    start, end = words[0].start, words[-1].end
    source = replace(clusters[0].source, speaker=clusters[0].speaker)
    return replace(source, id=number, start=start, end=end, text=text, tokens=[], words=words)


def _differences(
    pairings: list[Pairing], texts: list[str], placed: list[Placed], heard: list[Word]
) -> Iterator[tuple[str, Gap | None]]:
    """A warning for each."""
    for kind, written, said in pairings:
        if kind is Kind.UNSPOKEN:
            quoted = _quote(texts[written.start : written.stop])
            yield f"Text at {moment(placed[written.start].start)} was not heard, and takes no time: {quoted}", None
        elif kind is Kind.UNSCRIPTED and heard[said[-1]].end - heard[said.start].start >= _MIN_SPEECH_SECONDS:
            words = heard[said.start : said.stop]
            gap = Gap(words[0].start, words[-1].end, _quote([word.word for word in words]))
            yield f"Speech from {moment(gap.start)} to {moment(gap.end)} is not in the text: {gap.quoted}", gap


def _quote(words: Sequence[str]) -> str:
    """A long passage by its two ends, so that it can be found."""
    text = " ".join("".join(words).split())
    if len(text) > 2 * _QUOTED_CHARACTERS:
        text = f"{text[:_QUOTED_CHARACTERS].rstrip()} ... {text[-_QUOTED_CHARACTERS:].lstrip()}"
    return f'"{text}"'
