"""Reading on while the model works."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, wait
from threading import Thread
from typing import Generic, TypeVar

Item = TypeVar("Item")


class ReadAhead(Generic[Item]):
    """A generator's items, with up to `depth` of them made early.

    Each item has its own short thread, so that none is left waiting when a caller walks away.
    An executor would refuse work once the program's main thread has ended."""

    def __init__(self, source: Generator[Item, None, None], depth: int) -> None:
        self._source, self._depth = source, depth
        self._pending: deque[Future[Item | None]] = deque()
        self._source_is_closing = False

    def is_ready(self) -> bool:
        """Whether `take` would return at once. Needs a depth."""
        self._fill()
        return self._pending[0].done()

    def take(self) -> Item | None:
        """None at the end. The first is made in the caller's thread, where Ctrl-C can stop a wait for a pipe."""
        item = self._pending[0].result() if self._pending else next(self._source, None)
        if self._pending:
            self._pending.popleft()
        if item is not None:
            self._fill()
        return item

    def close(self, waits: bool = True) -> None:
        """Without `waits`, an item that is being made is left to finish, and its thread closes the source."""
        begun = [future for future in self._pending if not future.cancel()]
        if begun and not waits:
            begun[-1].add_done_callback(lambda _: self._source.close())
            self._source_is_closing = True
        elif not self._source_is_closing:
            wait(begun)
            self._source.close()
        self._pending.clear()

    def _fill(self) -> None:
        while len(self._pending) < self._depth:
            future: Future[Item | None] = Future()
            earlier = list(self._pending)[-1:]
            # Ctrl-C can end `start` with the thread running or not, and `close` must know of the item either way.
            self._pending.append(future)
            try:
                Thread(target=self._make, args=(earlier, future), name="whisper-spec-reader").start()
            except BaseException:
                if future.cancel():
                    self._pending.pop()
                raise

    def _make(self, earlier: list[Future[Item | None]], future: Future[Item | None]) -> None:
        wait(earlier)
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(next(self._source, None))
        except BaseException as error:
            future.set_exception(error)
