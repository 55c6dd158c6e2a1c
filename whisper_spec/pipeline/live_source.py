"""Windows from sound that is still coming in."""

from collections import deque
from collections.abc import Callable, Iterable
from time import perf_counter
from typing import NamedTuple

from whisper_spec.audio.cutter import Cutter, cutting_for
from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.resampler import Resampler
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.source import Cut, Source
from whisper_spec.window import Request

_MAX_WAITING_CUTS = 8
_CHUNKS_A_SECOND = 4  # at least; a server searches one chunk of one stream at a time


class SpeechEdge(NamedTuple):
    """Each utterance starts, stops, and then gets one final update."""

    is_start: bool
    seconds: float


class LiveSource(Source):
    """It cuts as a file is cut with the same `pause`. One thread may feed it, one search it, and one take its cuts."""

    def __init__(self, options: DecodeOptions, sample_rate: int) -> None:
        super().__init__()
        self.searched_seconds = 0.0  # of its duration, what the VAD has heard
        self.on_edge: Callable[[SpeechEdge], None] = lambda edge: None  # called in the searching thread
        self.unfinished: Excerpt | None = None  # the utterance under way
        self._rate = sample_rate
        self._resampler = Resampler()
        self._cutter = Cutter(0, None, cutting_for(options))
        self._chunks: deque[Samples | Request | None] = deque()  # None ends them
        self._cuts: deque[Cut] = deque()
        self._request: Request | None = None  # the last that `change` has put into effect
        self._next_request: Request | None = None  # it waits for the utterance under way to end
        self._n_fed = 0
        self._n_searched = 0
        self._fed_at = perf_counter()
        self._is_speaking = False
        self._is_closed = False

    @property
    def unsearched_seconds(self) -> float:
        return self.duration - self.searched_seconds

    @property
    def waiting_seconds(self) -> float:
        """Of sound that is neither in a window yet nor passed over as silence."""
        cuts = self._cuts.copy()
        first_sample = cuts[0].audio.first_sample if cuts else self._cutter.first_sample
        return max(self.duration - first_sample / SAMPLE_RATE, 0.0)

    @property
    def idle_seconds(self) -> float:
        """Since sound last came, once all of it has been searched."""
        return 0.0 if self._chunks else perf_counter() - self._fed_at

    @property
    def can_search(self) -> bool:
        """It stays only a few utterances ahead of the model."""
        return bool(self._chunks) and len(self._cuts) < _MAX_WAITING_CUTS and not self._is_closed

    def feed(self, samples: Samples) -> None:
        """samples: (samples,), which it keeps."""
        if len(samples):
            self._fed_at = perf_counter()
        self._n_fed += len(samples)
        self.duration = self._n_fed / self._rate
        size = self._rate // _CHUNKS_A_SECOND
        self._chunks.extend([samples[start : start + size] for start in range(0, len(samples), size)])

    def change(self, request: Request) -> None:
        """Utterances that begin after the sound fed so far are cut and decoded with `request`."""
        self._chunks.append(request)

    def finish(self) -> None:
        self._chunks.append(None)

    def search_next_chunk(self) -> bool:
        """Only if it `can_search`. Returns whether that gave a cut, or ended the source."""
        chunk = self._chunks.popleft()
        if isinstance(chunk, Request):
            self._next_request = chunk
            self._apply_change()
            return False
        blocks = self._resampler.flush() if chunk is None else self._resampler.feed_samples(chunk[None], self._rate)
        n_cuts = sum(self._keep(self._cutter.feed(samples)) for (samples,) in blocks)
        if chunk is None:
            self._keep(self._cutter.finish())
            self.unfinished = None
            self._is_closed = True
            return True

        self.unfinished = self._cutter.unfinished()
        if self.unfinished and not self._is_speaking:
            self._start(self.unfinished)
        self._n_searched += len(chunk)
        self.searched_seconds = self._n_searched / self._rate
        return n_cuts > 0

    def take(self) -> Cut | None:
        return self._cuts.popleft() if self._cuts else None

    def has_ended(self) -> bool:
        return self._is_closed and not self._cuts

    def close(self) -> None:
        self._is_closed = True
        self.unfinished = None
        self._cuts.clear()

    def _keep(self, excerpts: Iterable[Excerpt]) -> int:
        n_kept = 0
        for excerpt in excerpts:
            if not self._is_speaking:
                self._start(excerpt)
            self._is_speaking = False
            self.on_edge(SpeechEdge(False, excerpt.speech_spans[-1][1]))  # before the model can have its text
            self._cuts.append(Cut(excerpt, self._cutter.first_sample / SAMPLE_RATE, request=self._request))
            self._apply_change()
            n_kept += 1
        return n_kept

    def _start(self, utterance: Excerpt) -> None:
        self._is_speaking = True
        self.on_edge(SpeechEdge(True, utterance.speech_spans[0][0]))

    def _apply_change(self) -> None:
        if self._next_request and not self._is_speaking:
            self._request, self._next_request = self._next_request, None
            self._cutter.configure(cutting_for(self._request.options))
