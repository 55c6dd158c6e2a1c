"""Whole recordings as arrays, which is how the peers hold them."""

import warnings
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from whisper_spec.audio.channels import read_mono
from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.source import Audio, name_of, open_audio
from whisper_spec.audio.stream import ExcerptStream
from whisper_spec.errors import OptionError, WhisperSpecWarning
from whisper_spec.options import DecodeOptions

Mixed = TypeVar("Mixed")


def check_rate(name: str, rate: int) -> None:
    if rate != SAMPLE_RATE:
        raise OptionError(f"{name}={rate!r} is not supported: audio is read at {SAMPLE_RATE} Hz. Leave it out.")


def read_samples(audio: Audio, sample_rate: int | None = None, track: int | None = None) -> Samples:
    """Returns (samples,) at 16 kHz. `sample_rate` is that of an array."""
    return _read(audio, read_mono, sample_rate, track)


def read_left_and_right(audio: Audio) -> tuple[Samples, Samples]:
    """The first two channels. A mono recording gives its one for both."""
    left, right = _read(audio, _two_channels)
    return left, right


def samples_in_clips(samples: Samples, options: DecodeOptions) -> Samples:
    """The parts that are to be transcribed, end to end."""
    if options.clip_timestamps is None:
        return samples
    parts = []
    for start_seconds, end_seconds in options.clips:
        start = round(start_seconds * SAMPLE_RATE)
        end = round(min(end_seconds * SAMPLE_RATE, len(samples)))  # a last clip may have no end
        parts.append(samples[start:end])
    return np.concatenate(parts)


def seconds_kept(samples: Samples, options: DecodeOptions) -> float:
    """How much of a recording the model hears with these decoding options."""
    kept_seconds = 0.0
    end_seconds = 0.0
    with open_audio(samples) as reader:
        for excerpt in ExcerptStream(reader, options):
            kept_seconds += excerpt.end_seconds - max(excerpt.start_seconds, end_seconds)  # windows may overlap
            end_seconds = excerpt.end_seconds
    return kept_seconds


def _read(
    audio: Audio, mix: Callable[[Iterator[Samples]], Mixed], sample_rate: int | None = None, track: int | None = None
) -> Mixed:
    with open_audio(audio, sample_rate, track) as reader:
        mixed = mix(reader.blocks())
    for notice in reader.notices:
        warnings.warn(f"{name_of(audio)}: {notice}", WhisperSpecWarning, stacklevel=3)
    return mixed


def _two_channels(blocks: Iterator[Samples]) -> Samples:
    pairs = [block[[0, min(1, len(block) - 1)]] for block in blocks]
    return np.concatenate([np.zeros((2, 0), np.float32), *pairs], axis=1)
