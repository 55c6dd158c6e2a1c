import pytest
import torch

from tests.support.speech import sample
from whisper_spec.families.whisper.features import spectrogram_of, torch_spectrogram


@pytest.mark.parametrize("bins", [80, 128])
def test_torch_gives_the_same_features(bins):
    audio, cpu = sample("weather.flac"), torch.device("cpu")
    torch.testing.assert_close(torch_spectrogram(audio, cpu)(bins), spectrogram_of(audio, cpu)(bins), atol=1e-3, rtol=0)
