"""Live text on standard output: as lines, as JSON, or with a partial line that updates in place."""

import json
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.control import Control
from rich.segment import ControlType
from rich.text import Text

from whisper_spec.cli.output import write_output
from whisper_spec.transcript.live_update import LiveUpdate

Show = Callable[[LiveUpdate], None]

_WORD_FIELDS = ("word", "start", "end", "probability")
_CONTROL_CODES = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_ERASE_LINE = Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2))
_SPARE_COLUMNS = 3  # for the cursor and an echoed ^C; a line that wraps can no longer be erased


def is_terminal() -> bool:
    """Whether standard output is one that can redraw a line."""
    return sys.stdout.isatty() and not Console().is_dumb_terminal


@contextmanager
def live_output(output_format: str, partials: bool) -> Iterator[Show]:
    if output_format == "json":
        yield _write_json
    elif not partials:
        yield _write_final
    else:
        line = _PartialLine()
        with warnings.catch_warnings():
            warnings.showwarning = line.erased_for(warnings.showwarning)
            try:
                yield line.show
            finally:
                line.erase()


def partial_text(update: LiveUpdate, n_columns: int) -> Text:
    """As much of its end as fits, dimmed where it may still change."""
    text = _plain(update.text).lstrip()
    n_unstable = len(update.text) - update.stable
    if cell_len(text) > n_columns:
        while text and cell_len(text) >= n_columns:
            text = text[1:]
        text = f"…{text}"
    shown = Text(text)
    shown.stylize("dim", max(len(text) - n_unstable, 0))
    return shown


def _plain(text: str) -> str:
    return _CONTROL_CODES.sub(" ", text)


def _write_final(update: LiveUpdate) -> None:
    if update.final:
        write_output(f"{_plain(update.text).strip()}\n")


def _write_json(update: LiveUpdate) -> None:
    record = {
        "final": update.final,
        "text": update.text,
        "start": round(update.start, 3),
        "end": round(update.end, 3),
        "stable": update.stable,
        "language": update.language,
        "words": [{name: getattr(word, name) for name in _WORD_FIELDS} for word in update.words],
    }
    write_output(json.dumps(record, ensure_ascii=False) + "\n")


class _PartialLine:
    def __init__(self) -> None:
        self._console = Console(force_terminal=True)

    def show(self, update: LiveUpdate) -> None:
        if update.final:
            self.erase()
            _write_final(update)
            return
        with self._console:  # one write, against flicker
            self.erase()
            self._console.print(partial_text(update, self._console.width - _SPARE_COLUMNS), end="", soft_wrap=True)

    def erase(self) -> None:
        self._console.control(_ERASE_LINE)

    def erased_for(self, show_warning: Callable[..., None]) -> Callable[..., None]:
        def erase_and_show(*arguments: Any) -> None:
            self.erase()
            show_warning(*arguments)

        return erase_and_show
