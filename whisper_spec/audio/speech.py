"""Which frames of a stream hold speech."""

import importlib.metadata
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from whisper_spec.audio.features import Samples

FRAME = 512  # samples; 32 ms
_CONTEXT = 64  # samples before each frame, which Silero takes with it
_GAIN_REACH = 12  # frames either side whose peak sets a frame's gain
_TARGET_PEAK = 0.3
_MAX_GAIN = 1000.0


@cache
def _silero() -> Any:
    """Found by its path: importing silero_vad would set torch to one thread."""
    import onnxruntime

    path = importlib.metadata.distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # the same bits on any machine size
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


class SpeechDetector:
    """Silero VAD for one channel of one stream. Quiet stretches are amplified for it, or it would miss them."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._state = [np.zeros((1, 1, 128), np.float32)] * 2
        self._context = np.zeros(_CONTEXT, np.float32)
        self._speaking = False

    def __call__(self, frames: Samples) -> NDArray[np.bool_]:
        """frames: (n, FRAME). Returns (n,)."""
        centred = frames - frames.mean(axis=1, keepdims=True)
        peaks = np.pad(np.abs(centred).max(axis=1), _GAIN_REACH, mode="edge")
        gains = _TARGET_PEAK / sliding_window_view(peaks, 2 * _GAIN_REACH + 1).max(axis=1).clip(
            _TARGET_PEAK / _MAX_GAIN
        )
        samples = np.concatenate([self._context, frames.ravel()])
        self._context = samples[-_CONTEXT:]
        inputs = sliding_window_view(samples, _CONTEXT + FRAME)[::FRAME]
        inputs = (inputs - inputs.mean(axis=1, keepdims=True)) * gains.clip(1)[:, None]
        probabilities, *self._state = _silero().run(None, {"input": inputs, "h": self._state[0], "c": self._state[1]})

        speech = np.empty(len(frames), np.bool_)
        for i, probability in enumerate(probabilities.tolist()):
            speech[i] = self._speaking = probability >= self._threshold * (0.7 if self._speaking else 1)
        return speech
