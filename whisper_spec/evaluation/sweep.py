"""The draft lengths that an evaluation tries, as the command line gives them."""

import re
from collections.abc import Sequence

from whisper_spec.errors import OptionError

_MAX_LENGTHS = 64  # each is one more run of every file
_RANGE = re.compile(r"([0-9]{1,9})(?:\s*(?:-|\.\.)\s*([0-9]{1,9}))?")


def parse_draft_lengths(values: Sequence[str]) -> list[int | None]:
    """From values such as `4`, `2,4,8` and `1-6`. Rising, and then None for `auto`, the length that adapts."""
    fixed: set[int] = set()
    adapts = not values
    for value in values:
        for part in value.split(","):
            if part.strip().lower() in ("auto", "none"):
                adapts = True
            else:
                fixed.update(_parse_range(part)[: _MAX_LENGTHS + 1])
    if len(fixed) > _MAX_LENGTHS:
        raise OptionError(f"--draft-length gives more than {_MAX_LENGTHS} lengths. Choose some, as in 1,2,4,8,16.")
    lengths: list[int | None] = [*sorted(fixed)]
    if adapts:
        lengths.append(None)
    return lengths


def _parse_range(text: str) -> range:
    if found := _RANGE.fullmatch(text.strip()):
        first = int(found[1])
        last = int(found[2] or first)
        if 1 <= first <= last:
            return range(first, last + 1)
    raise OptionError(f"--draft-length takes numbers of 1 or more, rising ranges such as 2-6, or auto, not {text!r}.")
