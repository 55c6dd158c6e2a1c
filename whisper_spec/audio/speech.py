"""Which frames of a stream hold speech."""

import importlib.metadata
import os
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from whisper_spec.audio.features import Samples

Flags = NDArray[np.bool_]

FRAME = 512  # samples; 32 ms
_CONTEXT = 64  # samples before each frame, which Silero takes with it
_GAIN_REACH = 12  # frames either side whose peak sets a frame's gain
_TARGET_PEAK = 0.3
_MAX_GAIN = 1000.0
_TALKER_FRAMES = 1400  # the latest 45 s of speech give the talkers' level
_TALK_SHARE = 0.25  # of that level: 12 dB down
_TALK_THRESHOLD_SHARE = 0.4  # of the threshold, for sound that is as loud as that and rises out of quiet
_FAINT_SHARE = 0.03  # of that level: 30 dB down. Silero does not listen again to fainter sound.
_INAUDIBLE_SHARE = 0.003  # 50 dB down: noise on the line, whatever it sounds like when amplified
_HOLD_SHARE = 0.7  # of the threshold: speech that has begun goes on above this
_CERTAIN = 0.9
_CERTAIN_IN_STEPS = 0.7  # a word's gain cannot wait for its peak, and Silero is then less sure of a short one
_COLD_FRAMES = 2  # ignored for certainty at a stream's start, where Silero is sure even of a drum beat
_HIDDEN_HOLD_SHARE = 0.3  # Silero is seldom sure of a covered voice, and seldom this unsure of music
_RECALLED_FRAMES = 24  # as far back as a frame's gain and background reach
_CLEANING_LAG = 3  # frames. The newest cannot be cleaned until more follow: where a step ends, the music leaks through.
_MIN_COVERED_FRAMES = 10  # a drum can pass for a shorter covered voice
_MIN_WHISPERED_FRAMES = 16  # knocking can pass for a shorter whisper
_VOICELESS_FRAMES = 32  # only after this long with no pitch is a sound tried as a whisper
_MAX_DOUBTFUL_FRAMES = 94  # 3 s, for which a live cut may wait to learn whether a sound is a voice
_TAPER = np.sqrt(np.hanning(2 * FRAME + 1)[:-1]).astype(np.float32)  # its square sums to one at a hop of a frame
_SUSTAIN_REACH = 8  # frames either side. A note holds its pitch for that half second, and a voice does not.
_GAP_REACH = 24  # frames either side. Speech alone falls quiet at some point of that second and a half.
_GAP_DEPTH = 0.12  # of the loudest level nearby: 18 dB down
_PITCH_LAGS = slice(40, 267)  # samples: 400 to 60 Hz
_PITCH_BAND = slice(3, 256)  # bins of a transform of two frames' length: 50 to 4,000 Hz
_VOICED = 0.3  # of the autocorrelation. Half the frames of ordinary speech reach it, and one in 200 of a whisper.
_ECHO_SAMPLES = 110  # a pitch of 145 Hz
_ECHO_GAINS = (0.8, 0.64, 0.51)


def runs(flags: Flags) -> list[tuple[int, int]]:
    """The start and end of each run of True."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def neighbours(values: np.ndarray, reach: int, padding: Any, axis: int = 0) -> np.ndarray:
    """Each value with `reach` others on either side, along a new last axis. padding: a mode of `numpy.pad`."""
    widths = [(0, 0)] * values.ndim
    widths[axis] = (reach, reach)
    return sliding_window_view(np.pad(values, widths, padding), 2 * reach + 1, axis=axis)


def onnx_session(path: object) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when ONNX Runtime is imported
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # the same bits on any machine size
    options.log_severity_level = 4  # what fails is raised, and need not be printed too
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


@cache
def _silero_session() -> Any:
    """Found by its path: importing silero_vad would set torch to one thread."""
    package = importlib.metadata.distribution("silero-vad")
    return onnx_session(package.locate_file("silero_vad/data/silero_vad_16k_sequence.onnx"))


def _nearby_peaks(by_frame: Samples) -> Samples:
    return neighbours(by_frame, _GAIN_REACH, "edge").max(axis=1)


def _has_background(frames: Samples) -> Flags:
    """Which frames lie in sound that never falls quiet. frames: (n, FRAME)."""
    levels = neighbours(frames.std(axis=1), _GAP_REACH, "symmetric")
    return levels.min(axis=1) > _GAP_DEPTH * levels.max(axis=1)


def _without_sustained_sound(frames: Samples) -> Samples:
    """Takes from each frequency its median over time, which is what notes and hum put there. frames: (n, FRAME)."""
    padded = np.pad(frames.ravel(), FRAME, mode="symmetric")
    spectra = np.fft.rfft(sliding_window_view(padded, 2 * FRAME)[::FRAME] * _TAPER)
    magnitudes = np.abs(spectra)
    sustained = np.sort(neighbours(magnitudes, _SUSTAIN_REACH, "symmetric"), axis=2)[..., _SUSTAIN_REACH]
    kept_share = (magnitudes - sustained).clip(0) / (magnitudes + 1e-12)
    halves = np.fft.irfft(spectra * kept_share) * _TAPER
    return (halves[:-1, FRAME:] + halves[1:, :FRAME]).astype(np.float32)


class _Silero:
    """Silero VAD on one signal. Quiet stretches are amplified for it, or it would miss them."""

    def __init__(self) -> None:
        self._state = [np.zeros((1, 1, 128), np.float32)] * 2
        self._context = np.zeros(_CONTEXT, np.float32)

    def probabilities(self, heard: Samples, n_new: int) -> Samples:
        """heard: (n, FRAME), of which the last `n_new` frames are new. Returns (n_new,)."""
        frames = heard[-n_new:]
        centred = heard - heard.mean(axis=1, keepdims=True)
        nearby_peaks = _nearby_peaks(np.abs(centred).max(axis=1))
        gains = _TARGET_PEAK / nearby_peaks[-n_new:].clip(_TARGET_PEAK / _MAX_GAIN)

        samples = np.concatenate([self._context, frames.ravel()])
        self._context = samples[-_CONTEXT:]
        inputs = sliding_window_view(samples, _CONTEXT + FRAME)[::FRAME]
        inputs = (inputs - inputs.mean(axis=1, keepdims=True)) * gains.clip(1)[:, None]
        hidden, cell = self._state
        probabilities, *self._state = _silero_session().run(None, {"input": inputs, "h": hidden, "c": cell})
        return probabilities


class _HiddenSpeech:
    """Speech that Silero is seldom sure of: the runs of possible speech that hold enough sure frames."""

    def __init__(self, threshold: float, min_sure_frames: int) -> None:
        self.threshold = threshold
        self._min_sure_frames = min_sure_frames
        self._sure_frames = 0  # in the run that the last frames ended in
        self._doubtful_frames = 0  # the length of that run, while too little of it is sure
        self.n_late_frames = 0  # see `SpeechDetector.n_late_frames`

    @property
    def is_undecided(self) -> bool:
        return 0 < self._doubtful_frames <= _MAX_DOUBTFUL_FRAMES

    def __call__(self, probabilities: Samples) -> Flags:
        speech = np.zeros(len(probabilities), np.bool_)
        sure_before, doubtful_before = self._sure_frames, self._doubtful_frames
        self._sure_frames = self._doubtful_frames = self.n_late_frames = 0
        for start, end in runs(probabilities >= self.threshold * _HIDDEN_HOLD_SHARE):
            sure_frames = int((probabilities[start:end] >= self.threshold).sum())
            earlier_frames = 0
            if start == 0:
                sure_frames += sure_before
                earlier_frames = doubtful_before
            is_speech = sure_frames >= self._min_sure_frames
            if is_speech:
                speech[start:end] = True
                self.n_late_frames += earlier_frames
            if end == len(probabilities):
                self._sure_frames = sure_frames
                self._doubtful_frames = 0 if is_speech else earlier_frames + end - start
        return speech

    def pass_over(self, speech: Flags) -> None:
        """For frames in which no voice can be hidden."""
        self.n_late_frames = self._doubtful_frames if speech[0] else 0
        self._sure_frames = self._min_sure_frames if speech[-1] else 0
        self._doubtful_frames = 0


class Detection(NamedTuple):
    speech: Flags
    certain: Flags  # Silero is surer of these frames than it mostly is of a knock or a note


class SpeechDetector:
    """For one channel of one stream. Silero misses a voice under music, and much of a whisper, so it listens again:
    with the sustained sound taken out where that never falls quiet, and with a pitch put in where there is none."""

    def __init__(self, threshold: float, in_steps: bool = False) -> None:
        """`in_steps`: it gets a few frames at a time, and so judges them beside those that came before."""
        self._threshold = threshold
        self._certain = _CERTAIN_IN_STEPS if in_steps else _CERTAIN
        self._n_recalled = _RECALLED_FRAMES if in_steps else 0
        self._recalled = np.zeros((0, FRAME), np.float32)
        self._cleaning_lag = _CLEANING_LAG if in_steps else 0
        self._plain = _Silero()
        self._cleaned: _Silero | None = None
        self._pitched = _Silero()
        self._covered = _HiddenSpeech(threshold, _MIN_COVERED_FRAMES)
        self._whispered = _HiddenSpeech(threshold, _MIN_WHISPERED_FRAMES)
        self._recent_voicing = np.zeros(_VOICELESS_FRAMES, np.bool_)
        self._is_new = True
        self._speaking = False
        self._speech_levels = np.zeros(0, np.float32)
        self.talker_level = 0.0  # of the louder frames of speech; 0 until there is some

    def set_threshold(self, threshold: float) -> None:
        self._threshold = self._covered.threshold = self._whispered.threshold = threshold

    @property
    def is_undecided(self) -> bool:
        """Whether the last frames may yet turn out to be speech."""
        return self._covered.is_undecided or self._whispered.is_undecided

    @property
    def n_late_frames(self) -> int:
        """How many frames before those of the last call have now turned out to be speech."""
        return max(self._covered.n_late_frames, self._whispered.n_late_frames)

    def __call__(self, frames: Samples) -> Detection:
        """frames: (n, FRAME). Returns (n,) of each."""
        n_new = len(frames)
        heard = np.concatenate([self._recalled, frames])
        self._recalled = heard[max(len(heard) - self._n_recalled, 0) :]

        background = _has_background(heard)[-n_new:]
        if self._is_new and background[0] and background.mean() > 0.5:
            self._plain.probabilities(heard, n_new)  # from a cold start it takes a second of music for speech
        probabilities = self._plain.probabilities(heard, n_new)
        levels = heard.std(axis=1)
        is_beside_quiet = -_nearby_peaks(-levels) < _FAINT_SHARE * self.talker_level
        is_like_talk = is_beside_quiet & (levels >= _TALK_SHARE * self.talker_level)
        clear = self._clear_speech(probabilities, is_like_talk[-n_new:])
        self._follow_talkers(levels[-n_new:][clear])
        nearby_levels = _nearby_peaks(levels)[-n_new:]
        clear &= nearby_levels >= _INAUDIBLE_SHARE * self.talker_level
        is_loud = nearby_levels >= _FAINT_SHARE * self.talker_level
        certain = clear & (probabilities >= self._certain)
        if self._is_new:
            certain[:_COLD_FRAMES] = False
        covered = self._covered_speech(heard, probabilities, clear, background & is_loud)
        whispered = self._whispered_speech(heard, probabilities, is_loud)
        self._is_new = False
        return Detection(clear | covered | whispered, certain)

    def _follow_talkers(self, levels: Samples) -> None:
        if len(levels):
            self._speech_levels = np.concatenate([self._speech_levels, levels])[-_TALKER_FRAMES:]
            self.talker_level = float(np.percentile(self._speech_levels, 95))

    def _clear_speech(self, probabilities: Samples, is_like_talk: Flags) -> Flags:
        """Over a row of single words, as in dictation, Silero grows less sure of each. Their level makes up for it."""
        speech = np.empty(len(probabilities), np.bool_)
        for index, probability in enumerate(probabilities.tolist()):
            share = _HOLD_SHARE if self._speaking else 1
            needed = self._threshold * (_TALK_THRESHOLD_SHARE if is_like_talk[index] else share)
            speech[index] = self._speaking = probability >= needed
        return speech

    def _covered_speech(self, heard: Samples, probabilities: Samples, clear: Flags, background: Flags) -> Flags:
        n_new = len(probabilities)
        in_doubt = background & ~clear
        if not in_doubt.any():
            self._covered.pass_over(clear)
            return in_doubt
        cleaned_frames = _without_sustained_sound(heard[-n_new - _GAIN_REACH - self._cleaning_lag :])
        cleaned_frames = cleaned_frames[: max(len(cleaned_frames) - self._cleaning_lag, n_new)]
        if self._cleaned is None:
            self._cleaned = _Silero()
            self._cleaned.probabilities(cleaned_frames, n_new)
        cleaned = self._cleaned.probabilities(cleaned_frames, n_new)
        return in_doubt & self._covered(np.maximum(probabilities, cleaned))

    def _whispered_speech(self, heard: Samples, probabilities: Samples, is_loud: Flags) -> Flags:
        n_new = len(probabilities)
        voicing = np.concatenate([self._recent_voicing, is_voiced(heard[-n_new:])])
        self._recent_voicing = voicing[-_VOICELESS_FRAMES:]
        voiced_twice = voicing[1:] & voicing[:-1]  # one frame alone may be chance
        voiceless: Any = ~sliding_window_view(voiced_twice, _VOICELESS_FRAMES).any(axis=1)
        either = np.zeros(n_new, np.float32)
        for start, end in runs(voiceless & is_loud):
            may_go_on = end == n_new or (start == 0 and not self._is_new)
            if end - start < _MIN_WHISPERED_FRAMES and not may_go_on:
                continue
            pitched = self._pitched.probabilities(_with_pitch(heard[: len(heard) - n_new + end]), end - start)
            either[start:end] = np.maximum(probabilities[start:end], pitched)
        return self._whispered(either)


def is_voiced(frames: Samples) -> Flags:
    """frames: (n, samples). The spectrum is not squared, so that one strong formant does not pass for a pitch."""
    n_samples = frames.shape[1]
    tapered = frames * np.hanning(n_samples).astype(np.float32)
    magnitudes = np.zeros((len(frames), n_samples + 1), np.float32)
    magnitudes[:, _PITCH_BAND] = np.abs(np.fft.rfft(tapered, 2 * n_samples)[:, _PITCH_BAND])
    correlation = np.fft.irfft(magnitudes)
    return correlation[:, _PITCH_LAGS].max(axis=1) > _VOICED * correlation[:, 0]


def _with_pitch(frames: Samples) -> Samples:
    """Evenly spaced echoes give a whisper the harmonics that Silero listens for. Breath and rustling get them too,
    but lack a voice's moving formants. frames: (n, samples)."""
    samples = frames.ravel()
    echoed = samples.copy()
    for number, gain in enumerate(_ECHO_GAINS, 1):
        delay = number * _ECHO_SAMPLES
        echoed[delay:] += gain * samples[:-delay]
    return echoed.reshape(frames.shape)
