"""Keeping one batch full of windows, from any number of recordings that may come and go at any time."""

import traceback
import warnings
from collections import Counter, deque
from collections.abc import Callable
from functools import partial

from whisper_spec.audio.clock import clock
from whisper_spec.backends.hardware import computing
from whisper_spec.errors import ModelError, WhisperSpecWarning, first_line
from whisper_spec.pipeline.batch import Batch
from whisper_spec.pipeline.language import assign_language
from whisper_spec.pipeline.recording import Recording
from whisper_spec.system.memory import is_out_of_memory
from whisper_spec.window import Window

_MAX_LIVE_IN_A_ROW = 8  # windows; then a file gets one, or busy sessions would hold it up for ever


class Scheduler:
    """A free row goes to live input first, then to the recording that holds the fewest, and among those to the one
    that has waited longest."""

    def __init__(
        self, batch: Batch, open_another: Callable[[], Recording | None] = lambda: None, first_rows: int | None = None
    ) -> None:
        """`open_another` is asked when no recording has a window for a free row. With `first_rows`, the batch
        starts that wide and doubles as windows finish, so that the first text comes soon."""
        self._batch = batch
        self._open_another = open_another
        self._n_rows = first_rows or batch.size
        self._recordings: list[Recording] = []
        self._in_batch: dict[Window, Recording] = {}
        self._queue: deque[tuple[Window, Recording]] = deque()  # child windows, and those that lost their rows
        self._suspects: set[Window] = set()  # they shared a batch that failed, and go one at a time
        self._n_live_in_a_row = 0

    def add(self, recording: Recording) -> None:
        self._recordings.append(recording)

    def drop(self, recording: Recording) -> None:
        """For one that has ended, or is no longer wanted."""
        self._forget_windows(recording)
        self._recordings.remove(recording)
        recording.source.close()

    def step(self) -> bool:
        """One encoder pass or one round, so that the caller can report or stop in between.
        Returns False if there was nothing to do yet."""
        with computing(self._batch.models.threads):
            newcomers = self._take_windows()
            if not self._in_batch:
                return False
            failure = self._try(partial(self._admit, newcomers) if newcomers else self._batch.step)
        if failure:
            self._recover(failure)
        for window in [window for window in self._in_batch if window.decoded]:
            self._finish(window)
        return True

    # A window's path: taken from its recording, admitted to the batch, and handed back.

    def _take_windows(self) -> list[Window]:
        n_rows = 1 if self._suspects else min(self._n_rows, self._batch.size)
        newcomers: list[Window] = []
        while len(self._in_batch) < n_rows and len(newcomers) < self._batch.encodes_together:
            entry = self._next_window()
            if entry is None:
                break
            window, recording = entry
            self._n_live_in_a_row = self._n_live_in_a_row + 1 if recording.is_live else 0
            self._in_batch[window] = recording
            newcomers.append(window)
        return newcomers

    def _next_window(self) -> tuple[Window, Recording] | None:
        is_files_turn = self._n_live_in_a_row >= _MAX_LIVE_IN_A_ROW and not self._holds_a_file()
        if is_files_turn and (entry := self._next_of_known(is_live=False)):
            return entry
        if entry := self._next_of_known(is_live=True):
            return entry
        if self._must_yield_to_live():
            return None
        if entry := self._next_of_known(is_live=False):
            return entry
        while recording_to_add := self._open_another():
            self.add(recording_to_add)
            if window := recording_to_add.next_window():
                return window, recording_to_add
        return None

    def _next_of_known(self, is_live: bool) -> tuple[Window, Recording] | None:
        for entry in self._queue:
            if entry[1].is_live == is_live:
                self._queue.remove(entry)
                return entry
        rows_held = Counter(self._in_batch.values())
        for recording in sorted(self._recordings, key=rows_held.__getitem__):
            if recording.is_live == is_live and (window := recording.next_window()):
                self._recordings.remove(recording)
                self._recordings.append(recording)
                return window, recording
        return None

    def _holds_a_file(self) -> bool:
        return any(not recording.is_live for recording in self._in_batch.values())

    def _must_yield_to_live(self) -> bool:
        """Files leave a row free for live input, and start no encoder pass while it is being decoded."""
        if not self._in_batch or not any(recording.is_live for recording in self._recordings):
            return False
        is_last_row = len(self._in_batch) + 1 >= self._batch.size
        return is_last_row or any(recording.is_live for recording in self._in_batch.values())

    def _admit(self, windows: list[Window]) -> None:
        for window in windows:
            if not window.is_verbatim and not window.audio.samples.any():
                window.decoded = True  # Whisper hears words in digital silence
            elif window.language is None:
                assign_language(window, self._batch)

        windows = [window for window in windows if not window.decoded]
        if unheard := [window for window in windows if window.encoding is None]:
            self._batch.encode(unheard)

        for window in windows:
            if window.language is None and window.is_partial:  # it has no vote
                window.language = max(window.language_shares, key=window.language_shares.__getitem__)
            if window.language is None:
                self._in_batch.pop(window).vote.cast(window)  # its recording hands it out again, with a language
                self._suspects.discard(window)
            else:
                self._batch.start(window)

    def _finish(self, window: Window) -> None:
        recording = self._in_batch.pop(window)
        self._suspects.discard(window)
        self._queue.extend((child, recording) for child in window.children)
        self._n_rows = min(2 * self._n_rows, self._batch.size)
        recording.take_back(window)

    # When the batch fails.

    @staticmethod
    def _try(work: Callable[[], None]) -> Exception | None:
        try:
            work()
        except Warning:  # the caller's filter has made it an error
            raise
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # they hold the buffers
            return error
        return None

    def _recover(self, error: Exception) -> None:
        """Starts the batch's windows again, in a smaller batch or alone. A failure costs one recording at most."""
        if is_out_of_memory(error) and self._batch.size > 1:
            self._batch.shrink()
            message = f"Memory ran out. Going on with a batch of {self._batch.size}."
            warnings.warn(message, WhisperSpecWarning, stacklevel=2)
        elif len(set(self._in_batch.values())) > 1:
            self._batch.clear()
            self._suspects.update(self._in_batch)
        else:
            self._batch.clear()
            window, recording = next(iter(self._in_batch.items()))
            recording.fail(_failure(recording, window, error))
            self._forget_windows(recording)
        for window, recording in reversed(self._in_batch.items()):
            window.start_over()
            self._queue.appendleft((window, recording))
        self._in_batch.clear()

    def _forget_windows(self, recording: Recording) -> None:
        windows = set(recording.windows)
        self._batch.evict(windows)
        self._suspects -= windows
        self._in_batch = {window: owner for window, owner in self._in_batch.items() if owner is not recording}
        self._queue = deque(entry for entry in self._queue if entry[1] is not recording)


def _failure(recording: Recording, window: Window, error: Exception) -> ModelError:
    if is_out_of_memory(error):
        cause = "memory ran out on one window. Free some, or use a smaller model"
    else:
        cause = f"decoding failed near {clock(window.audio.start_seconds)}: {type(error).__name__}: {first_line(error)}"
    failure = ModelError(f"{recording.name}: {cause}.")
    failure.__cause__ = error
    return failure
