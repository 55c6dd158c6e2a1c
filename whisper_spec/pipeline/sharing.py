"""One batch for recordings that come and go at any time, each for a client of its own."""

from collections import Counter

from whisper_spec.pipeline.job import Job
from whisper_spec.pipeline.scheduler import Scheduler, Seating, Update
from whisper_spec.pipeline.task import Task


class SharedScheduler(Scheduler):
    """A free row goes to the recording that holds the fewest, and among those to the one that has waited longest.
    None waits for another's reading, or to be reported after it."""

    def __init__(self, batch: Seating) -> None:
        super().__init__(batch, iter(()), batch.size)

    @property
    def is_waiting_for_audio(self) -> bool:
        return not self._seated and not self._waiting and not any(job.has_window_ready() for job in self._open)

    def add(self, job: Job) -> None:
        self._open.append(job)

    def _next_window(self) -> tuple[Job, Task] | None:
        held = Counter(self._seated.values())
        for job in sorted(self._open, key=held.__getitem__):
            if job.has_window_ready() and (task := job.next_task()):
                self._open.remove(job)
                self._open.append(job)
                return job, task
        return None

    def _updates(self) -> list[Update]:
        for job in self._open:  # one that has had its last window must not need a free row to find that out
            job.look_ahead()
        updates = [Update(job, job.take_segments(), job.done) for job in self._open]
        for update in (update for update in updates if update.done):
            self._open.remove(update.job)
        return updates
