"""The script's words take the times of the words that were heard in their place."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from whisper_spec.alignment.letters import Spelled
from whisper_spec.alignment.pairing import Kind, Pairing
from whisper_spec.transcript.segments import Word

_INFERRED_PROBABILITY = 0.01  # of a word that was misheard or dropped: low, but 0 means unspoken
_SECONDS_A_LETTER = 0.07
_PAUSE_SECONDS = 0.3  # a word is not stretched over a longer pause if the next word can start after it

Span = tuple[float, float]


class Placed(NamedTuple):
    """Where one of the script's words is."""

    start: float
    end: float
    probability: float
    heard_word: int  # the index of the heard word that it lies in or beside


def place_words(pairings: list[Pairing], script: Spelled, heard: Spelled, words: Sequence[Word]) -> list[Placed]:
    """One for each of the script's words, in order of time. `words` are the heard ones."""
    placed: list[Placed] = []
    for kind, written, said in pairings:
        if kind in (Kind.HEARD, Kind.MISHEARD):
            spoken = words[said.start : said.stop]
            probability = sum(word.probability for word in spoken) / len(spoken) if kind is Kind.HEARD else 0
            probability = max(probability, _INFERRED_PROBABILITY)
            spans = _share(script.sizes(written), [(word.start, word.end) for word in spoken], heard.sizes(said))
            placed += [Placed(start, end, probability, said.start) for start, end in spans]
        elif said.start:
            previous_end = words[said.start - 1].end
            placed += [Placed(previous_end, previous_end, 0.0, said.start - 1)] * len(written)
        else:
            first_start = words[0].start if words else 0.0
            placed += [Placed(first_start, first_start, 0.0, 0)] * len(written)

    for pairing in pairings:
        if pairing.kind is Kind.DROPPED:
            _fit_dropped(pairing, script, words, placed)
    return list(_in_order(placed))


def _share(sizes: list[int], spans: list[Span], span_sizes: list[int]) -> list[Span]:
    """Divides the time in `spans` among words, in proportion to their `sizes`."""
    if len(sizes) == len(spans):
        return spans
    edges = [0, *accumulate(span_sizes)]
    total = sum(sizes)
    cuts = [size * edges[-1] / total for size in (0, *accumulate(sizes))]
    for index, ((_, end), (start, _)) in enumerate(pairwise(spans), 1):
        if start - end > _PAUSE_SECONDS and len(sizes) > 1:
            nearest = min(range(1, len(sizes)), key=lambda cut: abs(cuts[cut] - edges[index]))
            cuts[nearest] = edges[index]

    def seconds_at(cut: float, index: int) -> float:
        start, end = spans[index]
        return start + (end - start) * (cut - edges[index]) / span_sizes[index]

    return [
        (seconds_at(first, bisect_right(edges, first) - 1), seconds_at(last, bisect_left(edges, last) - 1))
        for first, last in pairwise(cuts)
    ]


def _fit_dropped(pairing: Pairing, script: Spelled, words: Sequence[Word], placed: list[Placed]) -> None:
    """Next to the neighbour that is in their sentence, and in some of its time: the model's times have no gap for
    a word that it dropped, so one neighbour has mostly swallowed it."""
    written, said = pairing.script, pairing.heard
    before, after = written.start - 1, written.stop
    if script.is_break[written.start] or script.is_break[written.stop]:
        joins_before = script.is_break[written.stop]
    else:
        joins_before = _seconds_a_letter(script, placed, before) >= _seconds_a_letter(script, placed, after)

    needed_seconds = _SECONDS_A_LETTER * script.size(written)
    host = placed[before if joins_before else after]
    if joins_before:
        limit = words[said.start].start if said.start < len(words) else host.end
        sharing, span = range(before, written.stop), (host.start, min(host.end + needed_seconds, limit))
    else:
        limit = words[said.start - 1].end if said.start else 0.0
        sharing, span = range(written.start, after + 1), (max(host.start - needed_seconds, limit), host.end)
    for word, (start, end) in zip(sharing, _share(script.sizes(sharing), [span], [1]), strict=True):
        probability = _INFERRED_PROBABILITY if word in written else host.probability
        placed[word] = Placed(start, end, probability, host.heard_word)


def _seconds_a_letter(script: Spelled, placed: list[Placed], word: int) -> float:
    return (placed[word].end - placed[word].start) / script.size(range(word, word + 1))


def _in_order(placed: list[Placed]) -> Iterator[Placed]:
    """To the millisecond. Heard words overlap where channels were transcribed apart."""
    end = 0.0
    for word in placed:
        start = max(round(word.start, 3), end)
        end = max(round(word.end, 3), start)
        yield word._replace(start=start, end=end)
