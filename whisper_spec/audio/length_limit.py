"""Refusing a recording that is too long, with no pass over it for just that."""

from collections.abc import Iterator
from dataclasses import dataclass

from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.source import Reader
from whisper_spec.errors import WhisperSpecError


class TooLongError(WhisperSpecError):
    """A recording is over its `LengthLimit`."""


@dataclass(frozen=True)
class LengthLimit:
    seconds: float
    counts_channels: bool = False

    def check(self, seconds: float) -> None:
        if seconds > self.seconds:
            counted = ", counting each channel" if self.counts_channels else ""
            raise TooLongError(f"The recording is over the limit of {self.seconds / 60:g} minutes{counted}.")


class LimitedReader:
    """A reader that raises as soon as it is known to be too long. A header may be absent or wrong."""

    def __init__(self, reader: Reader, limit: LengthLimit) -> None:
        self.declared_seconds = reader.declared_seconds
        self.notices = reader.notices
        self._reader = reader
        self._limit = limit

    def blocks(self) -> Iterator[Samples]:
        n_samples = 0
        for block in self._reader.blocks():
            n_channels = len(block) if self._limit.counts_channels else 1
            if not n_samples:
                self._limit.check(n_channels * (self.declared_seconds or 0))
            n_samples += n_channels * block.shape[1]
            self._limit.check(n_samples / SAMPLE_RATE)
            yield block
