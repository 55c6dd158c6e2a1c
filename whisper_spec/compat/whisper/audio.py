"""`whisper.audio`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from whisper_spec.audio import features
from whisper_spec.audio.source import Audio
from whisper_spec.compat.samples import check_rate, read_samples
from whisper_spec.families.whisper.features import torch_log_mel, torch_power_spectrum

if TYPE_CHECKING:
    from torch import Tensor

SAMPLE_RATE = features.SAMPLE_RATE
N_FFT = features.N_FFT
HOP_LENGTH = features.HOP
N_SAMPLES = features.WINDOW_SAMPLES
CHUNK_LENGTH = N_SAMPLES // SAMPLE_RATE
N_FRAMES = N_SAMPLES // HOP_LENGTH
N_SAMPLES_PER_TOKEN = 2 * HOP_LENGTH
FRAMES_PER_SECOND = SAMPLE_RATE // HOP_LENGTH
TOKENS_PER_SECOND = SAMPLE_RATE // N_SAMPLES_PER_TOKEN


def load_audio(file: Audio, sr: int = SAMPLE_RATE) -> features.Samples:
    """Returns (samples,) in float32."""
    check_rate("sr", sr)
    return read_samples(file)


def log_mel_spectrogram(audio: Any, n_mels: int = 80, padding: int = 0, device: Any = None) -> "Tensor":
    """Of a file, an array or a tensor, with `padding` zeros after it. Returns (n_mels, frames)."""
    import torch

    samples = torch.as_tensor(audio if hasattr(audio, "shape") else load_audio(audio), device=device)
    power = torch_power_spectrum(torch.nn.functional.pad(samples.float(), (0, padding)))
    return torch_log_mel(power, n_mels).mT


def pad_or_trim(array: Any, length: int = N_SAMPLES, *, axis: int = -1) -> Any:
    """An array or a tensor at that length along `axis`, with zeros at its end."""
    shape = list(array.shape)
    kept = [slice(None)] * len(shape)
    kept[axis] = slice(min(shape[axis], length))
    shape[axis] = length
    result = np.zeros(shape, array.dtype) if isinstance(array, np.ndarray) else array.new_zeros(shape)
    result[tuple(kept)] = array[tuple(kept)]
    return result
