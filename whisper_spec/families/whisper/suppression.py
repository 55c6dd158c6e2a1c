"""Whisper's standard suppression lists, for a checkpoint that gives none."""

from collections.abc import Callable

_SYMBOLS = '"#()*+/:;<=>@[\\]^_`{|}~「」『』'
_BRACKET_RUNS = ("<<", ">>", "<<<", ">>>", "((", "))", "(((", ")))", "[[", "]]", "{{", "}}")
_OTHER_RUNS = ("--", "---", "-(", "-[", "('", '("', "♪♪", "♪♪♪")
_MUSIC_SIGNS = "♩♪♫♬♭♮♯"
_WORD_OPENERS = (" -", " '")  # inside a word, both are ordinary spelling


def non_speech_tokens(encode: Callable[[str], list[int]]) -> set[int]:
    """The tokens that begin speaker labels and notes such as [MUSIC] or ♪♪."""
    tokens = {encode(opener)[0] for opener in _WORD_OPENERS}
    for space in ("", " "):
        # These share their first bytes only with other pictographs, so the first token can go.
        tokens.update(encode(space + sign)[0] for sign in _MUSIC_SIGNS)
        for symbol in (*_SYMBOLS, *_BRACKET_RUNS, *_OTHER_RUNS):
            spelling = encode(space + symbol)
            if len(spelling) == 1:
                tokens.add(spelling[0])
    return tokens
