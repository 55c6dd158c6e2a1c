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
    power = torch_power_spectrum(padded)
    return cache(lambda bins, n_frames: torch_log_mel(power, bins)[:n_frames])


def torch_power_spectrum(samples: Array) -> Array:
    """Returns (frequencies, frames)."""
    import torch

    hann = torch.hann_window(N_FFT, dtype=samples.dtype, device=samples.device)
    return torch.stft(samples, N_FFT, HOP, window=hann, return_complex=True)[..., :-1].abs().square()


def torch_log_mel(power: Array, bins: int) -> Array:
    """Returns (frames, bins)."""
    import torch

    filters = torch.from_numpy(mel_filters(bins)).to(power.device)
    logs = (power.mT @ filters.T).clamp(min=1e-10).log10()
    return (logs.maximum(logs.max() - 8) + 4) / 4
