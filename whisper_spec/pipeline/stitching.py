"""Joining the text of two windows that heard some of the same audio."""

import math
from difflib import Match, SequenceMatcher

from whisper_spec.transcript.decoded import DecodedSegment, DecodedWord

_MAX_WORDS_A_SECOND = 7


def _words(segments: list[DecodedSegment]) -> list[DecodedWord]:
    return [word for segment in segments for word in segment.words]


def _keep(segments: list[DecodedSegment], start: int, end: int) -> list[DecodedSegment]:
    """Leaves only words `start` to `end`, counted across the segments."""
    offset = 0
    for segment in segments:
        count = len(segment.words)
        segment.words = segment.words[max(start - offset, 0) : max(end - offset, 0)]
        offset += count
    return [segment for segment in segments if segment.words]


def _count_unmatched(blocks: list[Match], n_left: int, n_matched: int) -> int:
    """How many words a cut would drop that the other side lacks. A chance "in the" far from the seam drops many."""
    first, last = blocks[0], blocks[-1]
    left_span = n_left - first.a
    right_span = last.b + last.size - first.b
    return max(left_span, right_span) - n_matched + first.b


def _find_cut(left: list[str], right: list[str], n_expected: float) -> tuple[int, int] | None:
    """Where to leave `left` and take up `right`: in the middle of the words that both have, away from
    the edges, where a word was cut. Where a phrase repeats, the overlap nearest to `n_expected` words wins."""
    best_score = -math.inf
    best_cut = None
    for overlap in range(1, max(len(left), len(right)) + 1):
        n_skipped = max(len(left) - overlap, 0)
        matcher = SequenceMatcher(None, left[n_skipped:], right[:overlap], autojunk=False)
        blocks = matcher.get_matching_blocks()[:-1]  # the last is a sentinel
        if not blocks:
            continue
        longest = max(blocks, key=lambda block: block.size)
        n_matched = sum(block.size for block in blocks)
        n_unmatched = _count_unmatched(blocks, len(left) - n_skipped, n_matched)
        max_unmatched = n_matched + 1 if longest.size > 1 else 1
        if n_unmatched > max_unmatched:
            continue

        length_error = abs(n_matched + n_unmatched - n_expected)
        score = min(n_matched, n_expected + 1) - 0.5 * n_unmatched - 0.25 * length_error
        if score > best_score:
            middle = (longest.size + 1) // 2
            best_score = score
            best_cut = (n_skipped + longest.a + middle, longest.b + middle)
    return best_cut


def _drop_repeated_words(
    before: list[DecodedSegment], after: list[DecodedSegment], shared_seconds: float
) -> tuple[list[DecodedSegment], list[DecodedSegment]]:
    left = _words(before)
    right = _words(after)
    max_shared = round(shared_seconds * _MAX_WORDS_A_SECOND) + 2
    tail = [word.spelling for word in left[-max_shared:]]
    head = [word.spelling for word in right[:max_shared]]

    spoken_seconds = sum(segment.end - segment.start for segment in before)
    words_a_second = len(left) / max(spoken_seconds, 1.0)
    cut = _find_cut(tail, head, words_a_second * shared_seconds)
    if cut is None:
        return before, after
    tail_end, right_start = cut
    left_end = len(left) - len(tail) + tail_end
    return _keep(before, 0, left_end), _keep(after, right_start, len(right))


def _meet_halfway(last: DecodedSegment, after: list[DecodedSegment]) -> None:
    """Moves the times of segments that overlap, so that those `after` start where `last` ends."""
    middle = (after[0].start + last.end) / 2
    meeting = max(min(middle, after[0].end), last.start)
    last.end = meeting
    for segment in after:
        segment.start = max(segment.start, meeting)
        segment.end = max(segment.end, meeting)


def stitch(
    before: list[DecodedSegment], after: list[DecodedSegment], shared_start: float, shared_end: float
) -> list[DecodedSegment]:
    """Both lists as one, with what both have of the shared stretch kept once."""
    if before and after and shared_end > shared_start:
        before, after = _drop_repeated_words(before, after, shared_end - shared_start)
    if before and after and after[0].start < before[-1].end:
        _meet_halfway(before[-1], after)
    return before + after
