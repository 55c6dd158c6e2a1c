"""Raw audio that comes in pieces."""

import io
from typing import NamedTuple

import numpy as np
import soundfile

from whisper_spec.audio.features import Samples

_SAMPLE_BYTES = {"PCM_U8": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "ULAW": 1, "ALAW": 1}


class PcmFormat(NamedTuple):
    rate: int
    encoding: str  # by libsndfile's name; little-endian
    channels: int = 1

    @property
    def frame_bytes(self) -> int:
        return _SAMPLE_BYTES[self.encoding] * self.channels


class PcmDecoder:
    """A piece may end in the middle of a sample."""

    def __init__(self, pcm_format: PcmFormat) -> None:
        self.format = pcm_format
        self._rest = b""

    def decode(self, piece: bytes) -> Samples:
        """The mean of the channels: (samples,)."""
        data = self._rest + piece
        n_whole = len(data) - len(data) % self.format.frame_bytes
        self._rest = data[n_whole:]
        if not n_whole:
            return np.zeros(0, np.float32)
        frames, _ = soundfile.read(
            io.BytesIO(data[:n_whole]),
            dtype="float32",
            always_2d=True,
            format="RAW",
            subtype=self.format.encoding,
            endian="LITTLE",
            samplerate=self.format.rate,
            channels=self.format.channels,
        )
        samples: Samples = frames.mean(axis=1)
        return samples
