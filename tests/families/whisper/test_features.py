import numpy as np
import pytest

from tests.support.speech import RATE, sample
from whisper_spec.backends.hardware import CPU
from whisper_spec.families.whisper.features import spectrogram_of, torch_spectrogram


@pytest.mark.parametrize("n_frames", [None, 2000])
@pytest.mark.parametrize("bins", [80, 128])
def test_torch_gives_the_same_features(bins, n_frames):
    audio = sample("weather.flac")
    found = torch_spectrogram(audio, CPU)(bins, n_frames).numpy()
    np.testing.assert_allclose(found, spectrogram_of(audio, CPU)(bins, n_frames), atol=1e-3, rtol=0, strict=True)


def test_short_features_are_the_start_of_the_whole_windows():
    spectrogram = spectrogram_of(sample("weather.flac")[: 2 * RATE], CPU)
    np.testing.assert_array_equal(spectrogram(80, 250), spectrogram(80, None)[:250])
