import librosa
import numpy as np
import pytest
from transformers import WhisperFeatureExtractor

from tests.support.speech import RATE, sample
from whisper_spec.audio.features import log_mel, mel_filters, power_spectrum


@pytest.mark.parametrize("n_mels", [80, 128])
def test_the_mel_filters_are_librosas(n_mels):
    np.testing.assert_allclose(mel_filters(n_mels), librosa.filters.mel(sr=RATE, n_fft=400, n_mels=n_mels), atol=1e-7)


@pytest.mark.parametrize(("length", "n_mels"), [(1, 80), (50_001, 80), (30 * RATE - 7, 128), (30 * RATE, 80)])
def test_features_are_transformers(length, n_mels):
    audio = sample("lighthouse.mp3")[RATE : RATE + length]
    expected = WhisperFeatureExtractor(n_mels)(audio, sampling_rate=RATE).input_features[0].T
    np.testing.assert_allclose(log_mel(power_spectrum(audio), n_mels), expected, atol=2e-4)
