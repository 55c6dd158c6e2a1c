"""The entries of a list that a person typed, or pasted from a document."""

import re

# Pasting and joining files leave soft hyphens, zero-width spaces, direction marks and byte-order marks.
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))
_QUOTED_OR_COMMENT = re.compile(r'(["“„][^"“”]*["“”])|(?:^|\s)#+\s+\S.*')
_RULE = re.compile(r"[-=|:#\s]*")  # under a title or a table's header
_BULLET = re.compile(r"^\s*[-*•]\s+")
_NUMBER = re.compile(r"^\s*\d+[.)]\s+")


def list_entries(text: str) -> dict[int, str]:
    """By line number, without comments, bullets and numbering."""
    entries = {}
    for number, line in enumerate(text.translate(_INVISIBLE).splitlines(), 1):
        entry = _QUOTED_OR_COMMENT.sub(r"\1", line)
        if not _RULE.fullmatch(entry):
            entries[number] = _BULLET.sub("", entry)

    n_numbered = sum(bool(_NUMBER.match(entry)) for entry in entries.values())
    if 2 * n_numbered > len(entries):  # among other entries, "1. FC Köln" is a name
        return {number: _NUMBER.sub("", entry) for number, entry in entries.items()}
    return entries
