"""Changing a segment's text or times, with its words kept in step."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import groupby, pairwise
from typing import NamedTuple

from rich.cells import cell_len

from whisper_spec.transcript.boundaries import ends_sentence, offsets, split_words
from whisper_spec.transcript.segments import Segment, Word

# Paces of speech, for each column of its text.
USUAL_COLUMN_SECONDS = 0.07
_QUICKEST_COLUMN_SECONDS = 0.03
_SLOWEST_COLUMN_SECONDS = 0.2
_TYPED_PROBABILITY = 1.0

Span = tuple[float, float]


class _Part(NamedTuple):
    """The model's words and those of `split_words` do not always coincide, so each is cut where the other ends."""

    word: Word
    origin: int | None = None  # which of the old words it is of
    is_added: bool = False  # it was inserted, or is one of several that replace fewer


def with_text(segment: Segment, text: str, room: Span | None = None) -> Segment:
    """The segment with other text. Words that stayed keep their times, and new ones take those of the words that
    they replace. `room` is how far the segment may grow, for words that are added.
    The space that parts it from the segment before is kept, and `tokens` stay the model's."""
    old_text = spelled(segment.words) or segment.text
    if text.strip() and old_text[:1].isspace():
        text = f" {text.lstrip()}"
    text = text.rstrip()
    if not spelled(segment.words).strip():
        return replace(segment, text=text, words=[])
    words, added = _rejoined(_matched(segment.words, split_words(text)))
    if not words:
        return replace(segment, text=text, words=[])
    for first, end in added:
        _give_time(words, first, end, room or (segment.start, segment.end))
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
            continue
        if change == "insert":
            start = stop = _place_for_insertion(old, first)
        else:
            start, stop = old[first][0].word.start, old[end - 1][-1].word.end
        for word in _spread(texts, start, stop):
            yield _Part(word, is_added=len(texts) > end - first)


def _respelled(parts: list[_Part], text: str, is_same_word: bool) -> list[_Part]:
    words = [part.word for part in parts]
    if spelled(words) == text:
        return parts
    probability = words[0].probability if is_same_word else _TYPED_PROBABILITY
    origin = parts[0].origin if len(parts) == 1 else None
    return [_Part(Word(text, words[0].start, words[-1].end, probability, words[0].speaker), origin)]


def _place_for_insertion(old: list[list[_Part]], index: int) -> float:
    """Before `old[index]`, beside the word whose sentence they are in."""
    if index == 0 or (index < len(old) and ends_sentence(old[index - 1][-1].word.word)):
        return old[index][0].word.start
    return old[index - 1][-1].word.end


def _rejoined(parts: Iterator[_Part]) -> tuple[list[Word], list[tuple[int, int]]]:
    """The words, and the range of each run of added ones."""
    words: list[Word] = []
    added = []
    for (origin, is_added), group in groupby(parts, key=lambda part: (part.origin, part.is_added)):
        pieces = [part.word for part in group]
        if origin is not None:
            pieces = [replace(pieces[0], word=spelled(pieces), end=pieces[-1].end)]
        if is_added:
            added.append((len(words), len(words) + len(pieces)))
        words += pieces
    return words, added


def _give_time(words: list[Word], first: int, end: int, room: Span) -> None:
    """`words[first:end]` get the pauses beside them. Where nobody could say them in that time, the words around
    them share theirs."""
    start, stop = words[first].start, words[end - 1].end
    while True:
        n_columns = cell_len(spelled(words[first:end]))
        usual_seconds = USUAL_COLUMN_SECONDS * n_columns
        earliest = words[first - 1].end if first else room[0]
        latest = words[end].start if end < len(words) else room[1]
        stop = max(stop, min(latest, round(start + usual_seconds, 3)))
        start = min(start, max(earliest, round(stop - usual_seconds, 3)))
        if stop - start >= _QUICKEST_COLUMN_SECONDS * n_columns or end - first == len(words):
            break
        first, end = max(first - 1, 0), min(end + 1, len(words))
        start, stop = min(start, words[first].start), max(stop, words[end - 1].end)
    spread = _spread([word.word for word in words[first:end]], start, stop)
    for index, timed in enumerate(spread, first):
        words[index] = replace(words[index], start=timed.start, end=timed.end)
