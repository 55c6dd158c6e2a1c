"""Reading on while the model works."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

Item = TypeVar("Item")


def read_ahead(source: Generator[Item, None, None], depth: int) -> Generator[Item, None, None]:
    """The same items, with up to `depth` more made in a thread of their own.
    The first is made in the caller's, since opening a pipe can block and must stay open to Ctrl-C."""
    with closing(source):
        item, pool = next(source, None), ThreadPoolExecutor(1, "whisper-spec-reader")
        try:
            pending = deque(pool.submit(next, source, None) for _ in range(depth - 1))
            while item is not None:
                pending.append(pool.submit(next, source, None))
                yield item
                item = pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
