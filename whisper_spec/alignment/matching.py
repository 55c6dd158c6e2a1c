"""Which letters of a script are which letters of the heard text.

Long texts are first cut at long matches that each holds once, as patience diff does. The short stretches between are
aligned with Gotoh's affine gaps, and with a skip over any amount of both at one price. The skip is what keeps a
passage that only one side has from pulling letters off their place."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from whisper_spec.alignment.letters import Spelled, letter_weight
from whisper_spec.languages import is_unspaced

Integers = NDArray[np.int32]
Match = tuple[int, int]  # a letter of the script, and the same letter as it was heard

_ANCHOR_LETTERS = 24
_UNSPACED_ANCHOR_LETTERS = 8
_CUT_EVERY = 200  # letters
_BLOCK = 1500  # letters of each side that are aligned at once
_REPEATED = -1

_MATCH = 4  # times the letter's weight
_MISMATCH = 4
_GAP_OPEN = 3
_GAP_EXTEND = 3
# A skip pays one of these at each of its ends, on each side. So it prefers whole sentences, and a match in the
# midst of one needs 12 to 20 letters, which unrelated texts seldom share.
_SKIP_AT_BREAK = 12
_SKIP_BETWEEN_WORDS = 20
_SKIP_IN_WORD = 36
_NEVER = -(2**29)


@dataclass(frozen=True)
class Stretch:
    """A run of letters from the script, or from the heard text."""

    start: int
    letters: str
    skip_costs: Integers  # for each place before, between and after them

    @classmethod
    def of(cls, words: Spelled) -> "Stretch":
        costs = np.full(len(words.letters) + 1, _SKIP_IN_WORD, np.int32)
        costs[words.offsets] = np.where(words.is_break, _SKIP_AT_BREAK, _SKIP_BETWEEN_WORDS)
        costs[[0, -1]] = 0
        return cls(0, words.letters, costs)

    def __len__(self) -> int:
        return len(self.letters)

    def part(self, first: int, end: int | None = None) -> "Stretch":
        end = len(self) if end is None else end
        return Stretch(self.start + first, self.letters[first:end], self.skip_costs[first : end + 1])

    def ends(self, length: int) -> tuple["Stretch", list[int]]:
        """Its first and last `length` letters as one stretch that starts at 0, and the place that each had."""
        kept = [*range(min(length, len(self))), *range(max(length, len(self) - length), len(self))]
        letters = "".join(self.letters[index] for index in kept)
        return Stretch(0, letters, self.skip_costs[[*kept, len(self)]]), [self.start + index for index in kept]


def match_letters(script_words: Spelled, heard_words: Spelled) -> Iterator[Match]:
    """Returns matches whose positions rise in both texts."""
    anchor_length = _UNSPACED_ANCHOR_LETTERS if is_unspaced(script_words.letters) else _ANCHOR_LETTERS
    pending = [(Stretch.of(script_words), Stretch.of(heard_words))]
    while pending:
        script, heard = pending.pop()
        if _fits_a_block(script, heard):
            yield from best_matches(script, heard)
            continue
        shared = _shared_runs(script.letters, heard.letters, anchor_length)
        anchors = _longest_chain([places for places in shared if _REPEATED not in places])
        if anchors:  # what was repeated in the whole may be unique in a part
            pending += reversed(_cut(script, heard, anchors, anchor_length))
        elif shared:
            yield from _block_by_block(script, heard)
        else:
            yield from _at_the_ends(script, heard)


def _fits_a_block(script: Stretch, heard: Stretch) -> bool:
    return len(script) * len(heard) <= _BLOCK**2


def _places(letters: str, length: int) -> dict[str, int]:
    places: dict[str, int] = {}
    for place in range(len(letters) - length + 1):
        run = letters[place : place + length]
        places[run] = _REPEATED if run in places else place
    return places


def _shared_runs(script: str, heard: str, length: int) -> list[Match]:
    """Where each run of letters that both hold starts, in the script's order."""
    heard_places = _places(heard, length)
    return [(place, heard_places[run]) for run, place in _places(script, length).items() if run in heard_places]


def _longest_chain(matches: list[Match]) -> list[Match]:
    """The longest subsequence of anchors whose positions also rise in the heard text."""
    tail_places: list[int] = []  # for each length of chain, the least heard place that one ends at
    tails: list[int] = []
    parents = []
    for index, (_, place) in enumerate(matches):
        length = bisect_left(tail_places, place)
        parents.append(tails[length - 1] if length else -1)
        tail_places[length : length + 1] = [place]
        tails[length : length + 1] = [index]

    chain = []
    index = tails[-1] if tails else -1
    while index >= 0:
        chain.append(matches[index])
        index = parents[index]
    return chain[::-1]


def _cut(script: Stretch, heard: Stretch, anchors: list[Match], length: int) -> list[tuple[Stretch, Stretch]]:
    """In the middle of some anchors. Those deep inside a longer match are best: at a match's edge, an anchor can
    be unique by a letter or two, and join the wrong takes of a sentence."""
    known = set(anchors)
    inner = [(a, b) for a, b in anchors if (a - length, b - length) in known and (a + length, b + length) in known]
    cuts = [(0, 0)]
    for script_place, heard_place in inner or anchors:
        if len(cuts) == 1 or script_place >= cuts[-1][0] + _CUT_EVERY:
            cuts.append((script_place + length // 2, heard_place + length // 2))
    cuts.append((len(script), len(heard)))
    return [(script.part(a, a_end), heard.part(b, b_end)) for (a, b), (a_end, b_end) in pairwise(cuts)]


def _at_the_ends(script: Stretch, heard: Stretch) -> Iterator[Match]:
    """Stretches that share no long run may still go on from the match before them, or lead into the one after."""
    (script_ends, script_places), (heard_ends, heard_places) = script.ends(_BLOCK // 2), heard.ends(_BLOCK // 2)
    for a, b in best_matches(script_ends, heard_ends):
        yield script_places[a], heard_places[b]


def _block_by_block(script: Stretch, heard: Stretch) -> Iterator[Match]:
    """For text so repetitive that nothing in it is unique. Only a block's first half has seen enough to be kept."""
    half = _BLOCK // 2
    while not _fits_a_block(script, heard):
        matches = best_matches(script.part(0, _BLOCK), heard.part(0, _BLOCK))
        kept = [(a, b) for a, b in matches if a < script.start + half and b < heard.start + half] or matches[:1]
        yield from kept
        if kept:
            script = script.part(kept[-1][0] + 1 - script.start)
            heard = heard.part(kept[-1][1] + 1 - heard.start)
        elif len(script) > len(heard):
            script = script.part(half)
        else:
            heard = heard.part(half)
    yield from best_matches(script, heard)


def best_matches(script: Stretch, heard: Stretch) -> list[Match]:
    """Returns the matches in order. Time and memory go with the product of the two lengths."""
    if script.letters == heard.letters:
        return [(script.start + index, heard.start + index) for index in range(len(script))]
    gains = _gains(script.letters, heard.letters)
    scores = _scores(script, heard, gains)
    matches = []
    row, column = len(script), len(heard)
    while row and column:
        letter = script.letters[row - 1]
        # Going back, a tie goes to the diagonal: of two takes of a sentence, the last is matched.
        if scores[row, column] != scores[row - 1, column - 1] + gains[letter][column - 1]:
            row, column = _jump_origin(scores[: row + 1, : column + 1], script, heard)
            continue
        row, column = row - 1, column - 1
        if letter == heard.letters[column]:
            matches.append((script.start + row, heard.start + column))
    return matches[::-1]


def _gains(script: str, heard: str) -> dict[str, Integers]:
    """For each of the script's letters, its score against each heard one. A digit may stand for any letters."""
    codes = np.array([ord(letter) for letter in heard], np.int32)
    is_digit = np.array([letter.isdecimal() for letter in heard], bool)
    gains = {}
    for letter in set(script):
        otherwise = np.where(is_digit == letter.isdecimal(), -_MISMATCH, 0)
        gains[letter] = np.where(codes == ord(letter), _MATCH * letter_weight(letter), otherwise).astype(np.int32)
    return gains


def _scores(script: Stretch, heard: Stretch, gains: dict[str, Integers]) -> Integers:
    """(script + 1, heard + 1): the best score for each pair of prefixes. Along a row, the recurrences are
    running maxima, so they need no compiled loop."""
    n_columns = len(heard) + 1
    ramp = _GAP_EXTEND * np.arange(n_columns, dtype=np.int32)
    gap_costs = ramp + _GAP_OPEN
    scores = np.full((len(script) + 1, n_columns), _NEVER, np.int32)
    scores[0, 0] = 0
    in_gap = np.full(n_columns, _NEVER, np.int32)  # of the script's letters
    in_skip = np.full(n_columns, _NEVER, np.int32)
    for index, row in enumerate(scores):
        if index:
            above = scores[index - 1]
            in_gap = np.maximum(in_gap, above - _GAP_OPEN) - _GAP_EXTEND
            row[1:] = above[:-1] + gains[script.letters[index - 1]]
            np.maximum(row, in_gap, out=row)
        skip_costs = heard.skip_costs + script.skip_costs[index]
        in_skip = np.maximum(in_skip, np.maximum.accumulate(row - skip_costs))
        np.maximum(row, in_skip - skip_costs, out=row)
        np.maximum(row, np.maximum.accumulate(row + ramp) - gap_costs, out=row)
    return scores


def _jump_origin(scores: Integers, script: Stretch, heard: Stretch) -> tuple[int, int]:
    """Where the gap or the skip that ends in the last cell of `scores` began."""
    row, column = scores.shape[0] - 1, scores.shape[1] - 1
    if length := _gap_length(scores[row]):
        return row, column - length
    if length := _gap_length(scores[:, column]):
        return row - length, column
    leaving = scores - script.skip_costs[: row + 1, None] - heard.skip_costs[: column + 1]
    leaving[row, column] = _NEVER
    return divmod(int(leaving.argmax()), column + 1)


def _gap_length(line: Integers) -> int:
    """Of a gap that accounts for the line's last score, or 0."""
    lengths = np.arange(len(line) - 1, 0, -1)
    fitting = lengths[line[:-1] - _GAP_OPEN - _GAP_EXTEND * lengths == line[-1]]
    return int(fitting[0]) if len(fitting) else 0
