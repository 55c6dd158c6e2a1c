"""The language that `info` gives before any segment is read."""

from collections.abc import Mapping
from statistics import mode
from typing import Any, NamedTuple

from whisper_spec.audio.features import WINDOW_SAMPLES, Samples
from whisper_spec.errors import AudioError
from whisper_spec.transcriber import Transcriber


class Detection(NamedTuple):
    language: str
    probability: float
    all_probabilities: list[tuple[str, float]] | None


def detect(
    transcriber: Transcriber, samples: Samples, cutting: Mapping[str, Any], n_tries: int, threshold: float | None
) -> Detection:
    """Each try starts 30 s later. The first that passes `threshold` decides, or else the commonest answer."""
    doubtful = []
    for start in range(0, len(samples), WINDOW_SAMPLES)[: max(n_tries, 1)]:
        try:
            ranked = list(transcriber.detect_language(samples[start:], **cutting).items())
        except AudioError:  # the samples are already read, so it found no speech
            break
        detection = Detection(*ranked[0], ranked)
        if detection.probability > (threshold or 0):
            return detection
        doubtful.append(detection)
    if not doubtful:
        return Detection("en", 0.0, [])
    language = mode(detection.language for detection in doubtful)
    agreeing = [detection for detection in doubtful if detection.language == language]
    return max(agreeing, key=lambda detection: detection.probability)
