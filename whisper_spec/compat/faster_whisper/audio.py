"""`faster_whisper.audio`."""

from collections.abc import Iterator

import numpy as np

from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.source import Audio
from whisper_spec.compat.samples import check_rate, read_samples


def decode_audio(
    input_file: Audio, sampling_rate: int = SAMPLE_RATE, split_stereo: bool = False
) -> Samples | tuple[Samples, Samples]:
    """Returns (samples,) in float32, or with `split_stereo` the left channel and the right."""
    check_rate("sampling_rate", sampling_rate)
    if not split_stereo:
        return read_samples(input_file)
    left, right = read_samples(input_file, mix=_first_two_channels)
    return left, right


def _first_two_channels(blocks: Iterator[Samples]) -> Samples:
    """A mono recording gives its one for both."""
    pairs = [block[[0, min(1, len(block) - 1)]] for block in blocks]
    return np.concatenate([np.zeros((2, 0), np.float32), *pairs], axis=1)
