"""`whisper.transcribe`."""

import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.audio.source import Audio
from whisper_spec.compat.arguments import check_timing, clip_times, common_options
from whisper_spec.compat.defaults import APPEND_PUNCTUATIONS, PREPEND_PUNCTUATIONS, TEMPERATURES
from whisper_spec.compat.progress import with_progress
from whisper_spec.compat.samples import read_samples
from whisper_spec.compat.timestamps import format_timestamp
from whisper_spec.errors import OptionError, WhisperSpecWarning
from whisper_spec.languages import NAMES
from whisper_spec.transcriber import Transcriber
from whisper_spec.transcript import Segment

if TYPE_CHECKING:
    from whisper_spec.compat.whisper.model import Whisper

# The fields of openai-whisper's DecodingOptions, but for the temperature, with their defaults.
DECODE_OPTIONS = {
    "task": "transcribe",
    "language": None,
    "sample_len": None,
    "best_of": None,
    "beam_size": None,
    "patience": None,
    "length_penalty": None,
    "prompt": None,
    "prefix": None,
    "suppress_tokens": "-1",
    "suppress_blank": True,
    "without_timestamps": False,
    "max_initial_timestamp": 1.0,
    "fp16": True,
}
_SEGMENT_KEYS = (
    "id",
    "seek",
    "start",
    "end",
    "text",
    "tokens",
    "temperature",
    "avg_logprob",
    "compression_ratio",
    "no_speech_prob",
)


def transcribe(
    model: "Whisper",
    audio: Audio,
    *,
    verbose: bool | None = None,
    temperature: float | Sequence[float] = TEMPERATURES,
    compression_ratio_threshold: float | None = 2.4,
    logprob_threshold: float | None = -1.0,
    no_speech_threshold: float | None = 0.6,
    condition_on_previous_text: bool = True,
    initial_prompt: str | None = None,
    carry_initial_prompt: bool = False,
    word_timestamps: bool = False,
    prepend_punctuations: str = PREPEND_PUNCTUATIONS,
    append_punctuations: str = APPEND_PUNCTUATIONS,
    clip_timestamps: str | list[float] = "0",
    hallucination_silence_threshold: float | None = None,
    **decode_options: Any,
) -> dict[str, Any]:
    """Returns `text`, `segments` and `language`. `verbose` prints each segment if True, and shows a bar if False.
    A keyword that openai-whisper lacks is taken as one of our own options, such as `vad=True`."""
    given: dict[str, Any] = DECODE_OPTIONS | locals() | decode_options
    own_options = {name: value for name, value in decode_options.items() if name not in DECODE_OPTIONS}
    options = _options(model.transcriber, given) | own_options
    model.follow_fp16(given["fp16"])

    sample_rate = options.pop("sample_rate", None)
    track = options.pop("audio_track", None)
    samples = read_samples(audio, sample_rate, track)
    stream = model.transcriber.stream(samples, **options)
    if verbose is not None and options["language"] is None:
        stream = _announcing_language(stream)
    if verbose:
        stream = _printing(stream)
    elif verbose is not None:
        stream = with_progress(stream, len(samples) / SAMPLE_RATE)
    segments = list(stream)

    return {
        "text": "".join(segment.text for segment in segments),
        "segments": [_as_dict(segment, word_timestamps) for segment in segments],
        "language": segments[-1].language if segments else options["language"] or "en",
    }


def _options(transcriber: Transcriber, given: Mapping[str, Any]) -> dict[str, Any]:
    check_timing(given)
    if given["prompt"]:
        message = "prompt does nothing in transcribe, here as in openai-whisper. Give initial_prompt."
        warnings.warn(message, WhisperSpecWarning, stacklevel=3)
    if given.get("split_channels"):
        raise OptionError("This result has no place for split_channels. Give it to model.transcriber.transcribe.")
    needs_vad = given.get("multilingual") or given.get("pause")  # our own, and both work by utterance
    return common_options(transcriber, given) | {
        "vad": bool(needs_vad),
        "length_penalty": given["length_penalty"],
        "logprob_threshold": given["logprob_threshold"],
        "max_new_tokens": given["sample_len"] or None,
        "carry_initial_prompt": bool(given["carry_initial_prompt"]),
        "clip_timestamps": clip_times(given["clip_timestamps"]),
    }


def _as_dict(segment: Segment, word_timestamps: bool) -> dict[str, Any]:
    values = asdict(segment)
    keys = (*_SEGMENT_KEYS, "words") if word_timestamps else _SEGMENT_KEYS
    return {key: values[key] for key in keys}


def _announcing_language(segments: Iterator[Segment]) -> Iterator[Segment]:
    for segment in segments:
        if segment.id == 0:
            print(f"Detected language: {NAMES[str(segment.language)].title()}")
        yield segment


def _printing(segments: Iterator[Segment]) -> Iterator[Segment]:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    for segment in segments:
        line = f"[{format_timestamp(segment.start)} --> {format_timestamp(segment.end)}] {segment.text}"
        print(line.encode(encoding, "replace").decode(encoding))  # a console may lack the script
        yield segment
