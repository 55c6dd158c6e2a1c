"""Grouping the script's timed words into segments."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from whisper_spec.transcript.segments import Segment, Word

_PAUSE_SECONDS = 2.0  # ends a segment even within a sentence
_LONG_SECONDS = 10.0  # after which a sentence is divided where the model divided it
_MAX_WORDS = 100  # for text that has neither sentences nor times


class Cluster(NamedTuple):
    """A word, with any that are only punctuation and go with it."""

    words: list[Word]
    ends_sentence: bool
    source: Segment  # the segment of the transcript that the word lies in
    speaker: str | None  # as the script labels it


def group_segments(clusters: list[Cluster]) -> list[Segment]:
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


def _are_apart(before: Cluster, after: Cluster) -> bool:
    last, first = before.words[-1], after.words[0]
    is_pause = first.start - last.end > _PAUSE_SECONDS
    is_only_one_spoken = bool(last.probability) != bool(first.probability)
    is_other_voice = (before.source.channel, before.speaker) != (after.source.channel, after.speaker)
    return before.ends_sentence or is_pause or is_only_one_spoken or is_other_voice


def _segment(number: int, clusters: list[Cluster]) -> Segment:
    """With the scores of the window that it starts in, and no tokens: the model wrote none of it."""
    words = [word for cluster in clusters for word in cluster.words]
    text = "".join(word.word for word in words)
    start, end = words[0].start, words[-1].end
    source = replace(clusters[0].source, speaker=clusters[0].speaker)
    return replace(source, id=number, start=start, end=end, text=text, tokens=[], words=words)
