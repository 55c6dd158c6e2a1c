"""Where words, lines, clauses and sentences end, and which way they run."""

import re
from collections.abc import Iterable
from itertools import accumulate
from unicodedata import bidirectional

from whisper_spec.languages import WRITTEN_RIGHT_TO_LEFT

_SENTENCE_END = re.compile(r"[.!?…。！？।؟]\W*$")
_CLAUSE_END = re.compile(r"[,;:—–、，；：﹐،]\W*$")
_ABBREVIATION = re.compile(
    r"""(?:^|\s)\W*
    (?: Mr|Mrs|Ms|Messrs|Dr|St|Prof|Rev|Hon|Gen|Col|Capt|Lt|Sgt|Sen|Gov|Mt|Mme|Mlle|Sra?|Srta|Hr|Fr|Nr|vs|cf|bzw|ca
      | (?:[^\W\d]{1,2}\.)+-?[^\W\d]  # J.B., e.g., Ph.D.
      | (?!I)(?P<initial>[^\W\d])
    )\.$""",
    re.VERBOSE,
)
# Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uff66-\uff9f\U00020000-\U0003ffff"
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_WORD = re.compile(rf"\s*(?:[{_UNSPACED}][^\w\s]*|[^\s{_UNSPACED}]+)")


def is_abbreviation(word: str) -> bool:
    match = _ABBREVIATION.search(word)
    if match and match["initial"]:
        return match["initial"].isupper()
    return bool(match)


def ends_sentence(word: str) -> bool:
    return bool(_SENTENCE_END.search(word)) and not is_abbreviation(word)


def ends_clause(word: str) -> bool:
    return bool(_CLAUSE_END.search(word))


def has_unspaced_script(text: str) -> bool:
    return bool(_UNSPACED_CHARACTER.search(text))


def is_right_to_left(words: list[str], language: str | None) -> bool:
    """By most of the words. In a language that is written so, a quarter is enough: the rest may be a name."""
    directions = [set(map(bidirectional, word)) for word in words]
    n_right_to_left = sum(bool(own & {"R", "AL"}) for own in directions)
    n_left_to_right = sum("L" in own for own in directions)
    weight = 3 if language in WRITTEN_RIGHT_TO_LEFT else 1
    return n_right_to_left > 0 and weight * n_right_to_left >= n_left_to_right


def split_words(text: str) -> list[str]:
    """Each with its leading space and its punctuation. Where a script has no spaces, a word is a character."""
    return _WORD.findall(text)


def one_line(text: str) -> str:
    """With single spaces between its words. A NUL counts as a space, since a reader in C would stop there."""
    return " ".join(text.replace("\0", " ").split())


def offsets(parts: Iterable[str]) -> list[int]:
    """Where each part starts in their joined text, and where the last one ends."""
    return [0, *accumulate(map(len, parts))]


def word_boundaries(text: str) -> set[int]:
    """By Unicode's rules, and by ICU's dictionaries where a script has no spaces."""
    from icu4py.breakers import WordBreaker  # a plain transcript does without it

    return set(offsets(WordBreaker(_encodable(text), "en")))


def line_boundaries(text: str) -> set[int]:
    """Where Unicode lets a line start. Its strict rules keep small kana and the long-vowel mark from starting one."""
    from icu4py.breakers import LineBreaker

    return set(offsets(LineBreaker(_encodable(text), "en@lb=strict")))


def _encodable(text: str) -> str:
    """JSON can hold half a surrogate pair, and a NUL, which ICU is not to see. The length stays the same."""
    return text.encode(errors="replace").decode().replace("\0", " ")
