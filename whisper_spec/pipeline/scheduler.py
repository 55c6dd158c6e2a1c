"""Keeping a batch full of windows from one recording after another, and reporting in order."""

import traceback
import warnings
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

from whisper_spec.audio.clock import clock
from whisper_spec.errors import ModelError, WhisperSpecWarning, first_line
from whisper_spec.models.hardware import computing, is_out_of_memory
from whisper_spec.pipeline.job import Job
from whisper_spec.pipeline.task import Task
from whisper_spec.transcript import Segment

_MAX_OPEN_JOBS = 64  # bounds the open files, and the work that an interruption can lose


class Update(NamedTuple):
    job: Job
    segments: list[Segment]  # new since the last update
    done: bool


class Seating(Protocol):
    """See `Batch`."""

    size: int
    encodes_together: int

    def admit(self, waiting: Sequence[tuple[Job, Task]]) -> None: ...
    def step(self) -> list[tuple[Job, Task]]: ...
    def evict(self, job: Job) -> None: ...
    def clear(self) -> None: ...
    def shrink(self) -> None: ...


def _failure(job: Job, task: Task, error: Exception) -> ModelError:
    if is_out_of_memory(error):
        failure = ModelError(f"{job.name}: memory ran out on one window. Free some, or use a smaller model.")
    else:
        place = clock(task.window.start_seconds)
        failure = ModelError(f"{job.name}: decoding failed near {place}: {type(error).__name__}: {first_line(error)}.")
    failure.__cause__ = error
    return failure


class Scheduler:
    def __init__(self, batch: Seating, jobs: Iterator[Job], first_rows: int) -> None:
        """The batch starts `first_rows` wide and doubles as windows finish, so the first text comes soon."""
        self._batch = batch
        self._jobs = jobs
        self._open: deque[Job] = deque()
        self._waiting: deque[tuple[Job, Task]] = deque()  # child windows, and those that lost their seats
        self._seated: dict[Task, Job] = {}
        self._rows = first_rows
        self._suspects: set[Task] = set()  # they shared a batch that failed, and go one at a time
        self._no_more_jobs = False

    def run(self, threads: int) -> Generator[Update, None, None]:
        """Updates come for one recording after another, in order."""
        try:
            while self._open or not self._no_more_jobs:
                yield from self.step(threads)
        finally:
            for job in list(self._open):
                self.drop(job)

    def step(self, threads: int) -> list[Update]:
        """One encoder pass or one round, so that the caller can report or stop in between."""
        with computing(threads):
            finished = self._work()
        if isinstance(finished, Exception):
            self._recover(finished)
            return self._updates()
        for job, task in finished:
            self._suspects.discard(task)
            del self._seated[task]
            job.collect()
            self._waiting.extend((job, child) for child in task.children)
            self._rows = min(2 * self._rows, self._batch.size)
        return self._updates()

    def drop(self, job: Job) -> None:
        self._forget_windows(job)
        self._open.remove(job)
        job.close()

    def _forget_windows(self, job: Job) -> None:
        self._batch.evict(job)
        self._seated = {task: owner for task, owner in self._seated.items() if owner is not job}
        self._waiting = deque(waiting for waiting in self._waiting if waiting[0] is not job)
        self._suspects &= {*self._seated, *(task for _, task in self._waiting)}

    def _work(self) -> list[tuple[Job, Task]] | Exception:
        """The windows that it finished, or what stopped it."""
        room = min(1 if self._suspects else self._rows, self._batch.size) - len(self._seated)
        newcomers = []
        for job, task in islice(iter(self._next_task, None), max(min(room, self._batch.encodes_together), 0)):
            self._seated[task] = job
            newcomers.append((job, task))
        try:
            if not newcomers:
                return self._batch.step() if self._seated else []
            self._batch.admit(newcomers)
        except Warning:  # the caller's filter has made it an error
            raise
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # they hold the buffers
            return error
        for _, task in newcomers:
            if task.encoding:  # it waits for its language, and its job hands it out again
                del self._seated[task]
                self._suspects.discard(task)
        return [(job, task) for job, task in newcomers if task.decoded]

    def _recover(self, error: Exception) -> None:
        """Starts the seated windows again, in a smaller batch or alone. A failure costs one recording at most."""
        jobs = set(self._seated.values())
        if is_out_of_memory(error) and self._batch.size > 1:
            self._batch.shrink()
            message = f"Memory ran out. Going on with a batch of {self._batch.size}."
            warnings.warn(message, WhisperSpecWarning, stacklevel=2)
        elif len(jobs) > 1:
            self._batch.clear()
            self._suspects.update(self._seated)
        else:
            self._batch.clear()
            (job,) = jobs
            job.fail(_failure(job, next(iter(self._seated)), error))
            self._forget_windows(job)
        for task, job in reversed(self._seated.items()):
            if task not in (*job.vote.waiting, *job.vote.released):
                task.start_over()
                self._waiting.appendleft((job, task))
        self._seated.clear()
        self._suspects &= {task for _, task in self._waiting}

    def _next_task(self) -> tuple[Job, Task] | None:
        if self._waiting:
            return self._waiting.popleft()
        return self._next_window()

    def _next_window(self) -> tuple[Job, Task] | None:
        """One that no row has had yet."""
        for job in self._open:
            if job.has_more_windows and (task := job.next_task()):
                return job, task
        while not self._no_more_jobs and len(self._open) < _MAX_OPEN_JOBS:
            if (new := next(self._jobs, None)) is None:
                self._no_more_jobs = True
                break
            self._open.append(new)
            if task := new.next_task():
                return new, task
        return None

    def _updates(self) -> list[Update]:
        updates = []
        while self._open:
            job = self._open[0]
            updates.append(Update(job, job.take_segments(), job.done))
            if not job.done:
                break
            self._open.popleft()
        return updates
