"""Whole recordings as arrays, which is how the peers hold them."""

from collections.abc import Callable, Iterator

import numpy as np

from whisper_spec.audio.channels import read_mono
from whisper_spec.audio.cutter import ExcerptStream
from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.source import Audio, name_of, open_audio
from whisper_spec.errors import OptionError, warn
from whisper_spec.options import DecodeOptions


def check_rate(name: str, rate: int) -> None:
    if rate != SAMPLE_RATE:
        raise OptionError(f"{name}={rate!r} is not supported: audio is read at {SAMPLE_RATE} Hz. Leave it out.")


def read_samples(
    audio: Audio,
    sample_rate: int | None = None,
    track: int | None = None,
    mix: Callable[[Iterator[Samples]], Samples] = read_mono,
) -> Samples:
    """Returns (samples,) at 16 kHz, or what `mix` makes of the channels. `sample_rate` is that of an array."""
    with open_audio(audio, sample_rate, track) as reader:
        samples = mix(reader.blocks())
    for notice in reader.notices:
        warn(f"{name_of(audio)}: {notice}")
    return samples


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
