"""Live sound that waits for the model."""

from collections import deque
from collections.abc import Iterator
from threading import Condition, Thread

import numpy as np

from whisper_spec.audio.features import SAMPLE_RATE, Samples


class Backlog:
    """Reads on in a thread while the model loads and works, until `max_seconds` of sound wait.

    Unlike `ReadAhead`, it can be left while its source is silent, since nothing waits for its thread."""

    def __init__(self, blocks: Iterator[Samples], max_seconds: float) -> None:
        """blocks: (samples,) at 16 kHz."""
        self.error: Exception | None = None  # that ended the reading
        self.is_closed = False  # no more will come
        self._max_seconds = max_seconds
        self._blocks: deque[Samples] = deque()
        self._n_samples = 0
        self._changed = Condition()
        Thread(target=self._read, args=(blocks,), name="whisper-spec-live-reader", daemon=True).start()

    @property
    def seconds(self) -> float:
        return self._n_samples / SAMPLE_RATE

    def has_ended(self) -> bool:
        return self.is_closed and not self._blocks

    def wait(self, timeout_seconds: float) -> None:
        """For sound, or for its end."""
        with self._changed:
            self._changed.wait_for(lambda: self._blocks or self.is_closed, timeout_seconds)

    def take(self, max_seconds: float) -> Samples:
        """What waits, up to about `max_seconds` of it: (samples,), which may be none."""
        taken = [np.zeros(0, np.float32)]
        with self._changed:
            seconds_to_leave = self.seconds - max_seconds
            while self._blocks and self.seconds > seconds_to_leave:
                taken.append(self._blocks.popleft())
                self._n_samples -= len(taken[-1])
            self._changed.notify_all()
        return np.concatenate(taken)

    def close(self) -> None:
        """Reads no more. What waits can still be taken."""
        with self._changed:
            self.is_closed = True
            self._changed.notify_all()

    def _read(self, blocks: Iterator[Samples]) -> None:
        try:
            for block in blocks:
                if not self._put(block):
                    break
        except Exception as error:
            if not self.is_closed:  # Ctrl-C also reaches the program that writes to us, and cuts its stream short
                self.error = error
        finally:
            self.close()

    def _put(self, block: Samples) -> bool:
        """Returns whether more is wanted."""
        with self._changed:
            while self.seconds >= self._max_seconds and not self.is_closed:
                self._changed.wait()
            if self.is_closed:
                return False
            self._blocks.append(block)
            self._n_samples += len(block)
            self._changed.notify_all()
        return True
