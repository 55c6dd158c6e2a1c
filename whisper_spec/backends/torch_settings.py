"""Changing torch's settings for a while, from any number of threads at once."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel


class AttentionKernels:
    """The choice is the whole process's, so the first thread in makes it and the last one out undoes it."""

    def __init__(self, kernels: list[SDPBackend]) -> None:
        self._kernels = kernels
        self._lock = threading.Lock()
        self._n_users = 0
        self._undo = ExitStack()

    @contextmanager
    def chosen(self) -> Iterator[None]:
        with self._lock:
            if self._n_users == 0:
                self._undo.enter_context(sdpa_kernel(self._kernels))
            self._n_users += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_users -= 1
                if self._n_users == 0:
                    self._undo.close()


class _Change(NamedTuple):
    callers: int
    ours: int


class ThreadCount:
    """Each thread has its own count, but a new thread starts from the one that any thread set last.
    That may be ours, which must then not be restored as if it were the caller's."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._changes: list[_Change] = []  # those in force
        self._this_thread = threading.local()

    def current(self) -> int:
        """This thread's count. A new thread first gets the one that it would have started from without us."""
        with self._lock:
            count = torch.get_num_threads()
            if getattr(self._this_thread, "is_known", False):
                return count
            self._this_thread.is_known = True
            for change in self._changes:
                if change.ours == count:
                    torch.set_num_threads(change.callers)
                    return change.callers
            return count

    @contextmanager
    def set_to(self, count: int) -> Iterator[None]:
        with self._lock:
            change = _Change(self.current(), count)
            is_needed = change.ours != change.callers
            if is_needed:
                torch.set_num_threads(change.ours)
                self._changes.append(change)
        try:
            yield
        finally:
            if is_needed:
                with self._lock:
                    torch.set_num_threads(change.callers)
                    self._changes.remove(change)


THREAD_COUNT = ThreadCount()
# cuDNN's attention is left out, because it compiles again for each length of the cache.
_ATTENTION_KERNELS = AttentionKernels([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])
_CAPTURING = threading.RLock()  # no thread may wait for the device while another captures a graph


@contextmanager
def our_settings(threads: int, takes_turns: bool) -> Iterator[None]:
    turn = _CAPTURING if takes_turns else nullcontext()
    with turn, THREAD_COUNT.set_to(threads), _ATTENTION_KERNELS.chosen(), torch.no_grad():
        yield
