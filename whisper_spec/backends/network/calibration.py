"""Measuring the padding's states: the full encoder on a few seconds of synthetic speech that the package ships."""

from functools import partial
from importlib.resources import files

import numpy as np

from whisper_spec.audio.channels import read_mono
from whisper_spec.audio.features import HOP, SAMPLE_RATE, log_mel, power_spectrum
from whisper_spec.audio.source import open_audio
from whisper_spec.backends.interface import Array
from whisper_spec.backends.network.layers import Encoder

_CLIP_SECONDS = (0.4, 2.0, 5.6, 16.8)  # each speaks for the frames beyond its own end
_SETTLING_FRAMES = 10
_SAMPLES_A_FRAME = 2 * HOP


def padding_states(encoder: Encoder) -> tuple[list[np.ndarray], np.ndarray]:
    """The mean of each layer's keys and values, (frames, 2 * width), and of the output, (frames, width)."""
    with open_audio(files(__package__).joinpath("calibration.flac").read_bytes()) as reader:
        speech = read_mono(reader.blocks())
    sums: dict[int, np.ndarray] = {}
    counts = np.zeros((encoder.shape.max_source_positions, 1), np.float32)

    def add(first_frame: int, index: int, states: Array) -> None:
        values = encoder.operations.numpy(states)
        sums.setdefault(index, np.zeros_like(values))[first_frame:] += values[first_frame:]

    for seconds in _CLIP_SECONDS:
        samples = np.resize(speech, round(seconds * SAMPLE_RATE))
        first_frame = len(samples) // _SAMPLES_A_FRAME + _SETTLING_FRAMES
        mel = log_mel(power_spectrum(samples), encoder.shape.num_mel_bins)
        (output,) = encoder([mel], on_keys_values=partial(add, first_frame))
        add(first_frame, encoder.shape.encoder_layers, output)
        counts[first_frame:] += 1

    for total in sums.values():
        total /= counts.clip(1)
    *layers, output = sums.values()
    return layers, output
