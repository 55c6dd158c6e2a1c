"""Whisper's log-mel spectrogram. It uses no BLAS and no threads, so its bits never depend on either."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]

SAMPLE_RATE = 16_000
WINDOW_SAMPLES = 30 * SAMPLE_RATE
HOP = 160
N_FFT = 400
_BLOCK_FRAMES = 64  # transformed at once; so few stay in the processor's cache
_HANN = np.hanning(N_FFT + 1)[:-1].astype(np.float32)


@cache
def mel_filters(n_mels: int) -> Samples:
    """Slaney's filters, as librosa gives them, without the seconds that its import takes: (n_mels, bins)."""
    log_step = np.log(6.4) / 27  # the scale is linear up to 1 kHz, which is mel 15
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2 / 1000) / log_step, n_mels + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * log_step))[:, None]
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(N_FFT, 1 / SAMPLE_RATE)
    triangles = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre)).clip(0)
    return (triangles * 2 / (high - low)).astype(np.float32)


def power_spectrum(samples: Samples) -> Samples:
    """Of at most 30 s, padded to that: (bins, frames), without the frames that hold only padding."""
    n_zeros = min(WINDOW_SAMPLES - len(samples), N_FFT)  # no frame with sound reaches further
    padded = np.pad(np.pad(samples, (0, n_zeros)), N_FFT // 2, mode="reflect")
    n_frames = min((len(samples) + N_FFT // 2) // HOP + 1, WINDOW_SAMPLES // HOP)
    frames = np.lib.stride_tricks.sliding_window_view(padded, N_FFT)[::HOP][:n_frames]
    power = np.empty((N_FFT // 2 + 1, n_frames), np.float32)
    for first in range(0, n_frames, _BLOCK_FRAMES):
        spectrum = np.fft.rfft(frames[first : first + _BLOCK_FRAMES] * _HANN)
        power[:, first : first + _BLOCK_FRAMES] = (spectrum.real**2 + spectrum.imag**2).T
    return power


def log_mel(power: Samples, n_mels: int, n_frames: int | None = None) -> Samples:
    """power: (bins, frames). Returns (3000, n_mels), or the first `n_frames`, which must hold all the sound."""
    mel = np.zeros((n_mels, n_frames or WINDOW_SAMPLES // HOP), np.float32)
    for band, weights in zip(mel, mel_filters(n_mels), strict=True):
        for frequency in np.flatnonzero(weights):
            band[: power.shape[1]] += weights[frequency] * power[frequency]
    logs = np.log10(np.maximum(mel, 1e-10))
    return np.ascontiguousarray(((np.maximum(logs, logs.max() - 8) + 4) / 4).T)
