"""`faster_whisper.vad`, and our options for its own."""

import math
from dataclasses import asdict, dataclass, is_dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from whisper_spec.audio.channels import BLOCK
from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.speech import FRAME, SpeechDetector, runs
from whisper_spec.compat.samples import check_rate, read_samples
from whisper_spec.errors import warn
from whisper_spec.options import DecodeOptions

Span = tuple[int, int]  # in samples

_SPECS = DecodeOptions.specs()


@dataclass
class VadOptions:
    threshold: float = 0.5
    neg_threshold: float | None = None
    min_speech_duration_ms: int = 0
    max_speech_duration_s: float = math.inf
    min_silence_duration_ms: int = 2000
    speech_pad_ms: int = 400


def read_vad_parameters(parameters: Any) -> VadOptions:
    """From None, a dict, or the `VadOptions` of either package."""
    if is_dataclass(parameters) and not isinstance(parameters, type):
        return VadOptions(**asdict(parameters))
    return VadOptions(**(parameters or {}))


def get_speech_timestamps(
    audio: Samples, vad_options: VadOptions | None = None, sampling_rate: int = SAMPLE_RATE, **kwargs: Any
) -> list[dict[str, int]]:
    """The `start` and `end` of each stretch of speech, in samples. `kwargs` are the fields of `VadOptions`."""
    check_rate("sampling_rate", sampling_rate)
    vad = read_vad_parameters(vad_options or kwargs)
    samples = read_samples(audio) if len(audio) else audio
    samples_a_ms = SAMPLE_RATE // 1000
    pad = int(vad.speech_pad_ms * samples_a_ms)
    max_length = max(vad.max_speech_duration_s * SAMPLE_RATE - 2 * pad, FRAME)

    spans = _spans_of_speech(samples, _threshold(vad))
    spans = _joined(spans, vad.min_silence_duration_ms * samples_a_ms, max_length)
    spans = [(start, end) for start, end in spans if end - start > vad.min_speech_duration_ms * samples_a_ms]
    return [{"start": start, "end": end} for start, end in _padded(spans, pad, len(samples))]


def _spans_of_speech(samples: Samples, threshold: float) -> list[Span]:
    detector = SpeechDetector(threshold)
    speech = np.zeros(-(-len(samples) // FRAME), np.bool_)
    for start in range(0, len(samples), BLOCK):
        block = samples[start : start + BLOCK]
        found = detector(np.pad(block, (0, -len(block) % FRAME)).reshape(-1, FRAME)).speech
        first = start // FRAME
        speech[first : first + len(found)] = found
        speech[max(first - detector.n_late_frames, 0) : first] = True
    return [(start * FRAME, min(end * FRAME, len(samples))) for start, end in runs(speech)]


def _joined(spans: list[Span], min_silence: float, max_length: float) -> list[Span]:
    """Across shorter silences, as long as the result is not too long. Unbroken speech is cut where it must be."""
    result: list[Span] = []
    for start, end in spans:
        if result and start - result[-1][1] < min_silence and end - result[-1][0] <= max_length:
            start, _ = result.pop()
        result += pairwise([*range(start, end, int(min(max_length, end - start))), end])
    return result


def _padded(spans: list[Span], pad: int, n_samples: int) -> list[Span]:
    """Neighbours share a silence that is too short for both."""
    limits = [0, *((end + start) // 2 for (_, end), (start, _) in pairwise(spans)), n_samples]
    return [
        (max(start - pad, earliest), min(end + pad, latest))
        for (start, end), (earliest, latest) in zip(spans, pairwise(limits), strict=False)
    ]


def cutting_options(vad: VadOptions | None, chunk_length: float | None = None) -> dict[str, Any]:
    """`vad` is None where it is off."""
    max_speech = _window_seconds("chunk_length", chunk_length or math.inf)
    if vad is None:
        return {"vad": False, "max_speech": max_speech}
    pad_seconds = _seconds("speech_pad", "speech_pad_ms", vad.speech_pad_ms)
    # faster-whisper keeps a silence that its padding covers. Cutting there would leave us scraps that cannot be joined.
    silence_ms = max(vad.min_silence_duration_ms, 3 * vad.speech_pad_ms + 100)
    return {
        "vad": True,
        "vad_threshold": _threshold(vad),
        "min_speech": _seconds("min_speech", "min_speech_duration_ms", vad.min_speech_duration_ms),
        "max_speech": min(max_speech, _window_seconds("max_speech_duration_s", vad.max_speech_duration_s)),
        "min_silence": _seconds("min_silence", "min_silence_duration_ms", silence_ms),
        "speech_pad": pad_seconds,
    }


def _threshold(vad: VadOptions) -> float:
    if vad.neg_threshold is not None:
        warn(f"neg_threshold={vad.neg_threshold} has no effect: speech goes on down to 0.7 of the threshold.")
    return _SPECS["vad_threshold"].checked("threshold", vad.threshold)


def _seconds(our_name: str, their_name: str, milliseconds: float) -> float:
    return _SPECS[our_name].checked(f"{their_name}, in seconds,", milliseconds / 1000)


def _window_seconds(their_name: str, seconds: float) -> float:
    spec = _SPECS["max_speech"]
    return spec.checked(their_name, min(seconds, spec.high))
