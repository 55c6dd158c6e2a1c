"""Decoded frames as samples at 16 kHz."""

from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from whisper_spec.audio.features import SAMPLE_RATE, Samples


class Resampler:
    """To 16 kHz float, through changes of rate, sample format and channel count."""

    def __init__(self) -> None:
        self._form: tuple[Any, ...] = ()
        self._resampler: Any = None
        self._n_channels = 0

    def feed(self, frame: av.AudioFrame) -> Iterator[Samples]:
        form = (frame.sample_rate, frame.format.name, frame.layout.name)
        if form != self._form:
            yield from self.flush()
            self._form = form
            self._n_channels = len(frame.layout.channels)
            self._resampler = av.AudioResampler("flt", frame.layout, SAMPLE_RATE)
        frame.pts = None
        yield from self._arrays(frame)

    def feed_samples(self, block: Samples, rate: int) -> Iterator[Samples]:
        """block: (channels, samples). The result does not depend on where blocks end."""
        if rate == SAMPLE_RATE:
            yield block
        elif block.size:
            frame = av.AudioFrame.from_ndarray(block.T.reshape(1, -1).copy(), "flt", f"{len(block)}C")
            frame.sample_rate = rate
            yield from self.feed(frame)

    def flush(self) -> Iterator[Samples]:
        if self._form:
            yield from self._arrays(None)
        self._form = ()

    def _arrays(self, frame: av.AudioFrame | None) -> Iterator[Samples]:
        for converted in self._resampler.resample(frame):
            n_values = converted.samples * self._n_channels
            interleaved = np.frombuffer(converted.planes[0], np.float32, n_values)  # to_ndarray is far slower
            yield interleaved.copy().reshape(-1, self._n_channels).T
