"""Measuring the padding and the neurons: the encoder, with full padding, on synthetic speech that the package ships."""

from collections.abc import Iterator
from functools import partial
from importlib.resources import files

import numpy as np

from whisper_spec.audio.channels import read_mono
from whisper_spec.audio.features import HOP, SAMPLE_RATE, log_mel, power_spectrum
from whisper_spec.audio.source import open_audio
from whisper_spec.backends.interface import Array
from whisper_spec.backends.network.layers import Encoder, Watcher
from whisper_spec.backends.runner import softmax

_CLIP_SECONDS = (0.4, 2.0, 5.6, 16.8)  # each clip gives data for the frames of padding after its end
_SETTLING_FRAMES = 10
_SAMPLES_A_FRAME = 2 * HOP
_N_QUERIES = 16
_LEVELS = 256


def _clips(encoder: Encoder) -> Iterator[tuple[np.ndarray, int]]:
    """Each one's features, and its first frame of padding."""
    with open_audio(files(__package__).joinpath("calibration.flac").read_bytes()) as reader:
        speech = read_mono(reader.blocks())
    for seconds in _CLIP_SECONDS:
        samples = np.resize(speech, round(seconds * SAMPLE_RATE))
        mel = log_mel(power_spectrum(samples), encoder.shape.num_mel_bins)
        yield mel, len(samples) // _SAMPLES_A_FRAME + _SETTLING_FRAMES


def watch_neurons(encoder: Encoder, on_neurons: Watcher) -> None:
    """On the longest clip, which is about half sound and half padding."""
    *_, (mel, _) = _clips(encoder)
    encoder.whole([mel], on_neurons=on_neurons)


def padding_states(encoder: Encoder) -> tuple[list[np.ndarray], np.ndarray]:
    """The mean of each layer's keys and values, (frames, 2 * width), and of the output, (frames, width)."""
    sums: dict[int, np.ndarray] = {}
    counts = np.zeros((encoder.shape.max_source_positions, 1), np.float32)

    def add(first_frame: int, index: int, states: Array) -> None:
        values = encoder.operations.numpy(states)
        sums.setdefault(index, np.zeros_like(values))[first_frame:] += values[first_frame:]

    def add_keys_values(first_frame: int, index: int, qkv: Array) -> None:
        add(first_frame, index, qkv[:, encoder.shape.d_model :])

    for mel, first_frame in _clips(encoder):
        (output,) = encoder.whole([mel], partial(add_keys_values, first_frame))
        add(first_frame, encoder.shape.encoder_layers, output)
        counts[first_frame:] += 1

    for total in sums.values():
        total /= counts.clip(1)
    *layers, output = sums.values()
    return layers, output


def padding_likeness(encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """The greatest share of a layer's attention that each frame draws as padding, (frames,), and the mean squared
    distance between any two frames' keys and values, (frames, frames)."""
    shape = encoder.shape
    attention = np.zeros(shape.max_source_positions)
    distances = np.zeros((shape.max_source_positions,) * 2)
    counts = np.zeros_like(distances)

    def add(first_frame: int, index: int, qkv: Array) -> None:
        values = encoder.operations.numpy(qkv)
        drawn = _attention_drawn(values, shape.encoder_attention_heads, first_frame)
        attention[first_frame:] = np.maximum(attention, drawn)[first_frame:]
        if (shape.encoder_layers - index) % 2:  # neighbouring layers are alike
            distances[first_frame:, first_frame:] += _squared_distances(values[first_frame:, shape.d_model :])
            counts[first_frame:, first_frame:] += 1

    for mel, first_frame in _clips(encoder):
        encoder.whole([mel], partial(add, first_frame))
    return attention, np.where(counts, distances / counts.clip(1), distances.max())


def _squared_distances(keys_values: np.ndarray) -> np.ndarray:
    """Keys and values count alike. keys_values: (frames, 2 * width). The whole numbers are small enough for their
    products to add up exactly in float32."""
    centred = (keys_values - keys_values.mean(axis=0)).reshape(len(keys_values), 2, -1)
    standard = centred / centred.std(axis=(0, 2), keepdims=True).clip(1e-30)
    points = np.round(8 * standard).clip(-63, 63).reshape(keys_values.shape)
    products = points @ points.T
    return products.diagonal() + products.diagonal()[:, None] - 2 * products


def _attention_drawn(qkv: np.ndarray, n_heads: int, n_sounding: int) -> np.ndarray:
    """From a spread of the frames that have sound, averaged over those and the heads. qkv: (frames, 3 * width).
    Whole numbers in float64 multiply exactly, so the result does not depend on how the library splits a product."""
    queries, keys, _ = qkv.reshape(len(qkv), 3, n_heads, -1).transpose(1, 2, 0, 3)
    queries = queries[:, np.linspace(0, n_sounding - 1, _N_QUERIES).astype(int)]
    whole_queries, whole_keys = (np.round(each.astype(np.float64) * _LEVELS) for each in (queries, keys))
    scores = whole_queries @ whole_keys.swapaxes(1, 2) / (_LEVELS**2 * keys.shape[2] ** 0.5)
    return softmax(scores).mean(axis=(0, 1))
