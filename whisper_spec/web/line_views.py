"""A run's text as HTML: lines that play and can be corrected."""

from html import escape

from whisper_spec.alignment.aligner import Gap
from whisper_spec.times import player_clock
from whisper_spec.transcript.corrections import words_spell_text
from whisper_spec.transcript.segments import Segment, Word
from whisper_spec.web.run import Run

_NAME_EDITING = ' contenteditable="plaintext-only" role="textbox" title="Type a name over it"'
_EDIT_BUTTON = '<button class="ws-edit" title="Correct this line" aria-label="Correct this line">✎</button>'


def lines(run: Run, is_finished: bool) -> str:
    """While the run lasts, all of this is sent at every change, so the words get their times only at its end."""
    segments = run.corrected().segments if is_finished and run.segments else run.segments
    numbers: dict[str | None, int] = {speaker: number for number, speaker in enumerate(run.speakers)}
    gaps = list(run.gaps)
    rows = []
    for index, segment in enumerate(segments):
        number = numbers.get(run.segments[index].speaker)
        while gaps and gaps[0].start < segment.start:
            rows.append(_gap(gaps.pop(0)))
        text = _words(segment) if is_finished and run.path else escape(segment.text.strip())
        parts = [
            _time(segment.start, can_play=run.path is not None),
            "" if number is None else _speaker(str(segment.speaker), number, is_finished),
            f'<span class="ws-text" dir="auto" data-index="{index}">{text}</span>',
            _EDIT_BUTTON if is_finished else "",
        ]
        rows.append(f'<div class="ws-line">{"".join(parts)}</div>')
    rows += map(_gap, gaps)
    if run.partial_text and not is_finished:
        rows.append(f'<p class="ws-partial" dir="auto">{escape(run.partial_text)}</p>')
    return f'<div class="ws-lines" data-run="{run.id}">{"".join(rows)}</div>' if rows else ""


def timed_corrections(run: Run) -> str:
    """For the page's script, which puts each in its line."""
    segments = run.corrected().segments if run.corrections and run.path else []
    corrected = ((index, segment) for index, segment in enumerate(segments) if index in run.corrections)
    return "".join(f'<span hidden data-timed-line="{index}">{_words(segment)}</span>' for index, segment in corrected)


def _time(seconds: float, can_play: bool) -> str:
    time = f"<time>{player_clock(seconds)}</time>"
    return f'<button data-start="{seconds}" title="Play from here">{time}</button>' if can_play else time


def _speaker(name: str, number: int, can_edit: bool) -> str:
    return f'<b class="ws-speaker" data-speaker="{number}"{_NAME_EDITING if can_edit else ""}>{escape(name)}</b>'


def _words(segment: Segment) -> str:
    if not segment.words or not words_spell_text(segment):
        return escape(segment.text.strip())
    return "".join(map(_word, segment.words)).lstrip()


def _word(word: Word) -> str:
    space = " " if word.word[:1].isspace() else ""
    mark = ' class="ws-unheard" title="Not heard"' if word.is_unspoken else ""
    return f'{space}<span data-start="{word.start}"{mark}>{escape(word.word.strip())}</span>'


def _gap(gap: Gap) -> str:
    time = _time(gap.start, can_play=True)
    return f'<div class="ws-gap">{time}<span dir="auto">Not in the script: {escape(gap.quoted)}</span></div>'
