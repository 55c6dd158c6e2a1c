"""faster-whisper's two classes."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from statistics import mode
from types import SimpleNamespace
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from whisper_spec.audio.features import HOP, SAMPLE_RATE, WINDOW_SAMPLES, Samples
from whisper_spec.audio.source import Audio
from whisper_spec.backends.hardware import choose_device
from whisper_spec.checkpoints.catalog import conversion_of, parse_model_name
from whisper_spec.checkpoints.files import ModelFiles
from whisper_spec.checkpoints.hub import offline
from whisper_spec.compat.arguments import check_own_options, clip_times, temperatures
from whisper_spec.compat.display import with_progress
from whisper_spec.compat.faster_whisper.arguments import (
    AnyArguments,
    BatchedArguments,
    SequentialArguments,
    as_list,
    decoding_options,
    takes,
)
from whisper_spec.compat.faster_whisper.results import Segment, TranscriptionInfo, TranscriptionOptions, Word
from whisper_spec.compat.faster_whisper.vad import VadOptions, cutting_options, read_vad_parameters
from whisper_spec.compat.samples import read_samples, samples_in_clips, seconds_kept
from whisper_spec.drafts.reference import is_reference
from whisper_spec.errors import AudioError, ModelError, OptionError
from whisper_spec.options import DecodeOptions, ModelOptions, StrPath
from whisper_spec.transcriber import Transcriber

__all__ = ["BatchedInferencePipeline", "Segment", "TranscriptionInfo", "TranscriptionOptions", "WhisperModel", "Word"]


# The precision on a CPU, and on a GPU, where we have no int8.
_PRECISIONS = {
    "default": ("auto", "auto"),
    "auto": ("auto", "auto"),
    "int8": ("int8", "float16"),
    "int8_float16": ("int8", "float16"),
    "int8_bfloat16": ("int8", "bfloat16"),
    "int8_float32": ("int8", "float32"),
    "int16": ("float32", "float32"),
    "float16": ("float16", "float16"),
    "bfloat16": ("bfloat16", "bfloat16"),
    "float32": ("float32", "float32"),
}
_SCHEDULING = ("max_queued_batches", "flash_attention", "tensor_parallel")  # CTranslate2's; none changes the text


class Detection(NamedTuple):
    language: str
    probability: float
    all_probabilities: list[tuple[str, float]] | None


class WhisperModel:
    """`transcriber` is the `whisper_spec.Transcriber` under it."""

    def __init__(
        self,
        model_size_or_path: StrPath,
        device: str = "auto",
        device_index: int | list[int] = 0,
        compute_type: str = "default",
        cpu_threads: int = 0,
        num_workers: int = 1,
        download_root: StrPath | None = None,
        local_files_only: bool = False,
        files: dict[str, Any] | None = None,
        revision: str | None = None,
        use_auth_token: str | bool | None = None,
        **model_kwargs: Any,
    ) -> None:
        if files:
            raise OptionError("A model cannot be read from files in memory. Give a name or a folder instead.")
        model = model_name(model_size_or_path, revision)
        name = parse_model_name(model)
        if isinstance(use_auth_token, str) and name.hub_id and not name.stock_name:
            raise OptionError("use_auth_token cannot be a token here. Set HF_TOKEN, or run `hf auth login`.")
        options = {keyword: value for keyword, value in model_kwargs.items() if keyword not in _SCHEDULING}
        check_own_options(options)
        options["device"], options["precision"] = placement(device, device_index, compute_type)
        if local_files_only:
            options.setdefault("draft", None)  # an automatic one would be fetched
            for each in (model, options["draft"]):
                _require_on_disk(each, download_root)
        with offline() if local_files_only else nullcontext():
            self.transcriber = Transcriber(model, threads=cpu_threads or None, model_dir=download_root, **options)
        self.logger = logging.getLogger("faster_whisper")
        # Programs read these facts off CTranslate2's model and the feature extractor. Neither computes here.
        self.model = SimpleNamespace(
            is_multilingual=len(self.transcriber.languages) > 1,
            device=self.transcriber.device.partition(":")[0],
            compute_type=self.transcriber.precision,
        )
        self.feature_extractor = SimpleNamespace(
            sampling_rate=SAMPLE_RATE,
            hop_length=HOP,
            n_samples=WINDOW_SAMPLES,
            chunk_length=WINDOW_SAMPLES // SAMPLE_RATE,
        )

    @cached_property
    def hf_tokenizer(self) -> Tokenizer:
        """A copy, since ours takes special tokens for text."""
        return Tokenizer.from_str(self.transcriber._engine.models.checkpoint.tokenizer.to_str())

    @property
    def supported_languages(self) -> list[str]:
        return list(self.transcriber.languages)

    @takes(SequentialArguments)
    def transcribe(self, given: SequentialArguments) -> tuple[Iterator[Segment], TranscriptionInfo]:
        """The audio is read and its language found at once. Segments are decoded as they are asked for."""
        return _transcribe(self, given, clip_times(given.clip_timestamps), carry_initial_prompt=False)

    def detect_language(
        self,
        audio: Audio | None = None,
        features: Any = None,
        vad_filter: bool = False,
        vad_parameters: dict[str, Any] | VadOptions | None = None,
        language_detection_segments: int = 1,
        language_detection_threshold: float = 0.5,
    ) -> Detection:
        """The language, its probability, and every language's."""
        if audio is None:
            raise OptionError("detect_language cannot work from features. Give audio.")
        cutting = cutting_options(read_vad_parameters(vad_parameters) if vad_filter else None)
        samples = read_samples(audio)
        return _detect(self.transcriber, samples, cutting, language_detection_segments, language_detection_threshold)


class BatchedInferencePipeline:
    def __init__(self, model: WhisperModel) -> None:
        self.model = model

    @takes(BatchedArguments)
    def transcribe(self, given: BatchedArguments) -> tuple[Iterator[Segment], TranscriptionInfo]:
        """Windows are decoded side by side, so none is shown the text before it."""
        # faster-whisper's batched pipeline uses these values, whatever it is given.
        given = replace(
            given,
            temperature=temperatures(given.temperature)[:1],
            condition_on_previous_text=False,
            max_initial_timestamp=1.0,
            hallucination_silence_threshold=None,
        )
        clips = [clip[edge] for clip in given.clip_timestamps or () for edge in ("start", "end")]
        return _transcribe(self.model, given, clips or None, carry_initial_prompt=True, batch_size=given.batch_size)


def model_name(size_or_path: StrPath, revision: str | None = None) -> StrPath:
    """A short name stands for its conversion, so that a copy which faster-whisper has fetched is found."""
    text = os.fspath(size_or_path)
    name = conversion_of(text) or size_or_path
    return name if revision in (None, "main") or Path(name).is_dir() else f"{name}@{revision}"


def placement(device: str, device_index: int | list[int], compute_type: str) -> tuple[str, str]:
    """Our device and precision."""
    if compute_type not in _PRECISIONS:
        raise OptionError(f"compute_type must be one of {', '.join(_PRECISIONS)}, not {compute_type!r}.")
    on_cpu, on_gpu = _PRECISIONS[compute_type]
    chosen = str(choose_device(device, "auto") if device == "auto" else device)
    if chosen == "cpu":
        return chosen, on_cpu
    if chosen == "cuda":
        index = device_index if isinstance(device_index, int) else device_index[0]
        return f"cuda:{index}", on_gpu
    return chosen, on_gpu


def _require_on_disk(model: Any, model_dir: StrPath | None) -> None:
    folder = ModelOptions(model_dir=model_dir).model_folder
    is_name = isinstance(model, str | os.PathLike) and model != "none" and not is_reference(model)
    if is_name and ModelFiles(parse_model_name(model), folder).on_disk() is None:
        raise ModelError(
            f"{model} is not on disk, and local_files_only forbids fetching it. Load it once without that."
        )


def _transcribe(
    model: WhisperModel, given: AnyArguments, clips: str | list[float] | None, **own_options: Any
) -> tuple[Iterator[Segment], TranscriptionInfo]:
    transcriber = model.transcriber
    multilingual = bool(given.multilingual) and len(transcriber.languages) > 1
    vad = _vad(given, bool(clips), multilingual)
    cutting = cutting_options(vad, given.chunk_length)
    options = decoding_options(transcriber, given) | cutting | own_options
    options["clip_timestamps"] = clips
    checked = DecodeOptions().changed(options)

    samples = read_samples(given.audio)
    duration = len(samples) / SAMPLE_RATE
    model.logger.info("The audio lasts %.3f s", duration)

    if options["language"]:
        detection = Detection(options["language"], 1.0, None)
    else:
        n_tries, threshold = given.language_detection_segments, given.language_detection_threshold
        detection = _detect(transcriber, samples_in_clips(samples, checked), cutting, n_tries, threshold)
        model.logger.info("The language is %s, with a probability of %.2f", detection.language, detection.probability)

    options["language"] = None if multilingual else detection.language
    segments = transcriber.stream(samples, multilingual=multilingual, **options)
    if given.log_progress:
        segments = with_progress(segments, duration)

    reported = vars(given) | {"temperatures": options["temperature"], "suppress_tokens": as_list(given.suppress_tokens)}
    info = TranscriptionInfo(
        language=detection.language,
        language_probability=detection.probability,
        duration=duration,
        duration_after_vad=seconds_kept(samples, checked) if vad else checked.seconds_in_clips(duration),
        all_language_probs=detection.all_probabilities,
        transcription_options=TranscriptionOptions(*(reported[field.name] for field in fields(TranscriptionOptions))),
        vad_options=vad,
    )
    return (Segment.of(segment, bool(checked.word_timestamps)) for segment in segments), info


def _vad(given: AnyArguments, has_clips: bool, multilingual: bool) -> VadOptions | None:
    """As in faster-whisper, clips turn `vad_filter` off, and its parameters with it."""
    if given.vad_filter and not has_clips:
        return read_vad_parameters(given.vad_parameters)
    return VadOptions() if multilingual else None  # we follow languages by utterance


def _detect(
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
