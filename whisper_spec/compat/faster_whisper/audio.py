"""`faster_whisper.audio`."""

from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.source import Audio
from whisper_spec.compat.samples import check_rate, read_left_and_right, read_samples


def decode_audio(
    input_file: Audio, sampling_rate: int = SAMPLE_RATE, split_stereo: bool = False
) -> Samples | tuple[Samples, Samples]:
    """Returns (samples,) in float32, or with `split_stereo` the left channel and the right."""
    check_rate("sampling_rate", sampling_rate)
    return read_left_and_right(input_file) if split_stereo else read_samples(input_file)
