import numpy as np
import pytest

from whisper_spec.backends.network.loading import WhisperNetwork


@pytest.fixture(scope="module")
def each_window_is_encoded_once():
    """For a module whose tests decode the same few clips in different ways."""
    encode, states = WhisperNetwork.encode, {}

    def remembered(network, features, *options):
        for window in features:
            key = (network.encoder, np.asarray(window).tobytes(), options)
            if key not in states:
                (states[key],) = encode(network, [window], *options)
            yield states[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(WhisperNetwork, "encode", lambda *given: list(remembered(*given)))
        yield
