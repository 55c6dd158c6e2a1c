"""Which frames of a stream hold speech."""

import importlib.metadata
import os
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from whisper_spec.audio.background import has_background, without_sustained_sound
from whisper_spec.audio.features import Samples

Flags = NDArray[np.bool_]

FRAME = 512  # samples; 32 ms
_CONTEXT = 64  # samples before each frame, which Silero takes with it
_GAIN_REACH = 12  # frames either side whose peak sets a frame's gain
_TARGET_PEAK = 0.3
_MAX_GAIN = 1000.0
_HOLD_SHARE = 0.7  # of the threshold: speech that has begun goes on above this
_HOLD_SHARE_IN_BACKGROUND = 0.3  # Silero is seldom sure of a covered voice, and seldom this unsure of music
_RECALLED_FRAMES = 24  # as far back as a frame's gain and background reach
_CLEANING_LAG = 3  # frames. The newest cannot be cleaned until more follow: where a step ends, the music leaks through.
_MIN_SURE_FRAMES = 10  # of a covered voice; a drum can pass for a shorter one
_MAX_DOUBTFUL_FRAMES = 94  # 3 s, for which a live cut may wait to learn whether a sound is a voice


def runs(flags: Flags) -> list[tuple[int, int]]:
    """The start and end of each run of True."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


@cache
def _silero_session() -> Any:
    """Found by its path: importing silero_vad would set torch to one thread."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when ONNX Runtime is imported
    import onnxruntime

    path = importlib.metadata.distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # the same bits on any machine size
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


class _Silero:
    """Silero VAD on one signal. Quiet stretches are amplified for it, or it would miss them."""

    def __init__(self) -> None:
        self._state = [np.zeros((1, 1, 128), np.float32)] * 2
        self._context = np.zeros(_CONTEXT, np.float32)

    def probabilities(self, heard: Samples, n_new: int) -> Samples:
        """heard: (n, FRAME), of which the last `n_new` frames are new. Returns (n_new,)."""
        frames = heard[-n_new:]
        centred = heard - heard.mean(axis=1, keepdims=True)
        peaks = np.pad(np.abs(centred).max(axis=1), _GAIN_REACH, mode="edge")
        nearby_peaks = sliding_window_view(peaks, 2 * _GAIN_REACH + 1).max(axis=1)
        gains = _TARGET_PEAK / nearby_peaks[-n_new:].clip(_TARGET_PEAK / _MAX_GAIN)

        samples = np.concatenate([self._context, frames.ravel()])
        self._context = samples[-_CONTEXT:]
        inputs = sliding_window_view(samples, _CONTEXT + FRAME)[::FRAME]
        inputs = (inputs - inputs.mean(axis=1, keepdims=True)) * gains.clip(1)[:, None]
        hidden, cell = self._state
        probabilities, *self._state = _silero_session().run(None, {"input": inputs, "h": hidden, "c": cell})
        return probabilities


class SpeechDetector:
    """For one channel of one stream. Silero misses a voice under music, so wherever it hears nothing in
    sound that never falls quiet, it listens again with the sustained sound taken out."""

    def __init__(self, threshold: float, in_steps: bool = False) -> None:
        """`in_steps`: it gets a few frames at a time, and so judges them beside those that came before."""
        self._threshold = threshold
        self._n_recalled = _RECALLED_FRAMES if in_steps else 0
        self._recalled = np.zeros((0, FRAME), np.float32)
        self._cleaning_lag = _CLEANING_LAG if in_steps else 0
        self._plain = _Silero()
        self._cleaned: _Silero | None = None
        self._is_new = True
        self._speaking = False
        self._sure_frames = 0  # in the run of covered speech that the last frames ended in
        self._doubtful_frames = 0  # the length of that run, while too little of it is sure
        self.n_late_frames = 0  # just before the last call's frames, and shown by them to be speech after all

    @property
    def is_undecided(self) -> bool:
        """Whether the last frames may yet turn out to be speech."""
        return 0 < self._doubtful_frames <= _MAX_DOUBTFUL_FRAMES

    def __call__(self, frames: Samples) -> Flags:
        """frames: (n, FRAME). Returns (n,)."""
        n_new = len(frames)
        heard = np.concatenate([self._recalled, frames])
        self._recalled = heard[max(len(heard) - self._n_recalled, 0) :]

        background = has_background(heard)[-n_new:]
        if self._is_new and background[0] and background.mean() > 0.5:
            self._plain.probabilities(heard, n_new)  # from a cold start it takes a second of music for speech
        self._is_new = False
        probabilities = self._plain.probabilities(heard, n_new)
        speech = self._clear_speech(probabilities)
        in_doubt = background & ~speech
        if not in_doubt.any():
            self.n_late_frames = self._doubtful_frames if speech[0] else 0
            self._sure_frames = _MIN_SURE_FRAMES if speech[-1] else 0
            self._doubtful_frames = 0
            return speech
        cleaned_frames = without_sustained_sound(heard[-n_new - _GAIN_REACH - self._cleaning_lag :])
        cleaned_frames = cleaned_frames[: max(len(cleaned_frames) - self._cleaning_lag, n_new)]
        if self._cleaned is None:
            self._cleaned = _Silero()
            self._cleaned.probabilities(cleaned_frames, n_new)
        cleaned = self._cleaned.probabilities(cleaned_frames, n_new)
        return speech | (in_doubt & self._covered_speech(np.maximum(probabilities, cleaned)))

    def _clear_speech(self, probabilities: Samples) -> Flags:
        speech = np.empty(len(probabilities), np.bool_)
        for index, probability in enumerate(probabilities.tolist()):
            needed = self._threshold * (_HOLD_SHARE if self._speaking else 1)
            speech[index] = self._speaking = probability >= needed
        return speech

    def _covered_speech(self, probabilities: Samples) -> Flags:
        """The runs of possible speech that hold enough that is sure."""
        speech = np.zeros(len(probabilities), np.bool_)
        sure_before, doubtful_before = self._sure_frames, self._doubtful_frames
        self._sure_frames = self._doubtful_frames = self.n_late_frames = 0
        for start, end in runs(probabilities >= self._threshold * _HOLD_SHARE_IN_BACKGROUND):
            sure_frames = int((probabilities[start:end] >= self._threshold).sum())
            earlier_frames = 0
            if start == 0:
                sure_frames += sure_before
                earlier_frames = doubtful_before
            is_speech = sure_frames >= _MIN_SURE_FRAMES
            if is_speech:
                speech[start:end] = True
                self.n_late_frames += earlier_frames
            if end == len(probabilities):
                self._sure_frames = sure_frames
                self._doubtful_frames = 0 if is_speech else earlier_frames + end - start
        return speech
