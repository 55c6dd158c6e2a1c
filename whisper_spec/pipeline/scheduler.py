"""Keeping a batch full of windows from one recording after another, and reporting in order."""

from collections import deque
from collections.abc import Generator, Iterator
from typing import NamedTuple, Protocol

from whisper_spec.models.hardware import computing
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

    def admit(self, job: Job, task: Task) -> None: ...
    def step(self) -> list[tuple[Job, Task]]: ...
    def clear(self) -> None: ...
    def __len__(self) -> int: ...


class Scheduler:
    def __init__(self, batch: Seating, jobs: Iterator[Job], first_rows: int) -> None:
        """The batch starts `first_rows` wide and doubles as windows finish, so the first text comes soon."""
        self._batch = batch
        self._jobs = jobs
        self._open: deque[Job] = deque()
        self._children: deque[tuple[Job, Task]] = deque()
        self._rows = min(first_rows, batch.size)
        self._no_more_jobs = False

    def run(self, threads: int) -> Generator[Update, None, None]:
        """Updates come for one recording after another, in order."""
        try:
            while self._open or not self._no_more_jobs:
                with computing(threads):
                    updates = self._step()
                yield from updates
        finally:
            self._batch.clear()
            for job in self._open:
                job.close()

    def _step(self) -> list[Update]:
        """One encoder pass or one round, so that the caller can report or stop in between."""
        waiting = self._next_task() if len(self._batch) < self._rows else None
        if waiting:
            self._batch.admit(*waiting)
        finished = [waiting] if waiting else self._batch.step() if len(self._batch) else []
        for job, task in finished:
            job.collect()
            self._children.extend((job, child) for child in task.children)
            if task.decoded:
                self._rows = min(2 * self._rows, self._batch.size)
        return self._updates()

    def _next_task(self) -> tuple[Job, Task] | None:
        if self._children:
            return self._children.popleft()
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
