"""Text as it is compared: bare letters, so that case, punctuation, accents and spaces make no difference."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

from whisper_spec.languages import is_spoken
from whisper_spec.transcript.boundaries import offsets

_HIRAGANA_OF_KATAKANA = {code: code - 0x60 for code in range(0x30A1, 0x30F7)}
_FIRST_SYLLABLE = "\u2e80"  # from here on a character is a syllable or more: kana, Han, Hangul
_DIGIT_OR_SYMBOL = re.compile(r"[\d\W]")
_WRITTEN_OUT_LETTERS = 5  # "1845" is "eighteen forty-five", and "%" is "percent"
_RULE = re.compile(r"(\W)\1{2,}")  # such as ===== under a heading


@lru_cache(maxsize=2**14)  # each word is spelled at several steps, and most words recur
def spelling(word: str) -> str:
    """A digit or a spoken symbol is repeated, to take the room that it does when it is written out."""
    decomposed = unicodedata.normalize("NFKD", _RULE.sub("", word)).casefold()
    letters = "".join(filter(is_spoken, decomposed)).translate(_HIRAGANA_OF_KATAKANA)
    return _DIGIT_OR_SYMBOL.sub(lambda sign: sign[0] * _WRITTEN_OUT_LETTERS, letters)


def letter_weight(letter: str) -> int:
    """How many letters of an alphabet it is worth. Hangul is decomposed, so it counts as one."""
    return 2 if letter >= _FIRST_SYLLABLE else 1


def _spoken_size(letters: str) -> int:
    return sum(map(letter_weight, letters))


@dataclass(frozen=True)
class Spelled:
    """Words that each have a letter. The lists have an item for each place before, between and after them."""

    letters: str
    offsets: list[int]  # into `letters`
    sizes_before: list[int]  # how long the words so far take to say, in letters of an alphabet
    is_break: list[bool]  # a sentence ends there, or there is a pause

    @classmethod
    def of(cls, words: Sequence[str], is_break_between: Sequence[bool]) -> "Spelled":
        spellings = [spelling(word) for word in words]
        return cls(
            letters="".join(spellings),
            offsets=offsets(spellings),
            sizes_before=[0, *accumulate(map(_spoken_size, spellings))],
            is_break=[True, *is_break_between, True] if words else [True],
        )

    @property
    def n_words(self) -> int:
        return len(self.offsets) - 1

    def n_letters(self, words: range) -> int:
        return self.offsets[words.stop] - self.offsets[words.start]

    def size(self, words: range) -> int:
        return self.sizes_before[words.stop] - self.sizes_before[words.start]

    def sizes(self, words: range) -> list[int]:
        return [self.sizes_before[word + 1] - self.sizes_before[word] for word in words]

    def size_of_letters(self, words: range) -> int:
        letters = self.letters[self.offsets[words.start] : self.offsets[words.stop]]
        return _spoken_size(_DIGIT_OR_SYMBOL.sub("", letters))
