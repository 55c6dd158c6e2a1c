"""Whisper's log-mel spectrogram where the model runs."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from whisper_spec.audio.features import HOP, N_FFT, WINDOW_SAMPLES, Samples, log_mel, mel_filters, power_spectrum
from whisper_spec.backends.hardware import Device
from whisper_spec.backends.interface import Array

Spectrogram = Callable[[int, int | None], Array]  # for a number of mel bins, a window's first frames or all 3,000


def spectrogram_of(samples: Samples, device: Device) -> Spectrogram:
    """On CUDA, numpy's spectrogram would take longer than the encoder."""
    if device.type == "cuda":
        return torch_spectrogram(samples, device)
    return cache(partial(log_mel, power_spectrum(samples)))


def torch_spectrogram(samples: Samples, device: Device) -> Spectrogram:
    import torch

    padded = torch.from_numpy(np.pad(samples, (0, WINDOW_SAMPLES - len(samples)))).to(device)
    hann = torch.hann_window(N_FFT, dtype=padded.dtype, device=device)
    power = torch.stft(padded, N_FFT, HOP, window=hann, return_complex=True)[:, :-1].abs().square()

    @cache
    def features(bins: int, n_frames: int | None) -> Array:
        filters = torch.from_numpy(mel_filters(bins)).to(device)
        logs = (power.T @ filters.T).clamp(min=1e-10).log10()
        return (logs.maximum(logs.max() - 8)[:n_frames] + 4) / 4

    return features
