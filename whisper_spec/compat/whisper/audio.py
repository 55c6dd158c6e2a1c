"""`whisper.audio`."""

from typing import Any

import numpy as np

from whisper_spec.audio import features
from whisper_spec.audio.source import Audio
from whisper_spec.compat.arguments import left_out
from whisper_spec.compat.samples import check_rate, read_samples
from whisper_spec.compat.whisper.decoding import FROM_SAMPLES

SAMPLE_RATE = features.SAMPLE_RATE
N_FFT = features.N_FFT
HOP_LENGTH = features.HOP
N_SAMPLES = features.WINDOW_SAMPLES
CHUNK_LENGTH = N_SAMPLES // SAMPLE_RATE
N_FRAMES = N_SAMPLES // HOP_LENGTH
N_SAMPLES_PER_TOKEN = 2 * HOP_LENGTH
FRAMES_PER_SECOND = SAMPLE_RATE // HOP_LENGTH
TOKENS_PER_SECOND = SAMPLE_RATE // N_SAMPLES_PER_TOKEN

log_mel_spectrogram = left_out("log_mel_spectrogram", FROM_SAMPLES)


def load_audio(file: Audio, sr: int = SAMPLE_RATE) -> features.Samples:
    """Returns (samples,) in float32."""
    check_rate("sr", sr)
    return read_samples(file)


def pad_or_trim(array: Any, length: int = N_SAMPLES, *, axis: int = -1) -> Any:
    """An array or a tensor at that length along `axis`, with zeros at its end."""
    shape = list(array.shape)
    kept = [slice(None)] * len(shape)
    kept[axis] = slice(min(shape[axis], length))
    shape[axis] = length
    result = np.zeros(shape, array.dtype) if isinstance(array, np.ndarray) else array.new_zeros(shape)
    result[tuple(kept)] = array[tuple(kept)]
    return result
