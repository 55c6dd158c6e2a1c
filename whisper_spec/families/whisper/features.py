"""Whisper's log-mel spectrogram where the model runs."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from whisper_spec.audio.features import HOP, N_FFT, WINDOW_SAMPLES, Samples, log_mel, mel_filters, power_spectrum

Spectrogram = Callable[[int], Tensor]  # a window's (3000, mel bins), for any number of bins


def spectrogram_of(samples: Samples, device: torch.device) -> Spectrogram:
    """On CUDA, numpy's spectrogram would take longer than the encoder."""
    if device.type == "cuda":
        return torch_spectrogram(samples, device)
    power = power_spectrum(samples)
    return cache(lambda bins: torch.from_numpy(log_mel(power, bins)))


def torch_spectrogram(samples: Samples, device: torch.device) -> Spectrogram:
    padded = torch.from_numpy(np.pad(samples, (0, WINDOW_SAMPLES - len(samples)))).to(device)
    hann = torch.hann_window(N_FFT, dtype=padded.dtype, device=device)
    power = torch.stft(padded, N_FFT, HOP, window=hann, return_complex=True)[:, :-1].abs().square()

    @cache
    def features(bins: int) -> Tensor:
        logs = (power.T @ torch.from_numpy(mel_filters(bins)).to(device).T).clamp(min=1e-10).log10()
        return (logs.maximum(logs.max() - 8) + 4) / 4

    return features
