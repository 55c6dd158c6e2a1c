"""Cutting one channel's stream into windows. The bounds depend on the audio and the options alone."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from whisper_spec.audio.excerpt import Excerpt, choose_cut, to_frames
from whisper_spec.audio.features import WINDOW_SAMPLES, Samples
from whisper_spec.audio.speech import FRAME, SpeechDetector, runs

_MAX_FRAMES = WINDOW_SAMPLES // FRAME
_EARLIEST_CUT = to_frames(18)
_LOOKAHEAD = to_frames(1)
_MARGIN = to_frames(0.6)  # kept around speech, for the soft sounds that the VAD misses
_MIN_SPEECH = to_frames(0.15)


class Cutter:
    """A window is one unbroken stretch, so its times need no mapping. A long pause ends it."""

    def __init__(
        self, first_sample: int, channel: int | None, vad_threshold: float | None, long_pause_seconds: float
    ) -> None:
        self.first_sample = first_sample  # of what is held; no later window starts before it
        self._channel = channel
        self._detector = None if vad_threshold is None else SpeechDetector(vad_threshold)
        self._long_pause = to_frames(long_pause_seconds)
        self._samples = np.zeros(0, np.float32)
        self._speech = np.zeros(0, np.bool_)

    def feed(self, samples: Samples) -> Iterator[Excerpt]:
        self._samples = np.concatenate([self._samples, samples])
        self._detect(len(self._samples) // FRAME)
        while len(self._speech) >= _MAX_FRAMES + _LOOKAHEAD:
            yield from self._cut(finishing=False)

    def finish(self) -> Iterator[Excerpt]:
        self._detect(-(-len(self._samples) // FRAME))
        while len(self._samples):
            yield from self._cut(finishing=True)

    def _detect(self, n_frames: int) -> None:
        if count := n_frames - len(self._speech):
            new = self._samples[len(self._speech) * FRAME : n_frames * FRAME]
            frames = np.pad(new, (0, count * FRAME - len(new))).reshape(count, FRAME)
            found = self._detector(frames) if self._detector else np.ones(count, np.bool_)
            self._speech = np.concatenate([self._speech, found])

    def _cut(self, finishing: bool) -> Iterator[Excerpt]:
        """Uses up some of what is held: leading silence, or one window."""
        held = Excerpt(self.first_sample, self._samples, self._speech if self._detector else None, self._channel)
        spans = runs(self._speech)
        if not spans or spans[0][0] > 2 * _MARGIN:
            self._drop(spans[0][0] - _MARGIN if spans else held.n_frames - (0 if finishing else _MARGIN))
            return
        after_last = np.inf if finishing else held.n_frames
        breaks = (
            end for (_, end), (start, _) in pairwise([*spans, (after_last, 0)]) if start - end >= self._long_pause
        )
        end = resume = min(next(breaks, held.n_frames) + _MARGIN, held.n_frames)
        if min(end * FRAME, len(self._samples)) > WINDOW_SAMPLES:
            end, resume = choose_cut(held.samples, held.speech, _EARLIEST_CUT, _MAX_FRAMES)
        enough = self._detector is None or self._speech[:end].sum() >= _MIN_SPEECH
        self._drop(resume)
        if enough:
            yield held.part(0, end)

    def _drop(self, n_frames: int) -> None:
        self.first_sample += min(n_frames * FRAME, len(self._samples))
        self._samples, self._speech = self._samples[n_frames * FRAME :], self._speech[n_frames:]
