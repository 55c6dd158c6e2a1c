"""Which window gets the next free row."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable

from whisper_spec.pipeline.recording import Recording
from whisper_spec.window import Window

Entry = tuple[Window, Recording]

_MAX_LIVE_IN_A_ROW = 8  # windows; then a file gets one, or busy sessions would hold it up for ever


class WindowQueue:
    """Live input goes first, then the recording that holds the fewest rows, and among those the one that has waited
    longest."""

    def __init__(self, open_another: Callable[[], Recording | None]) -> None:
        """`open_another` is asked when no recording has a window for a free row."""
        self._open_another = open_another
        self._recordings: list[Recording] = []
        self._waiting: deque[Entry] = deque()  # child windows, and those that lost their rows
        self._n_live_in_a_row = 0

    def add(self, recording: Recording) -> None:
        self._recordings.append(recording)

    def remove(self, recording: Recording) -> None:
        self._recordings.remove(recording)

    def put_last(self, entries: Iterable[Entry]) -> None:
        self._waiting.extend(entries)

    def put_first(self, entries: Iterable[Entry]) -> None:
        self._waiting = deque([*entries, *self._waiting])

    def forget_windows(self, recording: Recording) -> None:
        self._waiting = deque(entry for entry in self._waiting if entry[1] is not recording)

    def take(self, row_owners: Collection[Recording], batch_size: int) -> Entry | None:
        """`row_owners` has the recording of each row that is in use."""
        entry = self._choose(row_owners, batch_size)
        if entry:
            self._n_live_in_a_row = self._n_live_in_a_row + 1 if entry[1].is_live else 0
        return entry

    def _choose(self, row_owners: Collection[Recording], batch_size: int) -> Entry | None:
        has_only_live_rows = all(recording.is_live for recording in row_owners)
        is_files_turn = self._n_live_in_a_row >= _MAX_LIVE_IN_A_ROW and has_only_live_rows
        if is_files_turn and (entry := self._next(row_owners, is_live=False)):
            return entry
        if entry := self._next(row_owners, is_live=True):
            return entry
        if self._must_yield_to_live(row_owners, batch_size):
            return None
        if entry := self._next(row_owners, is_live=False):
            return entry
        while recording := self._open_another():
            self.add(recording)
            if window := recording.next_window():
                return window, recording
        return None

    def _next(self, row_owners: Collection[Recording], is_live: bool) -> Entry | None:
        for entry in self._waiting:
            if entry[1].is_live == is_live:
                self._waiting.remove(entry)
                return entry
        rows_held = Counter(row_owners)
        for recording in sorted(self._recordings, key=rows_held.__getitem__):
            if recording.is_live == is_live and (window := recording.next_window()):
                self._recordings.remove(recording)
                self._recordings.append(recording)
                return window, recording
        return None

    def _must_yield_to_live(self, row_owners: Collection[Recording], batch_size: int) -> bool:
        """Files leave a row free for live input, and start no encoder pass while it is being decoded."""
        if not row_owners or not any(recording.is_live for recording in self._recordings):
            return False
        is_last_row = len(row_owners) + 1 >= batch_size
        return is_last_row or any(recording.is_live for recording in row_owners)
