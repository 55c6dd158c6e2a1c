"""`whisper.transcribe`."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.audio.source import Audio
from whisper_spec.compat.arguments import Arguments, clip_times, common_options
from whisper_spec.compat.defaults import APPEND_PUNCTUATIONS, PREPEND_PUNCTUATIONS, TEMPERATURES
from whisper_spec.compat.display import format_timestamp, with_progress
from whisper_spec.compat.samples import read_samples
from whisper_spec.compat.whisper.decoding import Model
from whisper_spec.errors import OptionError, warn
from whisper_spec.languages import NAMES
from whisper_spec.transcript import Segment

# The fields of openai-whisper's DecodingOptions, but for the temperature, with their defaults.
DECODE_OPTIONS: dict[str, Any] = {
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
_OUR_OWN_KEYS = ("language", "channel", "speaker")


def transcribe(
    model: Model,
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
    decoding = {name: decode_options.pop(name, default) for name, default in DECODE_OPTIONS.items()}
    if decoding.pop("prompt"):
        warn("prompt does nothing in transcribe, here as in openai-whisper. Give initial_prompt.")
    if decode_options.get("split_channels"):
        raise OptionError("This result has no place for split_channels. Give it to model.transcriber.transcribe.")
    fp16 = decoding.pop("fp16")
    given = Arguments(
        audio,
        temperature=temperature,
        compression_ratio_threshold=compression_ratio_threshold,
        log_prob_threshold=logprob_threshold,
        no_speech_threshold=no_speech_threshold,
        condition_on_previous_text=condition_on_previous_text,
        initial_prompt=initial_prompt,
        word_timestamps=word_timestamps,
        prepend_punctuations=prepend_punctuations,
        append_punctuations=append_punctuations,
        hallucination_silence_threshold=hallucination_silence_threshold,
        max_new_tokens=decoding.pop("sample_len") or None,
        **decoding,
    )
    options: dict[str, Any] = common_options(model.transcriber, given) | {
        "vad": bool(decode_options.get("multilingual") or decode_options.get("pause")),  # both work by utterance
        "length_penalty": given.length_penalty,
        "carry_initial_prompt": bool(carry_initial_prompt),
        "clip_timestamps": clip_times(clip_timestamps),
        **decode_options,
    }
    model.follow_fp16(fp16)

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


def _as_dict(segment: Segment, word_timestamps: bool) -> dict[str, Any]:
    values = asdict(segment)
    for word in values["words"]:
        del word["speaker"]
    left_out = _OUR_OWN_KEYS if word_timestamps else (*_OUR_OWN_KEYS, "words")
    return {key: value for key, value in values.items() if key not in left_out}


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
