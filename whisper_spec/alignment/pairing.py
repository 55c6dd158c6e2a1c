"""From matched letters to words: which of the script's were heard, misheard, dropped or never spoken."""

from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from whisper_spec.alignment.letters import Spelled
from whisper_spec.alignment.matching import match_letters

# Sizes are in letters, of which a word has four or five.
_MAX_MISHEARD_SIZE = 40  # if the shorter side is longer than this, the two are different passages
_MAX_SLIP_SIZE = 20  # the few words that a model drops, or mishears at a passage's edge
_MIN_PASSAGE_SIZE = 12  # shorter speech inside a sentence counts as a filler or a stumble


class Kind(Enum):
    HEARD = auto()
    MISHEARD = auto()  # something else was heard in their place
    DROPPED = auto()  # nothing was heard, but they are few, and part of a sentence that was
    UNSPOKEN = auto()
    UNSCRIPTED = auto()  # a passage that was heard, and is not in the script
    FILLER = auto()  # like UNSCRIPTED, but too short to report


class Pairing(NamedTuple):
    kind: Kind
    script: range  # of words
    heard: range


def pair_words(script: Spelled, heard: Spelled) -> list[Pairing]:
    """Every word of both sides is in one pairing, in order."""
    pairings: list[Pairing] = []
    script_end = heard_end = 0
    for found in _heard_words(script, heard):
        pairings += _explain(script, heard, range(script_end, found.script.start), range(heard_end, found.heard.start))
        pairings.append(found)
        script_end, heard_end = found.script.stop, found.heard.stop
    pairings += _explain(script, heard, range(script_end, script.n_words), range(heard_end, heard.n_words))
    return pairings


def _heard_words(script: Spelled, heard: Spelled) -> Iterator[Pairing]:
    """Mostly one word of each side; "for ever" and "forever" are one pairing too."""
    groups: list[tuple[range, range, int]] = []  # with the letters that they share
    for script_word, heard_word, n_shared in _links(script, heard):
        script_start, heard_start = script_word, heard_word
        if groups and (script_word in groups[-1][0] or heard_word in groups[-1][1]):
            script_words, heard_words, n_before = groups.pop()
            script_start, heard_start = script_words.start, heard_words.start
            n_shared += n_before
        groups.append((range(script_start, script_word + 1), range(heard_start, heard_word + 1), n_shared))

    for script_words, heard_words, n_shared in groups:
        if 2 * n_shared >= max(script.n_letters(script_words), heard.n_letters(heard_words)):
            yield Pairing(Kind.HEARD, script_words, heard_words)


def _links(script: Spelled, heard: Spelled) -> Iterator[tuple[int, int, int]]:
    """A word of each side, and how many letters they share, where that is half of one of them."""
    matches = np.fromiter(match_letters(script, heard), np.dtype((np.int64, 2)))
    script_words = np.searchsorted(script.offsets, matches[:, 0], "right") - 1
    heard_words = np.searchsorted(heard.offsets, matches[:, 1], "right") - 1
    for (a, b), n_shared in Counter(zip(script_words.tolist(), heard_words.tolist(), strict=True)).items():
        if 2 * n_shared >= min(script.n_letters(range(a, a + 1)), heard.n_letters(range(b, b + 1))):
            yield a, b, n_shared


def _explain(script: Spelled, heard: Spelled, written: range, said: range) -> list[Pairing]:
    """What lies between two pairings of heard words."""
    if not written or not said:
        return _one_sided(script, heard, written, said)
    shorter, longer = sorted((script.size(written), heard.size(said)))
    doubtful = min(script.size_of_letters(written), heard.size_of_letters(said))  # digits do not count
    is_all = len(written) == script.n_words and len(said) == heard.n_words  # no word of the script was heard at all
    if doubtful <= (_MAX_SLIP_SIZE if is_all else _MAX_MISHEARD_SIZE) and longer <= 2 * shorter + _MIN_PASSAGE_SIZE:
        return [Pairing(Kind.MISHEARD, written, said)]

    # A misheard word at the edge of a passage belongs to the sentence that it goes on from, or runs into.
    if doubtful <= _MAX_SLIP_SIZE and not script.is_break[written.start] and not heard.is_break[said.start]:
        n_written = _count_words(script, written, shorter)
        n_said = _count_words(heard, said, shorter)
        rest = _one_sided(script, heard, written[n_written:], said[n_said:])
        return [Pairing(Kind.MISHEARD, written[:n_written], said[:n_said]), *rest]
    if doubtful <= _MAX_SLIP_SIZE and not script.is_break[written.stop] and not heard.is_break[said.stop]:
        n_written = _count_words(script, written[::-1], shorter)
        n_said = _count_words(heard, said[::-1], shorter)
        rest = _one_sided(script, heard, written[:-n_written], said[:-n_said])
        return [*rest, Pairing(Kind.MISHEARD, written[-n_written:], said[-n_said:])]

    # So does a dropped one, where the script's punctuation tells which sentence that is.
    starts_sentence, ends_sentence = script.is_break[written.start], script.is_break[written.stop]
    is_dropped = script.size(written) <= _MAX_SLIP_SIZE and starts_sentence != ends_sentence
    kind = Kind.DROPPED if is_dropped else Kind.UNSPOKEN
    if is_dropped and starts_sentence:
        return [Pairing(Kind.UNSCRIPTED, written[:0], said), Pairing(kind, written, said[len(said) :])]
    return [Pairing(kind, written, said[:0]), Pairing(Kind.UNSCRIPTED, written[len(written) :], said)]


def _count_words(side: Spelled, words: range, size: int) -> int:
    """How many of `words`, from the first, come nearest to that size. At least one."""
    total = 0
    for count, word_size in enumerate(side.sizes(words)):
        if count and total + word_size / 2 > size:
            return count
        total += word_size
    return len(words)


def _one_sided(script: Spelled, heard: Spelled, written: range, said: range) -> list[Pairing]:
    if written:
        is_dropped = script.size(written) <= _MAX_SLIP_SIZE and not _is_whole_sentence(script, written)
        return [Pairing(Kind.DROPPED if is_dropped else Kind.UNSPOKEN, written, said)]
    if said:
        is_passage = heard.size(said) >= _MIN_PASSAGE_SIZE or _is_whole_sentence(heard, said)
        return [Pairing(Kind.UNSCRIPTED if is_passage else Kind.FILLER, written, said)]
    return []


def _is_whole_sentence(side: Spelled, words: range) -> bool:
    return side.is_break[words.start] and side.is_break[words.stop]
