"""Windows from sound that is still coming in."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from whisper_spec.audio.cutter import Cutter
from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.resampler import Resampler
from whisper_spec.audio.stream import cutting_for
from whisper_spec.errors import WhisperSpecError
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.source import Cut

_MAX_WAITING_CUTS = 8


class SpeechEdge(NamedTuple):
    """Each utterance starts, stops, and then gets one final update."""

    is_start: bool
    seconds: float


class LiveSource:
    """It cuts as a file is cut with the same `pause`. Any thread may feed and finish it."""

    def __init__(self, options: DecodeOptions, sample_rate: int) -> None:
        self.duration = 0.0  # of what was fed
        self.declared_seconds: float | None = None
        self.notices: list[str] = []
        self.error: WhisperSpecError | None = None
        self.edges: deque[SpeechEdge] = deque()
        self._rate = sample_rate
        self._resampler = Resampler()
        self._cutter = Cutter(0, None, cutting_for(options))
        self._chunks: deque[Samples | None] = deque()  # None ends them
        self._cuts: deque[Cut] = deque()
        self._n_fed = 0
        self._is_speaking = False
        self._is_closed = False

    @property
    def waiting_seconds(self) -> float:
        """Of sound that is neither in a window yet nor passed over as silence."""
        cuts = self._cuts.copy()
        first_sample = cuts[0].audio.first_sample if cuts else self._cutter.first_sample
        return max(self.duration - first_sample / SAMPLE_RATE, 0.0)

    def feed(self, samples: Samples) -> None:
        """samples: (samples,), which it keeps."""
        self._n_fed += len(samples)
        self.duration = self._n_fed / self._rate
        self._chunks.extend(samples[start : start + self._rate] for start in range(0, len(samples), self._rate))

    def finish(self) -> None:
        self._chunks.append(None)

    def find_speech(self) -> None:
        """In what was fed, up to a few utterances ahead of the model."""
        while self._chunks and len(self._cuts) < _MAX_WAITING_CUTS and not self._is_closed:
            chunk = self._chunks.popleft()
            blocks = self._resampler.flush() if chunk is None else self._resampler.feed_samples(chunk[None], self._rate)
            for (samples,) in blocks:
                self._keep(self._cutter.feed(samples))
            if chunk is None:
                self._keep(self._cutter.finish())
                self._is_closed = True
            elif not self._is_speaking and (utterance := self._cutter.unfinished()):
                self._start(utterance)

    def take(self) -> Cut | None:
        self.find_speech()
        return self._cuts.popleft() if self._cuts else None

    def unfinished(self) -> Excerpt | None:
        """The utterance under way."""
        return None if self._is_closed else self._cutter.unfinished()

    def has_ended(self) -> bool:
        return self._is_closed and not self._cuts

    def close(self) -> None:
        self._is_closed = True
        self._chunks.clear()
        self._cuts.clear()

    def _keep(self, excerpts: Iterable[Excerpt]) -> None:
        for excerpt in excerpts:
            if not self._is_speaking:
                self._start(excerpt)
            self._is_speaking = False
            self.edges.append(SpeechEdge(False, excerpt.speech_spans[-1][1]))
            self._cuts.append(Cut(excerpt, self._cutter.first_sample / SAMPLE_RATE))

    def _start(self, utterance: Excerpt) -> None:
        self._is_speaking = True
        self.edges.append(SpeechEdge(True, utterance.speech_spans[0][0]))
