"""How far a job is, on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Self

import rich.progress
from rich.console import Console

from whisper_spec.times import clock

_LOG_EVERY_SECONDS = 30.0


class Progress:
    """Use it in a `with`. A job has one stage after another, each with its own bar."""

    def __init__(self, logs: bool = True, is_guest: bool = False) -> None:
        """Without `logs`, it shows nothing unless standard error is a terminal. A guest runs inside another's
        program, and leaves its `sys.stderr` in place."""
        self.n_errors = 0
        self._is_terminal = bool(sys.stderr) and sys.stderr.isatty()  # a windowed program has none
        self._logs = logs and not self._is_terminal
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TextColumn("{task.fields[detail]}"),
            rich.progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=not is_guest,
            refresh_per_second=2,
            speed_estimate_period=120,
            get_time=monotonic,
        )
        self._task = self._bar.add_task("", total=None, detail="")
        self._stage = ""
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        if self._is_terminal:
            self._bar.start()
        if self._logs:  # from a thread, so that one long step is not silent either
            threading.Thread(target=self._log_until_ended, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self._is_terminal:
            self._bar.stop()
        self._log()

    def advance(self, stage: str, done: float, total: float | None, detail: str | None = None) -> None:
        """`detail` is shown beside the bar. By default it is the percentage that is done."""
        if detail is None:
            detail = f"{done / total:.0%}" if total else ""
        if stage == self._stage:
            self._bar.update(self._task, completed=done, detail=detail)
            return
        self._log()
        self._stage = stage
        previous = self._task
        self._bar.update(previous, visible=False)  # adding a task redraws
        self._task = self._bar.add_task(stage[-40:], total=total, completed=int(done), detail=detail)
        self._bar.remove_task(previous)
        self._log()

    def say(self, line: str) -> None:
        if sys.stderr is None:
            return
        with suppress(OSError):  # a log that is full or closed must not cost the job its result
            print(line, file=sys.stderr, flush=True)

    def report_error(self, error: Exception) -> None:
        """For an input that failed, while the job goes on with the rest."""
        self.n_errors += 1
        self.say(f"error: {error}")

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """While standard output is written, since it may share the terminal."""
        shares_terminal = self._is_terminal and sys.stdout.isatty()
        if shares_terminal:
            self._bar.stop()
        yield
        if shares_terminal:
            self._bar.start()

    def _log_until_ended(self) -> None:
        while not self._ended.wait(_LOG_EVERY_SECONDS):
            self._log()

    def _log(self) -> None:
        if not self._logs or not self._stage:
            return
        task = self._bar.tasks[-1]
        line = f"{task.description}: {task.fields['detail']}"
        if task.total and task.elapsed and 0 < task.completed < task.total:
            seconds_left = task.elapsed * (task.total / task.completed - 1)
            line += f", about {clock(seconds_left)} left"
        self.say(f"{line}.")
