"""The demo's HTML. Everything that comes from a user or a model is escaped here."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

from whisper_spec.transcript.segments import Segment
from whisper_spec.web.jobs import minutes
from whisper_spec.web.run import Run, State


def _address(path: Path) -> str:
    return f"gradio_api/file={quote(str(path))}"


def without_folder(message: str, path: Path | None) -> str:
    """A visitor knows an upload by its name, and not by where the server keeps it."""
    return message.replace(str(path), path.name) if path else message


def player(path: Path) -> str:
    return f'<audio id="ws-player" controls preload="metadata" src="{_address(path)}"></audio>'


def status(state: State, message: str, warnings: Sequence[str] = ()) -> str:
    notes = "".join(f'<p class="ws-warning">{escape(warning)}</p>' for warning in warnings)
    return f'<div class="ws-status" role="status" data-state="{state}"><p>{escape(message)}</p>{notes}</div>'


def run_status(run: Run, state: State, place: int, more_warnings: Sequence[str] = ()) -> str:
    """`state` is the run's, read once: the worker may move it on meanwhile."""
    if state is State.WAITING:
        return status(state, f"Waiting: number {place} in the queue.", more_warnings)
    warnings = [without_folder(warning, run.path) for warning in (*run.warnings, *more_warnings)]
    shown = status(state, without_folder(run.message, run.path), warnings)
    if state is State.RUNNING and run.path:
        share_done = run.share_done
        amount = "" if share_done is None else f' value="{share_done:.3f}"'
        shown += f'<progress class="ws-progress"{amount}></progress>'
    return shown


def microphone_request(token: str) -> str:
    """While this is in the page, its script sends the microphone's sound to the feed of that token."""
    return f'<span hidden data-feed="{token}"></span>'


def segment_list(segments: Sequence[Segment]) -> str:
    """For API clients."""
    rows = (
        f'<button data-start="{segment.start}"><time>{minutes(segment.start)}</time>'
        f'<span dir="auto">{escape(segment.text)}</span></button>'
        for segment in segments
    )
    return f'<div class="ws-segments">{"".join(rows)}</div>'


def lines(segments: Sequence[Segment], *, can_play: bool, can_edit: bool, partial_text: str = "") -> str:
    rows = [_line(index, segment, can_play, can_edit) for index, segment in enumerate(segments)]
    if partial_text:
        rows.append(f'<p class="ws-partial" dir="auto">{escape(partial_text)}</p>')
    return f'<div class="ws-lines">{"".join(rows)}</div>' if rows else ""


def _line(index: int, segment: Segment, can_play: bool, can_edit: bool) -> str:
    time = f"<time>{minutes(segment.start)}</time>"
    if can_play:
        time = f'<button data-start="{segment.start}" title="Play from here">{time}</button>'
    editing = ' contenteditable="plaintext-only" role="textbox" aria-label="Correct this line"' if can_edit else ""
    text = f'<span dir="auto" data-index="{index}"{editing}>{escape(segment.text.strip())}</span>'
    return f'<div class="ws-line">{time}{text}</div>'


def download_links(paths: Sequence[Path]) -> str:
    links = "".join(
        f'<a href="{_address(path)}" download="{escape(path.name)}">{path.suffix.removeprefix(".")}</a>'
        for path in paths
    )
    hint = "Type in a line to correct it. The downloads follow."
    return f'<p class="ws-downloads">Download {links}</p><p class="ws-hint">{hint}</p>'
