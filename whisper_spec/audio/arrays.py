"""Audio given as an array or a tensor."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.levels import float_full_scale, integer_full_scale
from whisper_spec.audio.resampler import Resampler
from whisper_spec.errors import AudioError, OptionError

_MAX_CHANNELS = 8
_BLOCK_SECONDS = 10
_MAX_FLOAT32 = float(np.finfo(np.float32).max)


def _as_array(audio: Any) -> np.ndarray:
    if hasattr(audio, "detach"):
        tensor = audio.detach().cpu()
        audio = tensor.float() if tensor.is_floating_point() else tensor
    try:
        array = np.asarray(audio)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "fiu" or array.ndim == 0:
        raise AudioError(
            f"a {type(audio).__name__} is not audio. Give a path, bytes, a binary file or an array of samples"
        )
    return array


def _channels_first(array: np.ndarray) -> np.ndarray:
    if array.ndim == 1 or array.size == 0:
        return array.reshape(1, -1)
    if array.ndim == 2 and (min(array.shape) == 1 or min(array.shape) <= _MAX_CHANNELS < max(array.shape)):
        return array if array.shape[0] <= array.shape[1] else array.T
    raise AudioError(
        f"the shape {array.shape} is ambiguous. Give (samples,), (samples, channels) or (channels, samples), "
        f"with at most {_MAX_CHANNELS} channels"
    )


class ArrayReader:
    def __init__(self, audio: Any, sample_rate: int | None) -> None:
        self._array = array = _channels_first(_as_array(audio))
        self._rate = round(sample_rate or SAMPLE_RATE)
        self.declared_seconds: float | None = array.shape[1] / self._rate
        self.notices: list[str] = []
        low, high = float(array.min(initial=0)), float(array.max(initial=0))
        if not np.isfinite([low, high]).all():
            raise AudioError("the samples hold NaN or infinity. Replace those, for example with numpy.nan_to_num")
        self._centre = 2.0 ** (8 * array.itemsize - 1) if array.dtype.kind == "u" else 0.0
        peak = max(-low, high)
        if array.dtype.kind == "f":
            self._full_scale = float_full_scale(peak)
        elif array.itemsize <= 2 or self._centre:
            self._full_scale = 2.0 ** (8 * array.itemsize - 1)
        else:
            self._full_scale = integer_full_scale(peak)

    def blocks(self) -> Iterator[Samples]:
        resampler = Resampler()
        for start in range(0, self._array.shape[1], _BLOCK_SECONDS * self._rate):
            block = self._array[:, start : start + _BLOCK_SECONDS * self._rate]
            if self._full_scale > _MAX_FLOAT32:  # narrowing first would make infinities
                block = (block / self._full_scale).astype(np.float32)
            else:
                block = (block.astype(np.float32) - self._centre) / self._full_scale
            yield from resampler.feed_samples(block, self._rate)
        yield from resampler.flush()


def check_sample_rate(sample_rate: Any) -> None:
    is_number = isinstance(sample_rate, int | float | np.number)
    if sample_rate is not None and not (is_number and 1000 <= sample_rate <= 1e6):
        raise OptionError(f"sample_rate must be in hertz, from 1,000 to 1,000,000, not {sample_rate!r}.")


def chunk_samples(chunk: Any) -> Samples:
    """A piece of live input as one channel: (samples,). Floats stay as they are, and integers are scaled by their
    type, since a piece says nothing of the whole's level."""
    if isinstance(chunk, bytes | bytearray):
        raise AudioError('bytes do not tell their format. For 16-bit PCM, give numpy.frombuffer(data, "<i2")')
    array = _as_array(chunk)
    if array.ndim == 2 and 1 in array.shape:
        array = array.ravel()
    if array.ndim != 1:
        raise AudioError(f"live input is one channel, (samples,), not {array.shape}. Choose one, or take their mean")
    if array.dtype == np.int64 and array.any() and np.abs(array).max() < 2**31:  # scaled by its type, it is silence
        raise AudioError("a list of integers, or int64, does not tell its scale. For 16-bit PCM, give numpy.int16")
    samples = array.astype(np.float32)
    if array.dtype.kind != "f":
        full_scale = 2.0 ** (8 * array.itemsize - 1)
        centre = full_scale if array.dtype.kind == "u" else 0.0
        samples = (samples - centre) / full_scale
    if not np.isfinite(samples).all():
        raise AudioError("the samples hold NaN or infinity. Replace those, for example with numpy.nan_to_num")
    return samples
