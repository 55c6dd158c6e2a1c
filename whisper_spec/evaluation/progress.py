"""How far an evaluation is, on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import Progress

from whisper_spec.evaluation.summary import counted

_LOG_EVERY_SECONDS = 30.0

Advance = Callable[[], None]


def showing_progress(n_files: int) -> AbstractContextManager[Advance]:
    """Gives a function to call after each file."""
    return _bar(n_files) if sys.stderr.isatty() else _log(n_files)


def progress_line(n_done: int, n_files: int, elapsed_seconds: float) -> str:
    line = f"Evaluated {n_done} of {n_files} files in {_clock(elapsed_seconds)}"
    if 0 < n_done < n_files:
        seconds_left = elapsed_seconds / n_done * (n_files - n_done)
        line += f", about {_clock(seconds_left)} left"
    return line + "."


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def _bar(n_files: int) -> Iterator[Advance]:
    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=1) as bar:
        task = bar.add_task("Evaluating", total=n_files)
        yield lambda: bar.advance(task)


@contextmanager
def _log(n_files: int) -> Iterator[Advance]:
    """From a thread, so that one long recording is not silent either."""
    started = monotonic()
    stopped = threading.Event()
    n_done = 0

    def advance() -> None:
        nonlocal n_done
        n_done += 1

    def log_position() -> None:
        _write(progress_line(n_done, n_files, monotonic() - started))

    def log_until_stopped() -> None:
        while not stopped.wait(_LOG_EVERY_SECONDS):
            log_position()

    _write(f"Evaluating {counted(n_files, 'file')}.")
    thread = threading.Thread(target=log_until_stopped, daemon=True)
    thread.start()
    try:
        yield advance
    finally:
        stopped.set()
        thread.join()
    log_position()


def _write(line: str) -> None:
    with suppress(OSError):  # a log that is full or closed must not cost the report
        print(line, file=sys.stderr, flush=True)
