"""The format `html`: one page in which a transcript is checked against its sound, and corrected.

`page.html` holds the lines as plain text, and the transcript's JSON. Its scripts share one scope: `edits.js` keeps what
was changed, `lines.js` shows it, `sound.js` plays, and `typing.js` takes the keys and clicks. Jinja includes them
and the style sheet as templates, so none may hold a brace that is followed by another, a `%` or a `#`.
"""

import hashlib
from collections.abc import Sequence
from itertools import pairwise

from whisper_spec.options import SubtitleOptions
from whisper_spec.times import player_clock
from whisper_spec.transcript.boundaries import is_right_to_left
from whisper_spec.transcript.paragraphs import ends_paragraph
from whisper_spec.transcript.segments import Writable
from whisper_spec.transcript.speakers import who

_DOUBTFUL_PROBABILITY = 0.7  # see docs/performance.md


def editor_page(transcript: Writable, layout: SubtitleOptions, notes: Sequence[tuple[float, str]] = ()) -> str:
    """`notes` are shown among the lines, each at its time, and are no part of the text."""
    import jinja2  # every command imports the formats, and few need this

    segments = transcript.segments
    lines = [(index, segment) for index, segment in enumerate(segments) if segment.text.strip()]
    paragraph_starts = {
        index
        for (_, before), (index, segment) in pairwise(lines)
        if who(before) != who(segment)
        or ends_paragraph(before.text, segment.start - before.end, layout.paragraph_pause)
    }
    # The browser keeps edits under this, so they are found again after the page is moved or written once more.
    content = repr([(segment.start, segment.text, who(segment)) for segment in segments])
    settings = {
        "digest": hashlib.sha256(content.encode()).hexdigest()[:24],
        "audioName": transcript.audio_name,
        "offsetSeconds": layout.offset_seconds,
        "doubtfulProbability": _DOUBTFUL_PROBABILITY,
        "speakers": [who(segment) for segment in segments],
    }
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    page = environment.get_template("page.html").render(
        transcript=transcript,
        settings=settings,
        lines=lines,
        paragraph_starts=paragraph_starts,
        notes=list(notes),
        clock=player_clock,
        who=who,
        is_right_to_left=is_right_to_left,
    )
    return page.replace("\0", " ") + "\n"
