"""Fixtures that spare the suite from running an encoder twice on the same sound."""

import gc
import os

import numpy as np
import pytest

from whisper_spec.backends.network.calibration import padding_states
from whisper_spec.backends.network.loading import WhisperNetwork


@pytest.fixture(scope="module")
def each_window_is_encoded_once():
    """For a module whose tests decode the same few clips in different ways, and are not about the encoder."""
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


@pytest.fixture(scope="session", autouse=True)
def each_encoders_padding_is_measured_once():
    """Many tests load a copy of a stock encoder. One that watches the measuring has a cache folder of its own."""
    usual_cache, states = os.environ["WHISPER_SPEC_CACHE"], {}

    def remembered(encoder):
        if os.environ.get("WHISPER_SPEC_CACHE") != usual_cache:
            return padding_states(encoder)
        (fingerprint,) = encoder.whole([np.ones((4, encoder.shape.num_mel_bins), np.float32)])
        key = encoder.shape.max_source_positions, encoder.operations.numpy(fingerprint).tobytes()
        if key not in states:
            states[key] = padding_states(encoder)
        return states[key]

    with pytest.MonkeyPatch.context() as patch:
        for caller in ("backends.network.loading", "distillation.labelling"):
            patch.setattr(f"whisper_spec.{caller}.padding_states", remembered)
        yield


def pytest_collection_finish():
    """What the test modules imported stays to the end, and would only slow each collection of garbage."""
    gc.freeze()
