"""Keeping one batch full of windows, from any number of recordings that may come and go at any time."""

from collections.abc import Callable
from functools import partial

from whisper_spec.backends.hardware import computing
from whisper_spec.pipeline.batch import Batch
from whisper_spec.pipeline.language import assign_language, follow_language
from whisper_spec.pipeline.recording import Recording
from whisper_spec.pipeline.recovery import Recovery, failure_of
from whisper_spec.pipeline.window_queue import WindowQueue
from whisper_spec.window import Purpose, Result, Window


class Scheduler:
    """Takes windows from the queue, admits them to the batch, and hands them back to their recordings."""

    def __init__(
        self, batch: Batch, open_another: Callable[[], Recording | None] = lambda: None, first_rows: int | None = None
    ) -> None:
        """See `WindowQueue` for `open_another`. With `first_rows`, the batch starts that wide and doubles as windows
        finish, so that the first text comes soon."""
        self._batch = batch
        self._n_rows = first_rows or batch.size
        self._in_batch: dict[Window, Recording] = {}
        self._queue = WindowQueue(open_another)
        self._recovery = Recovery(batch)

    def add(self, recording: Recording) -> None:
        self._queue.add(recording)

    def drop(self, recording: Recording) -> None:
        """For a recording that has ended, or is no longer wanted."""
        self._forget_windows(recording)
        self._queue.remove(recording)
        recording.source.close()

    def step(self) -> bool:
        """One encoder pass or one round, so that the caller can report or stop in between.
        Returns False if there was nothing to do yet."""
        with computing(self._batch.models.threads):
            newcomers = self._take_windows()
            if not self._in_batch:
                return False
            failure = failure_of(partial(self._admit, newcomers) if newcomers else self._batch.step)
        if failure:
            self._start_over(failure)
        for window in [window for window in self._in_batch if window.decoded]:
            self._finish(window)
        return True

    def _take_windows(self) -> list[Window]:
        n_rows = 1 if self._recovery.suspects else min(self._n_rows, self._batch.size)
        newcomers: list[Window] = []
        while len(self._in_batch) < n_rows and len(newcomers) < self._batch.encodes_together:
            entry = self._queue.take(self._in_batch.values(), self._batch.size)
            if entry is None:
                break
            window, recording = entry
            self._in_batch[window] = recording
            newcomers.append(window)
        return newcomers

    def _admit(self, windows: list[Window]) -> None:
        for window in windows:
            if not window.is_single_pass and not window.audio.samples.any():
                window.finish(Result())  # Whisper hears words in digital silence
            elif window.language is None:
                assign_language(window, self._batch)

        windows = [window for window in windows if not window.decoded]
        if unencoded := [window for window in windows if window.encoding is None]:
            self._batch.encode(unencoded)

        for window in windows:
            if window.language is None and window.purpose is Purpose.PARTIAL:  # it takes no part in the vote
                window.language = window.detection.likeliest_language
            if window.language is None:
                self._leave(window).vote.cast(window)  # its recording hands it out again, with a language
                continue
            follow_language(window, self._batch)
            if not window.decoded:
                self._batch.start(window)

    def _finish(self, window: Window) -> None:
        recording = self._leave(window)
        self._queue.put_last((child, recording) for child in window.result.children)
        if not window.result.children:  # their text comes first
            self._n_rows = min(2 * self._n_rows, self._batch.size)
        recording.take_back(window)

    def _leave(self, window: Window) -> Recording:
        self._recovery.suspects.discard(window)
        return self._in_batch.pop(window)

    def _start_over(self, failure: Exception) -> None:
        if failed := self._recovery.recover(failure, self._in_batch):
            self._forget_windows(failed)
        for window in self._in_batch:
            window.start_over()
        self._queue.put_first(self._in_batch.items())
        self._in_batch.clear()

    def _forget_windows(self, recording: Recording) -> None:
        windows = set(recording.windows)
        self._batch.evict(windows)
        self._recovery.suspects -= windows
        self._queue.forget_windows(recording)
        self._in_batch = {window: owner for window, owner in self._in_batch.items() if owner is not recording}
