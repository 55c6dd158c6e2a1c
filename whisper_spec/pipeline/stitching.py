"""Joining the text of two windows that heard some of the same audio."""

from difflib import SequenceMatcher

from whisper_spec.transcript.passages import Passage, Piece

_MAX_PIECES_A_SECOND = 7


def _keys(pieces: list[Piece]) -> list[str]:
    return [piece.spelling for piece in pieces]


def _pieces(passages: list[Passage]) -> list[Piece]:
    return [piece for passage in passages for piece in passage.pieces]


def _keep(passages: list[Passage], start: int, end: int) -> list[Passage]:
    """Leaves only pieces `start` to `end`, counted across the passages."""
    offset = 0
    for passage in passages:
        count = len(passage.pieces)
        passage.pieces = passage.pieces[max(start - offset, 0) : max(end - offset, 0)]
        offset += count
    return [passage for passage in passages if passage.pieces]


def _shared_run(left: list[str], right: list[str], expected: float) -> tuple[int, int] | None:
    """Where to leave `left` and take up `right`: in the middle of the words that both have, away from
    the edges, where a word was cut. Where a phrase repeats, the overlap nearest to `expected` words wins."""
    best: tuple[float, int, int] | None = None
    for overlap in range(1, max(len(left), len(right)) + 1):
        skipped = max(len(left) - overlap, 0)
        *blocks, _ = SequenceMatcher(None, left[skipped:], right[:overlap], autojunk=False).get_matching_blocks()
        if not blocks:
            continue
        matched, longest = sum(block.size for block in blocks), max(blocks, key=lambda block: block.size)
        # Either side's words that are given up with no twin. A chance "in the" far from the seam leaves many.
        unmatched = (
            max(len(left) - skipped - blocks[0].a, blocks[-1].b + blocks[-1].size - blocks[0].b) - matched + blocks[0].b
        )
        if unmatched <= (matched + 1 if longest.size > 1 else 1):
            score = min(matched, expected + 1) - 0.5 * unmatched - 0.25 * abs(matched + unmatched - expected)
            if best is None or score > best[0]:
                middle = (longest.size + 1) // 2
                best = (score, skipped + longest.a + middle, longest.b + middle)
    return best[1:] if best else None


def stitch(before: list[Passage], after: list[Passage], shared_start: float, shared_end: float) -> list[Passage]:
    """Both lists as one, with what both have of the shared stretch kept once."""
    if before and after and shared_end > shared_start:
        left, right = _pieces(before), _pieces(after)
        reach = round((shared_end - shared_start) * _MAX_PIECES_A_SECOND) + 2
        rate = len(left) / max(sum(passage.end - passage.start for passage in before), 1.0)
        tail = left[-reach:]
        if cut := _shared_run(_keys(tail), _keys(right[:reach]), rate * (shared_end - shared_start)):
            before, after = _keep(before, 0, len(left) - len(tail) + cut[0]), _keep(after, cut[1], len(right))
    if before and after and after[0].start < before[-1].end:
        middle = (after[0].start + before[-1].end) / 2
        meeting = min(max(middle, before[-1].start), max(after[0].end, before[-1].start))
        before[-1].end = meeting
        for passage in after:
            passage.start, passage.end = max(passage.start, meeting), max(passage.end, meeting)
    return before + after
