"""Whispered speech: where a sound has no pitch, and the signal with one put in."""

import numpy as np
from numpy.typing import NDArray

from whisper_spec.audio.features import Samples

_PITCH_LAGS = slice(40, 267)  # samples: 400 to 60 Hz
_PITCH_BAND = slice(3, 256)  # bins of a transform of two frames' length: 50 to 4,000 Hz
_VOICED = 0.3  # of the autocorrelation. Half the frames of ordinary speech reach it, and one in 200 of a whisper.
_ECHO_SAMPLES = 110  # a pitch of 145 Hz
_ECHO_GAINS = (0.8, 0.64, 0.51)


def is_voiced(frames: Samples) -> NDArray[np.bool_]:
    """frames: (n, samples). The spectrum is not squared, so that one strong formant does not pass for a pitch."""
    n_samples = frames.shape[1]
    tapered = frames * np.hanning(n_samples).astype(np.float32)
    magnitudes = np.zeros((len(frames), n_samples + 1), np.float32)
    magnitudes[:, _PITCH_BAND] = np.abs(np.fft.rfft(tapered, 2 * n_samples)[:, _PITCH_BAND])
    correlation = np.fft.irfft(magnitudes)
    return correlation[:, _PITCH_LAGS].max(axis=1) > _VOICED * correlation[:, 0]


def with_pitch(frames: Samples) -> Samples:
    """Evenly spaced echoes give a whisper the harmonics that Silero listens for. Breath and rustling get them too,
    but lack a voice's moving formants. frames: (n, samples)."""
    samples = frames.ravel()
    echoed = samples.copy()
    for number, gain in enumerate(_ECHO_GAINS, 1):
        delay = number * _ECHO_SAMPLES
        echoed[delay:] += gain * samples[:-delay]
    return echoed.reshape(frames.shape)
