"""The one thread that resamples every live stream and finds its speech, so that no stream holds up the model."""

import logging
import threading
import time
from collections.abc import Callable

from whisper_spec.errors import AudioError, first_line
from whisper_spec.pipeline.live_source import LiveSource

_CURRENT_SECONDS = 2.0  # a stream with more than this to search is being sent faster than it was spoken
_BACKLOG_SHARE = 0.2  # of the time, for such streams, while the model works: its kernels wait for a busy core
_log = logging.getLogger(__name__)


class Listener:
    """The stream with the least sound to search goes first, so that a speaker never waits behind a flood."""

    def __init__(self, wake_model: Callable[[], None], is_model_busy: Callable[[], bool]) -> None:
        self._wake_model = wake_model
        self._is_model_busy = is_model_busy
        self._sources: set[LiveSource] = set()
        self._has_news = threading.Event()
        threading.Thread(target=self._run, name="whisper-spec-listener", daemon=True).start()

    def add(self, source: LiveSource) -> None:
        self._sources.add(source)
        self.wake()

    def remove(self, source: LiveSource) -> None:
        self._sources.discard(source)

    def wake(self) -> None:
        """Call it after feeding or finishing a source, or taking one of its cuts."""
        self._has_news.set()

    def _run(self) -> None:
        while True:
            self._has_news.wait()
            self._has_news.clear()
            while self._search_next():
                pass

    def _search_next(self) -> bool:
        """Returns False if there is nothing to search."""
        ready = [source for source in self._sources.copy() if source.can_search]
        if not ready:
            return False
        source = min(ready, key=lambda source: source.unsearched_seconds)
        started = time.perf_counter()
        try:
            has_news_for_model = source.search_next_chunk()
        except Exception as error:  # one stream's failure must not end this thread for all
            _log.exception("Finding speech in a live stream failed.")
            source.error = AudioError(f"live: {first_line(error)}.")
            source.close()
            has_news_for_model = True
        if has_news_for_model:
            self._wake_model()
        if source.unsearched_seconds > _CURRENT_SECONDS and self._is_model_busy():
            time.sleep((time.perf_counter() - started) * (1 / _BACKLOG_SHARE - 1))
        return True
