"""SubRip and WebVTT."""

import html
import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from whisper_spec.options import SubtitleOptions
from whisper_spec.transcript.cues import Cue, Shown, line_text, make_cues
from whisper_spec.transcript.segments import Writable

Escape = Callable[[str], str]
# Every one, since readers differ in what may follow: FFmpeg takes <3 y>, <>, < b>, {y:i} and \N for markup.
_OPENS_MARKUP = re.compile(r"[<{\\]|--(?=>)")


def _clock(milliseconds: int, decimal_mark: str) -> str:
    seconds, rest = divmod(milliseconds, 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{decimal_mark}{rest:03}"


def _escape_srt(text: str) -> str:
    """SubRip has no escapes. An invisible word joiner keeps players from seeing markup or a time line."""
    return _OPENS_MARKUP.sub("\\g<0>\u2060", text)


def _line(words: list[Shown], escape: Escape, underlined: Shown | None) -> str:
    place = next((i for i, word in enumerate(words) if word is underlined), None)
    if place is None:
        return escape(line_text(words))
    before, word = "".join(w.text for w in words[:place]), words[place].text
    after, space = "".join(w.text for w in words[place + 1 :]), " " * word.startswith(" ")
    return f"{escape(before)}{space}<u>{escape(word.strip())}</u>{escape(after)}".strip()


def _showings(cue: Cue, highlight: bool) -> Iterator[tuple[int, int, Shown | None]]:
    """With `highlight`, a cue is shown once for each word, and plain in the gaps between them."""
    words = [word for line in cue.lines for word in line] if highlight else []
    marks = {min(max(time, cue.start_ms), cue.end_ms) for word in words for time in (word.start_ms, word.end_ms)}
    for start, end in pairwise(sorted(marks | {cue.start_ms, cue.end_ms})):
        yield start, end, next((word for word in words if word.start_ms <= start < word.end_ms), None)


def _blocks(transcript: Writable, options: SubtitleOptions, decimal_mark: str, escape: Escape) -> Iterator[str]:
    for cue in make_cues(transcript.segments, options):
        for start, end, underlined in _showings(cue, options.highlight_words):
            text = "\n".join(_line(line, escape, underlined) for line in cue.lines)
            yield f"{_clock(start, decimal_mark)} --> {_clock(end, decimal_mark)}\n{text}\n\n"


def srt(transcript: Writable, options: SubtitleOptions) -> str:
    return "".join(
        f"{number}\n{block}" for number, block in enumerate(_blocks(transcript, options, ",", _escape_srt), 1)
    )


def vtt(transcript: Writable, options: SubtitleOptions) -> str:
    return "WEBVTT\n\n" + "".join(_blocks(transcript, options, ".", lambda text: html.escape(text, quote=False)))
