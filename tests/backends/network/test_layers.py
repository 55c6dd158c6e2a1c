import numpy as np
import pytest

from tests.support.speech import sample
from whisper_spec.backends.hardware import CPU
from whisper_spec.families.whisper.features import spectrogram_of


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_windows_encode_together_as_they_do_alone(model_pair, precision):
    encoder = model_pair(precision, model="tiny").target.network.encoder
    mels = [spectrogram_of(sample(name), CPU)(80, None) for name in ("weather.flac", "hello.wav")]
    alone = np.stack([encoder.whole([mel])[0] for mel in mels])
    np.testing.assert_allclose(np.stack(encoder.whole(mels)), alone, atol=0 if precision == "int8" else 1e-3, rtol=0)
