"""The text of SubRip and WebVTT cues.

pysubs2 and webvtt-py take the `<y and y>` of "if x<y and y>z" for a tag, so only the tags that exist are removed here.
"""

import html
import re
from html.entities import html5
from itertools import groupby
from typing import NamedTuple

# A cue's times open their line, so that an arrow in the text is not taken for them.
CUE_TIMES = re.compile(r"^[ \t]*(\d+:[\d:.,]+)[ \t]*-->[ \t]*(\d[\d:.,]*).*", re.MULTILINE)
_CUE_HEAD = re.compile(rf"(?:\A.*\n|^ *\d+ *\n)?{CUE_TIMES.pattern}", re.MULTILINE)  # with its name or number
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


class CueText(NamedTuple):
    text: str
    speaker: str | None = None


class _Cue(NamedTuple):
    start: str
    end: str
    marked_up: str


def read_cues(subtitles: str) -> list[CueText]:
    is_vtt = subtitles.startswith("WEBVTT")
    cues = _split(subtitles if is_vtt else _SRT_OVERRIDE.sub("", subtitles))
    texts = [_cue_text(cue.marked_up, is_vtt) for cue in _without_highlighting(cues)]
    if "><c>" in subtitles:  # YouTube's automatic captions roll, so each line is in three cues
        lines = [CueText(line.strip(), speaker) for text, speaker in texts for line in text.splitlines()]
        texts = [line for line, _ in groupby(line for line in lines if line.text)]
    return [cue for cue in texts if cue.text]


def _split(subtitles: str) -> list[_Cue]:
    """Hand-made files lack an empty line between some cues, and have one inside others."""
    cues = []
    for block in _EMPTY_LINE.split(subtitles):
        before, *heads_and_texts = _CUE_HEAD.split(block.strip())
        if not _VTT_METADATA.match(before):
            cues.append(_Cue("", "", before))
        for index in range(0, len(heads_and_texts), 3):
            cues.append(_Cue(*heads_and_texts[index : index + 3]))
    return [cue for cue in cues if cue.marked_up.strip()]


def _without_highlighting(cues: list[_Cue]) -> list[_Cue]:
    """Highlighting shows a cue again and again with no gap, its underline moving on, and plain between two words."""
    kept: list[_Cue] = []
    last_place = -1  # of the underline in the cue that is being repeated
    for before, cue in zip([None, *cues], cues, strict=False):
        place = cue.marked_up.find("<u>")
        is_repeat = before and before.end == cue.start and _plain(before.marked_up) == _plain(cue.marked_up)
        if before and is_repeat and (place > last_place or (place < 0 and "<u>" in before.marked_up)):
            last_place = max(place, last_place)
        else:
            kept.append(cue)
            last_place = place
    return kept


def _plain(marked_up: str) -> str:
    return _TAG.sub("", marked_up).translate(_INVISIBLE).strip()


def _cue_text(marked_up: str, is_vtt: bool) -> CueText:
    text = _plain(_LINE_BREAK.sub("\n", marked_up))
    # In SubRip, only a voice tag that opens a cue is one. "u<v or w>x" is text.
    names = _VOICE.findall(text) if is_vtt or _VOICE.match(text) else []
    if names:
        text = _VOICE.sub("", text).strip()
    speaker = _unescaped(names[0]).strip() if len(set(names)) == 1 else None
    return CueText(_unescaped(text), speaker or None)


def _unescaped(text: str) -> str:
    def character(entity: re.Match[str]) -> str:
        return html.unescape(entity[0]) if entity[1].startswith("#") else html5.get(entity[1], entity[0])

    return _ENTITY.sub(character, text)
