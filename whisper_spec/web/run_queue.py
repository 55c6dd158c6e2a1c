"""Runs take turns on one thread, so that none shares the cores and a waiting visitor can be told its place."""

import logging
from queue import SimpleQueue
from threading import RLock, Thread

from whisper_spec.errors import DraftError, WhisperSpecError, first_line
from whisper_spec.system.warning_capture import collecting_warnings
from whisper_spec.web.run import Interrupted, Run, State

MAX_WAITING = 32

_log = logging.getLogger(__name__)


class RunQueue:
    def __init__(self) -> None:
        self._lock = RLock()
        self._waiting: list[Run] = []
        self._to_do: SimpleQueue[Run] = SimpleQueue()
        Thread(target=self._work, name="whisper-spec demo", daemon=True).start()

    @property
    def is_full(self) -> bool:
        return len(self._still_waiting()) >= MAX_WAITING

    def submit(self, run: Run) -> None:
        with self._lock:
            if self.is_full:
                run.end(State.FAILED, f"The queue is full, with {MAX_WAITING} waiting. Try again in a while.")
            else:
                self.put_last(run)

    def put_last(self, run: Run) -> None:
        """Also for a run whose job has returned before its end, and which must not be refused."""
        with self._lock:
            self._waiting = [*self._still_waiting(), run]
            run.state = State.WAITING
            self._to_do.put(run)

    def place(self, run: Run) -> int:
        """1 for the run that goes next."""
        waiting = self._still_waiting()
        return waiting.index(run) + 1 if run in waiting else 1

    def has_others_waiting(self, own: list[Run]) -> bool:
        return any(run not in own for run in self._still_waiting())

    def _still_waiting(self) -> list[Run]:
        return [run for run in self._waiting if run.state is State.WAITING]

    def _work(self) -> None:
        while True:
            _execute(self._to_do.get())


def _execute(run: Run) -> None:
    try:
        run.report("Starting.")
        with collecting_warnings(run.warnings):
            run.job(run)
    except Interrupted:
        pass
    except DraftError as error:  # the traceback is for the operator, and not for a visitor
        _log.error("%s", error)
        run.end(State.FAILED, f"{first_line(error)}.")
    except WhisperSpecError as error:
        run.end(State.FAILED, str(error))
    except Exception as error:  # the thread must live to serve the next visitor
        _log.exception("A run of the demo failed.")
        run.end(State.FAILED, f"The run failed: {type(error).__name__}: {first_line(error)}.")
