"""The demo's HTML. Everything that comes from a user or a model is escaped here."""

import re
from collections.abc import Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

from whisper_spec.options import SubtitleOptions
from whisper_spec.times import player_clock
from whisper_spec.transcript.editor import editor_page
from whisper_spec.transcript.formats import ALL_FORMATS
from whisper_spec.transcript.segments import Segment
from whisper_spec.web.run import Run, State
from whisper_spec.web.visit import SetAside, Source, Tab

_CLAUSE_BREAK = re.compile(r"(?<=[.;]) ")
_FLAG = re.compile(r"(?:^| )--[a-z]")
_STALE = "The script has changed since this run. Press Align to time it."


def _address(path: Path) -> str:
    return f"gradio_api/file={quote(str(path))}"


def for_visitor(message: str, path: Path | None) -> str:
    """A visitor knows an upload by its name, and not by where the server keeps it, and can give no flag."""
    first, *others = _CLAUSE_BREAK.split(message.replace(str(path), path.name) if path else message)
    kept = " ".join([first, *(clause for clause in others if not _FLAG.search(clause))])
    return f"{kept[:-1]}." if kept.endswith(";") else kept


def player(source: Source) -> str:
    """The page's script asks for a copy if the original has no address, cannot be played, or has another length."""
    attributes = f' data-original="{source.id}"'
    if source.playable_copy:
        attributes = f' src="{_address(source.playable_copy)}"'
    elif not source.plays_otherwise:
        attributes += f' src="{_address(source.path)}"'
    return f'<audio id="ws-player" controls preload="metadata"{attributes}></audio>'


def for_scripts(marks: dict[str, float | bool | None]) -> str:
    """What the page's scripts need to know of the visit."""
    return "".join(f'<span hidden data-{name}="{value}"></span>' for name, value in marks.items() if value)


def set_aside(works: dict[int, SetAside], can_bring_back: bool) -> str:
    rows = []
    for number, work in reversed(works.items()):
        texts = [
            f"{run.download_stem}, “{run.segments[0].text.strip()[:40]}”" for run in work.runs.values() if run.segments
        ]
        named = f", with any corrections: {'; '.join(texts)}" if texts else "."
        button = f'<button data-aside="{number}"{"" if can_bring_back else " disabled"}>Bring it back</button>'
        rows.append(f'<p class="ws-aside">{number}. {_kind_of(work)} was set aside{escape(named)} {button}</p>')
    return "".join(rows)


def _kind_of(work: SetAside) -> str:
    if Tab.LIVE in work.runs:
        return "Your dictation"
    return "Your recording" if work.source and work.source.is_take else "Your text"


def status(state: State, message: str, warnings: Sequence[str] = ()) -> str:
    notes = "".join(f'<p class="ws-warning">{escape(warning)}</p>' for warning in warnings)
    return f'<div class="ws-status" role="status" data-state="{state}"><p>{escape(message)}</p>{notes}</div>'


def run_status(run: Run, state: State, place: int, more_warnings: Sequence[str] = ()) -> str:
    """`state` is the run's, read once: the worker may move it on meanwhile."""
    if state is State.WAITING:
        return status(state, f"Waiting: number {place} in the queue.", more_warnings)
    warnings = [for_visitor(warning, run.path) for warning in (*run.warnings, *more_warnings)]
    shown = status(state, for_visitor(run.message, run.path), warnings)
    if state is State.RUNNING and run.path:
        share_done = run.share_done
        amount = "" if share_done is None else f' value="{share_done:.3f}"'
        shown += f'<progress class="ws-progress"{amount}></progress>'
    return shown


def lines_so_far(run: Run) -> str:
    rows = [
        f'<div class="ws-line"><button data-start="{segment.start}"{"" if run.path else " disabled"}>'
        f'{player_clock(segment.start)}</button><span dir="auto">{escape(segment.text.strip())}</span></div>'
        for segment in run.segments
    ]
    if run.partial_text and run.is_busy:
        rows.append(f'<p class="ws-partial" dir="auto">{escape(run.partial_text)}</p>')
    return f'<div class="ws-lines" data-run="{id(run)}">{"".join(rows)}</div>' if rows else ""


def editor(run: Run, visit_key: str) -> str:
    """The page that `-f html` writes, in a frame, and the buttons that download its text."""
    transcript = run.result()
    notes = [(gap.start, f"Not in the script: {gap.quoted}") for gap in run.gaps]
    attributes = {
        "data-scope": visit_key,
        "data-player": "ws-player" if run.path else "",
        "data-name": run.download_stem,
        "data-audio-name": transcript.audio_name,
        "srcdoc": editor_page(transcript, SubtitleOptions(), notes),
    }
    frame = " ".join(f'{name}="{escape(value)}"' for name, value in attributes.items())
    buttons = "".join(f'<button data-format="{name}">{name}</button>' for name in (*ALL_FORMATS, "html"))
    stale = (
        "" if run.script is None else f'<p hidden class="ws-warning" data-script="{escape(run.script)}">{_STALE}</p>'
    )
    return f'{stale}<iframe title="The text" {frame}></iframe><p class="ws-downloads">Download {buttons}</p>'


def segment_list(segments: Sequence[Segment]) -> str:
    """For API clients."""
    rows = (
        f'<button data-start="{segment.start}"><time>{player_clock(segment.start)}</time>'
        f'<span dir="auto">{escape(segment.text)}</span></button>'
        for segment in segments
    )
    return f'<div class="ws-segments">{"".join(rows)}</div>'
