"""Where our VAD finds speech, in the form that faster-whisper's gives."""

from itertools import pairwise

import numpy as np

from whisper_spec.audio.channels import BLOCK
from whisper_spec.audio.features import Samples
from whisper_spec.audio.speech import FRAME, SpeechDetector, runs

Span = tuple[int, int]  # in samples


def spans_of_speech(samples: Samples, threshold: float) -> list[Span]:
    detector = SpeechDetector(threshold)
    speech = np.zeros(-(-len(samples) // FRAME), np.bool_)
    for start in range(0, len(samples), BLOCK):
        block = samples[start : start + BLOCK]
        found = detector(np.pad(block, (0, -len(block) % FRAME)).reshape(-1, FRAME)).speech
        first = start // FRAME
        speech[first : first + len(found)] = found
        speech[max(first - detector.n_late_frames, 0) : first] = True
    return [(start * FRAME, min(end * FRAME, len(samples))) for start, end in runs(speech)]


def joined(spans: list[Span], min_silence: float, max_length: float) -> list[Span]:
    """Across shorter silences, as long as the result is not too long. Unbroken speech is cut where it must be."""
    result: list[Span] = []
    for start, end in spans:
        if result and start - result[-1][1] < min_silence and end - result[-1][0] <= max_length:
            start, _ = result.pop()
        result += pairwise([*range(start, end, int(min(max_length, end - start))), end])
    return result


def padded(spans: list[Span], pad: int, n_samples: int) -> list[Span]:
    """Neighbours share a silence that is too short for both."""
    limits = [0, *((end + start) // 2 for (_, end), (start, _) in pairwise(spans)), n_samples]
    return [
        (max(start - pad, earliest), min(end + pad, latest))
        for (start, end), (earliest, latest) in zip(spans, pairwise(limits), strict=False)
    ]
