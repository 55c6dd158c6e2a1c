"""Keeping one batch full of windows, from any number of recordings that may come and go at any time."""

import traceback
from collections import Counter
from collections.abc import Callable

from whisper_spec.backends.hardware import computing
from whisper_spec.errors import DraftError, ModelError, WhisperSpecError, first_line, warn
from whisper_spec.pipeline.batch import Batch
from whisper_spec.pipeline.language import assign_language, follow_language
from whisper_spec.pipeline.recording import Recording
from whisper_spec.system.memory import is_out_of_memory
from whisper_spec.times import moment
from whisper_spec.window import Purpose, Result, Window

_MAX_LIVE_IN_A_ROW = 8  # windows; then a file gets one, or busy sessions would hold it up for ever


class Scheduler:
    """Takes windows from recordings, admits them to the batch, and hands them back decoded.
    A batch that fails costs one recording at most."""

    def __init__(
        self, batch: Batch, open_another: Callable[[], Recording | None] = lambda: None, first_rows: int | None = None
    ) -> None:
        """`open_another` is asked when no recording has a window for a free row. With `first_rows`, the batch starts
        that wide and doubles as windows finish, so that the first text comes soon."""
        self._batch = batch
        self._open_another = open_another
        self._n_rows = first_rows or batch.size
        self._recordings: list[Recording] = []  # the one that has waited longest comes first
        self._in_batch: dict[Window, Recording] = {}
        self._waiting: dict[Window, Recording] = {}  # child windows, and those that lost their rows
        self._suspects: set[Window] = set()  # they shared a batch that failed, so they now run one at a time
        self._n_live_in_a_row = 0

    def add(self, recording: Recording) -> None:
        self._recordings.append(recording)

    def drop(self, recording: Recording) -> None:
        """For a recording that has ended, or is no longer wanted."""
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
            try:
                if newcomers:
                    self._admit(newcomers)
                else:
                    self._batch.step()
            except Warning:  # the caller's filter has made it an error
                raise
            except Exception as error:
                traceback.clear_frames(error.__traceback__)  # they hold the buffers
                self._recover(error)
        for window in [window for window in self._in_batch if window.decoded]:
            self._finish(window)
        return True

    def _take_windows(self) -> list[Window]:
        n_rows = 1 if self._suspects else min(self._n_rows, self._batch.size)
        n_wanted = min(n_rows - len(self._in_batch), self._batch.encodes_together)
        newcomers: list[Window] = []
        while len(newcomers) < n_wanted and (window := self._take_window()):
            self._n_live_in_a_row = self._n_live_in_a_row + 1 if self._in_batch[window].is_live else 0
            newcomers.append(window)
        return newcomers

    def _take_window(self) -> Window | None:
        """Live input goes first. Files leave a row free for it, and start no encoder pass while it is being decoded."""
        rows_are_live = [recording.is_live for recording in self._in_batch.values()]
        is_files_turn = self._n_live_in_a_row >= _MAX_LIVE_IN_A_ROW and all(rows_are_live)
        if is_files_turn and (window := self._take_fairly(is_live=False)):
            return window
        if window := self._take_fairly(is_live=True):
            return window
        is_last_row = bool(self._in_batch) and len(self._in_batch) + 1 == self._batch.size
        if any(rows_are_live) or (is_last_row and any(recording.is_live for recording in self._recordings)):
            return None
        window = self._take_fairly(is_live=False)
        while not window and (recording := self._open_another()):
            self.add(recording)
            window = self._take_from(recording)
        return window

    def _take_fairly(self, is_live: bool) -> Window | None:
        """A window that is waiting, or else one from the recording that holds the fewest rows."""
        for window, recording in self._waiting.items():
            if recording.is_live == is_live:
                self._in_batch[window] = self._waiting.pop(window)
                return window
        rows_held = Counter(self._in_batch.values())
        for recording in sorted(self._recordings, key=rows_held.__getitem__):
            if recording.is_live == is_live and (taken := self._take_from(recording)):
                return taken
        return None

    def _take_from(self, recording: Recording) -> Window | None:
        if window := recording.next_window():
            self._in_batch[window] = recording
            self._recordings.remove(recording)
            self._recordings.append(recording)
        return window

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
        self._waiting |= dict.fromkeys(window.result.children, recording)
        if not window.result.children:  # their text comes first
            self._n_rows = min(2 * self._n_rows, self._batch.size)
        recording.take_back(window)

    def _leave(self, window: Window) -> Recording:
        self._suspects.discard(window)
        return self._in_batch.pop(window)

    def _recover(self, error: Exception) -> None:
        """Empties the batch, whose windows then start again: in a smaller batch, or alone. If they were already all
        of one recording, or a user's draft failed on one, that recording fails."""
        self._batch.clear()
        blamed = [window for window in self._in_batch if isinstance(error, DraftError) and error.window is window]
        if is_out_of_memory(error) and self._batch.size > 1:
            self._batch.shrink()
            warn(f"Memory ran out. Going on with a batch of {self._batch.size}.")
        elif blamed or len(set(self._in_batch.values())) == 1:
            window, *_ = blamed or self._in_batch
            recording = self._in_batch[window]
            recording.fail(_failure_of(recording, window, error))
            self._forget_windows(recording)
        else:
            self._suspects.update(self._in_batch)
        for window in self._in_batch:
            window.start_over()
        self._waiting = self._in_batch | self._waiting
        self._in_batch = {}

    def _forget_windows(self, recording: Recording) -> None:
        windows = set(recording.windows)
        self._batch.evict(windows)
        self._suspects -= windows
        self._waiting = {window: owner for window, owner in self._waiting.items() if owner is not recording}
        self._in_batch = {window: owner for window, owner in self._in_batch.items() if owner is not recording}


def _failure_of(recording: Recording, window: Window, error: Exception) -> WhisperSpecError:
    if isinstance(error, DraftError):
        blame = DraftError(f"{recording.name}: {error}")
        blame.__cause__ = error.__cause__
        return blame
    place = moment(window.audio.recording_start_seconds)
    cause = f"decoding failed near {place}: {type(error).__name__}: {first_line(error)}"
    if is_out_of_memory(error):
        cause = "memory ran out on one window. Free some, or use a smaller model"
    failure = ModelError(f"{recording.name}: {cause}.")
    failure.__cause__ = error
    return failure
