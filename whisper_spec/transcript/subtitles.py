"""Writing and reading SubRip and WebVTT."""

import html
import re
from collections.abc import Callable, Iterator
from html.entities import html5
from itertools import groupby, pairwise
from typing import NamedTuple

from whisper_spec.options import SubtitleOptions
from whisper_spec.times import clock, parse_seconds
from whisper_spec.transcript.cue_words import CueWord, line_text
from whisper_spec.transcript.cues import Cue, make_cues
from whisper_spec.transcript.segments import Segment, Writable

Escape = Callable[[str], str]
VTT_HEADER = "WEBVTT\n\n"
# All are escaped, as players differ: FFmpeg takes <3 y>, <>, < b>, {y:i} and \N for markup.
_OPENS_MARKUP = re.compile(r"[<{\\]|--(?=>)")
# libass lays every line out left to right. That misplaces a full stop, and swaps the words around a Latin one.
_RIGHT_TO_LEFT = "\u202b{}\u202c"

# A cue's times open their line, so that an arrow in the text is not taken for them.
CUE_TIMES = re.compile(r"^[ \t]*(\d+:[\d:.,]+)[ \t]*-->[ \t]*(\d[\d:.,]*).*", re.MULTILINE)
_CUE_HEAD = re.compile(rf"(\A.*\n|^ *\d+ *\n|){CUE_TIMES.pattern}", re.MULTILINE)  # with its name or number
# pysubs2 and webvtt-py take the `<y and y>` of "if x<y and y>z" for a tag, so only the tags that exist are removed.
_TAG = re.compile(
    r"""<rt>[^<>\n]*                                     # how the characters before it are read
    | </?(?:[bciusv]|lang|ruby|rt|font|span|em|strong)(?:\.[^<>\s]*)?\ ?>  # WebVTT's may have classes
    | <(?:font|span)\ [^<>\n=]*=[^<>\n]*>
    | <lang\ [\w-]+>
    | <\d+:[\d:.]+>                                      # when the next word is spoken""",
    re.IGNORECASE | re.VERBOSE,
)
_VOICE = re.compile(r"<v(?:\.[^<>\s]*)?[ \t]([^<>\n]*)>")
_LINE_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_INVISIBLE = dict.fromkeys(map(ord, "\u2060\u202a\u202b\u202c"))  # our escape in SubRip, and the direction marks
_ENTITY = re.compile(r"&(#\d{1,7};|#[xX][\da-fA-F]{1,6};|\w{1,32};)")  # without its semicolon, "&copy" is text
_EMPTY_LINE = re.compile(r"\n[ \t]*\n")
_SRT_OVERRIDE = re.compile(r"\{\\[^{}\n]*\}")  # such as {\an8}, which in WebVTT is text
_VTT_METADATA = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")


def _cue_time(milliseconds: int, decimal_mark: str) -> str:
    return clock(milliseconds / 1000, decimals=3, hour_digits=2).replace(".", decimal_mark)


def _escape_srt(text: str) -> str:
    """SubRip has no escapes. An invisible word joiner keeps players from seeing markup or a time line."""
    return _OPENS_MARKUP.sub("\\g<0>\u2060", text)


def _escape_vtt(text: str) -> str:
    return html.escape(text, quote=False)


def _line(words: list[CueWord], escape: Escape, underlined: CueWord | None) -> str:
    place = next((i for i, word in enumerate(words) if word is underlined), None)
    if place is None:
        return escape(line_text(words))
    before = "".join(word.text for word in words[:place])
    after = "".join(word.text for word in words[place + 1 :])
    text = words[place].text
    space = " " if text.startswith(" ") else ""
    return f"{escape(before)}{space}<u>{escape(text.strip())}</u>{escape(after)}".strip()


def _highlight_spans(cue: Cue, highlight: bool) -> Iterator[tuple[int, int, CueWord | None]]:
    """With `highlight`, a cue is shown once for each word, and plain in the gaps between them."""
    words = [word for line in cue.lines for word in line if word.end_ms > word.start_ms] if highlight else []
    times = {cue.start_ms, cue.end_ms}
    for word in words:
        for time in (word.start_ms, word.end_ms):
            times.add(min(max(time, cue.start_ms), cue.end_ms))
    for start, end in pairwise(sorted(times)):
        spoken = (word for word in words if word.start_ms <= start < word.end_ms)
        yield start, end, next(spoken, None)


def _blocks(cues: list[Cue], options: SubtitleOptions, decimal_mark: str, escape: Escape) -> Iterator[str]:
    for cue in cues:
        # Players take a line with --> for a cue's times. They trim the space from the name.
        voice = f"<v {escape(cue.voice)}>".replace("-->", "-- >") if cue.voice else ""
        for start, end, underlined in _highlight_spans(cue, options.highlight_words):
            lines = [_line(line, escape, underlined) for line in cue.lines]
            text = "\n".join(map(_RIGHT_TO_LEFT.format, lines) if cue.is_right_to_left else lines)
            yield f"{_cue_time(start, decimal_mark)} --> {_cue_time(end, decimal_mark)}\n{voice}{text}\n\n"


def srt_cues(segments: list[Segment], options: SubtitleOptions, first_number: int) -> str:
    blocks = _blocks(make_cues(segments, options), options, ",", _escape_srt)
    return "".join(f"{number}\n{block}" for number, block in enumerate(blocks, first_number))


def vtt_cues(segments: list[Segment], options: SubtitleOptions) -> str:
    cues = make_cues(segments, options, has_voices=True)
    return "".join(_blocks(cues, options, ".", _escape_vtt))


def srt(transcript: Writable, options: SubtitleOptions) -> str:
    return srt_cues(transcript.segments, options, 1)


def vtt(transcript: Writable, options: SubtitleOptions) -> str:
    return VTT_HEADER + vtt_cues(transcript.segments, options)


class CueText(NamedTuple):
    text: str
    speaker: str | None = None
    start: float = 0.0
    end: float = 0.0


class WrittenCue(NamedTuple):
    """A cue as it stands in a file. Stray text between cues is one with no name and no times."""

    name: str
    start: str
    end: str
    marked_up: str


def read_cues(subtitles: str) -> list[CueText]:
    is_vtt = subtitles.startswith("WEBVTT")
    written = parse_cues(subtitles if is_vtt else _SRT_OVERRIDE.sub("", subtitles))
    cues = _without_highlighting([cue for cue in written if cue.marked_up.strip()])
    texts = [_cue_text(cue, is_vtt) for cue in cues]
    if "><c>" in subtitles:  # YouTube's automatic captions roll, so each line is in three cues
        lines = [cue._replace(text=line.strip()) for cue in texts for line in cue.text.splitlines() if line.strip()]
        texts = [next(copies) for _, copies in groupby(lines, key=lambda line: (line.text, line.speaker))]
    return [cue for cue in texts if cue.text]


def parse_cues(subtitles: str) -> Iterator[WrittenCue]:
    """Hand-made files lack an empty line between some cues, and have one inside others."""
    for block in _EMPTY_LINE.split(subtitles):
        before, *heads_and_texts = _CUE_HEAD.split(block.strip())
        if before and not _VTT_METADATA.match(before):
            yield WrittenCue("", "", "", before)
        for index in range(0, len(heads_and_texts), 4):
            yield WrittenCue(*heads_and_texts[index : index + 4])


def _without_highlighting(cues: list[WrittenCue]) -> list[WrittenCue]:
    """Highlighting shows a cue again and again with no gap, its underline moving on, and plain between two words."""
    kept: list[WrittenCue] = []
    last_place = -1  # of the underline in the cue that is being repeated
    for before, cue in zip([None, *cues], cues, strict=False):
        place = cue.marked_up.find("<u>")
        is_repeat = before and before.end == cue.start and _plain(before.marked_up) == _plain(cue.marked_up)
        if before and is_repeat and (place > last_place or (place < 0 and "<u>" in before.marked_up)):
            kept[-1] = kept[-1]._replace(end=cue.end)
            last_place = max(place, last_place)
        else:
            kept.append(cue)
            last_place = place
    return kept


def _plain(marked_up: str) -> str:
    return _TAG.sub("", marked_up).translate(_INVISIBLE).strip()


def _cue_text(cue: WrittenCue, is_vtt: bool) -> CueText:
    text = _plain(_LINE_BREAK.sub("\n", cue.marked_up))
    # In SubRip, only a voice tag that opens a cue is one. "u<v or w>x" is text.
    names = _VOICE.findall(text) if is_vtt or _VOICE.match(text) else []
    if names:
        text = _VOICE.sub("", text).strip()
    speaker = _unescaped(names[0]).strip() if len(set(names)) == 1 else None
    try:
        start, end = (parse_seconds(time.replace(",", ".")) for time in (cue.start, cue.end))
    except ValueError:
        start = end = 0.0
    return CueText(_unescaped(text), speaker or None, start, max(start, end))


def _unescaped(text: str) -> str:
    def character(entity: re.Match[str]) -> str:
        return html.unescape(entity[0]) if entity[1].startswith("#") else html5.get(entity[1], entity[0])

    return _ENTITY.sub(character, text)
