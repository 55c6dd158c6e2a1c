"""Changing a segment's text or times, with its words kept in step."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from rich.cells import cell_len

from whisper_spec.transcript.boundaries import ends_sentence, offsets, split_words
from whisper_spec.transcript.segments import Segment, Word

_INSERTED_WORD_SECONDS = 0.3
_SLOWEST_COLUMN_SECONDS = 0.2
_TYPED_PROBABILITY = 1.0


class _Part(NamedTuple):
    """The model's words and those of `split_words` do not always coincide, so each is cut where the other ends."""

    word: Word
    origin: int | None = None  # which of the old words it is of


def with_text(segment: Segment, text: str) -> Segment:
    """The segment with other text. Words that stayed keep their times, and new ones take those of the words that
    they replace. The space that parts it from the segment before is kept, and `tokens` stay the model's."""
    old_text = spelled(segment.words) or segment.text
    if text.strip() and old_text[:1].isspace():
        text = f" {text.lstrip()}"
    text = text.rstrip()
    if not spelled(segment.words).strip():
        return replace(segment, text=text, words=[])
    words = _rejoined(_matched(segment.words, split_words(text)))
    if not words:
        return replace(segment, text=text, words=[])
    if all(word.speaker for word in segment.words):
        words = _with_speakers(words, segment.words[0].speaker)
    return replace(segment, text=text, words=words, start=words[0].start, end=words[-1].end)


def _with_speakers(words: list[Word], speaker: str | None) -> list[Word]:
    """A new word is said by whoever said the word before."""
    labelled = []
    for word in words:
        speaker = word.speaker or speaker
        labelled.append(replace(word, speaker=speaker))
    return labelled


def with_words_fitted(segment: Segment) -> Segment:
    """Its words moved so that they run from its `start` to its `end`."""
    words = list(segment.words)
    first, last = words[0], words[-1]
    moves_one_end = segment.start == first.start or segment.end == last.end
    if moves_one_end and segment.start <= first.end and segment.end >= last.start:
        words[0] = replace(words[0], start=segment.start)
        words[-1] = replace(words[-1], end=segment.end)
        return replace(segment, words=words)
    if last.end <= first.start:
        spread = _spread([word.word for word in words], segment.start, segment.end)
        return replace(
            segment, words=[replace(new, speaker=old.speaker) for new, old in zip(spread, words, strict=True)]
        )

    scale = (segment.end - segment.start) / (last.end - first.start)

    def moved(seconds: float) -> float:
        scaled = round(segment.start + (seconds - first.start) * scale, 3)
        return min(max(scaled, segment.start), segment.end)

    return replace(segment, words=retimed(segment, moved).words)


def retimed(segment: Segment, moved: Callable[[float], float]) -> Segment:
    """With `moved` applied to its own times and its words'."""
    words = [replace(word, start=moved(word.start), end=moved(word.end)) for word in segment.words]
    return replace(segment, start=moved(segment.start), end=moved(segment.end), words=words)


def timed_words(segment: Segment) -> list[Word]:
    """Words that spell its text. If it has no word times, they are spread over it."""
    if not spelled(segment.words).strip():
        slowest_seconds = 1 + _SLOWEST_COLUMN_SECONDS * cell_len(segment.text)
        end = min(segment.end, segment.start + slowest_seconds)
        return _spread(split_words(segment.text), segment.start, end)
    if words_spell_text(segment):
        return segment.words
    return with_text(segment, segment.text).words


def spelled(words: list[Word]) -> str:
    return "".join(word.word for word in words)


def words_spell_text(segment: Segment) -> bool:
    return spelled(segment.words).strip() == segment.text.strip()


def cut_word(word: Word, texts: list[str]) -> list[Word]:
    """`texts` share its time."""
    if len(texts) == 1:
        return [replace(word, word=texts[0])]
    return [replace(part, speaker=word.speaker) for part in _spread(texts, word.start, word.end, word.probability)]


def _spread(texts: list[str], start: float, end: float, probability: float = _TYPED_PROBABILITY) -> list[Word]:
    """Times in proportion to length, where there are no better."""
    if not texts:
        return []
    _, *inner, n_characters = offsets(texts)
    end = max(end, start)
    times = [round(start + (end - start) * offset / max(n_characters, 1), 3) for offset in inner]
    times = [start, *(min(max(time, start), end) for time in times), end]
    return [Word(text, *span, probability) for text, span in zip(texts, pairwise(times), strict=True)]


def _spelling(text: str) -> str:
    """A word whose case or punctuation was corrected is still the same word."""
    return "".join(filter(str.isalnum, text.casefold())) or text.strip()


def _parts_by_word(words: list[Word], texts: list[str]) -> list[list[_Part]]:
    """For each of `texts`, which spell `words`, the parts of `words` that lie in it."""
    *starts, _ = offsets(texts)
    grouped: list[list[_Part]] = [[] for _ in texts]
    spans = pairwise(offsets(word.word for word in words))
    for origin, (word, (first, end)) in enumerate(zip(words, spans, strict=True)):
        cuts = [first, *(start for start in starts if first < start < end), end]
        pieces = [word.word[a - first : b - first] for a, b in pairwise(cuts)]
        for start, piece in zip(cuts, cut_word(word, pieces), strict=False):
            grouped[bisect_right(starts, start) - 1].append(_Part(piece, origin))
    return grouped


def _matched(words: list[Word], new_texts: list[str]) -> Iterator[_Part]:
    old_texts = split_words(spelled(words))
    old = _parts_by_word(words, old_texts)
    matcher = SequenceMatcher(None, [*map(_spelling, old_texts)], [*map(_spelling, new_texts)], autojunk=False)
    for change, first, end, new_first, new_end in matcher.get_opcodes():
        texts = new_texts[new_first:new_end]
        if end - first == len(texts):
            for parts, text in zip(old[first:end], texts, strict=True):
                yield from _respelled(parts, text, is_same_word=change == "equal")
        elif change == "insert":
            yield from map(_Part, _spread(texts, *_room_for(len(texts), old, first)))
        else:
            yield from map(_Part, _spread(texts, old[first][0].word.start, old[end - 1][-1].word.end))


def _respelled(parts: list[_Part], text: str, is_same_word: bool) -> list[_Part]:
    words = [part.word for part in parts]
    if spelled(words) == text:
        return parts
    probability = words[0].probability if is_same_word else _TYPED_PROBABILITY
    origin = parts[0].origin if len(parts) == 1 else None
    return [_Part(Word(text, words[0].start, words[-1].end, probability, words[0].speaker), origin)]


def _room_for(n_words: int, old: list[list[_Part]], index: int) -> tuple[float, float]:
    """In the gap before `old[index]`, beside the word whose sentence they are in. With no gap they have no length."""
    if index in (0, len(old)):
        edge = old[-1][-1].word.end if index else old[0][0].word.start
        return edge, edge
    before, after = old[index - 1][-1].word, old[index][0].word
    seconds = _INSERTED_WORD_SECONDS * n_words
    if ends_sentence(before.word):
        return max(before.end, round(after.start - seconds, 3)), after.start
    return before.end, min(after.start, round(before.end + seconds, 3))


def _rejoined(parts: Iterator[_Part]) -> list[Word]:
    words: list[Word] = []
    last_origin = None
    for word, origin in parts:
        if origin is not None and origin == last_origin:
            words[-1] = replace(words[-1], word=words[-1].word + word.word, end=word.end)
        else:
            words.append(word)
        last_origin = origin
    return words
