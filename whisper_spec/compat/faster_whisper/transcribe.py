"""faster-whisper's two classes. Each method hands its arguments on by name, as one mapping."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any

from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.audio.source import Audio
from whisper_spec.compat.arguments import clip_times, temperatures
from whisper_spec.compat.defaults import APPEND_PUNCTUATIONS, PREPEND_PUNCTUATIONS, TEMPERATURES
from whisper_spec.compat.faster_whisper.arguments import decoding_options
from whisper_spec.compat.faster_whisper.detection import Detection, detect
from whisper_spec.compat.faster_whisper.loading import load
from whisper_spec.compat.faster_whisper.results import Segment, TranscriptionInfo, TranscriptionOptions, Word
from whisper_spec.compat.faster_whisper.vad import VadOptions, cutting_options, read_vad_parameters
from whisper_spec.compat.progress import with_progress
from whisper_spec.compat.samples import read_samples, samples_in_clips, seconds_kept
from whisper_spec.errors import OptionError
from whisper_spec.options import DecodeOptions, StrPath

__all__ = ["BatchedInferencePipeline", "Segment", "TranscriptionInfo", "TranscriptionOptions", "WhisperModel", "Word"]

_TEMPERATURES = list(TEMPERATURES)
_MODELS_OWN_LIST = [-1]
# What faster-whisper's batched pipeline uses, whatever it is given.
_FIXED_IN_BATCHES = {
    "condition_on_previous_text": False,
    "max_initial_timestamp": 1.0,
    "hallucination_silence_threshold": None,
}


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
        self.transcriber = load(locals())
        self.logger = logging.getLogger("faster_whisper")

    @property
    def supported_languages(self) -> list[str]:
        return list(self.transcriber.languages)

    def transcribe(
        self,
        audio: Audio,
        language: str | None = None,
        task: str = "transcribe",
        log_progress: bool = False,
        beam_size: int = 5,
        best_of: int = 5,
        patience: float = 1,
        length_penalty: float = 1,
        repetition_penalty: float = 1,
        no_repeat_ngram_size: int = 0,
        temperature: float | Sequence[float] = _TEMPERATURES,
        compression_ratio_threshold: float | None = 2.4,
        log_prob_threshold: float | None = -1.0,
        no_speech_threshold: float | None = 0.6,
        condition_on_previous_text: bool = True,
        prompt_reset_on_temperature: float = 0.5,
        initial_prompt: str | Iterable[int] | None = None,
        prefix: str | None = None,
        suppress_blank: bool = True,
        suppress_tokens: list[int] | None = _MODELS_OWN_LIST,
        without_timestamps: bool = False,
        max_initial_timestamp: float = 1.0,
        word_timestamps: bool = False,
        prepend_punctuations: str = PREPEND_PUNCTUATIONS,
        append_punctuations: str = APPEND_PUNCTUATIONS,
        multilingual: bool = False,
        vad_filter: bool = False,
        vad_parameters: dict[str, Any] | VadOptions | None = None,
        max_new_tokens: int | None = None,
        chunk_length: int | None = None,
        clip_timestamps: str | list[float] = "0",
        hallucination_silence_threshold: float | None = None,
        hotwords: str | None = None,
        language_detection_threshold: float | None = 0.5,
        language_detection_segments: int = 1,
    ) -> tuple[Iterator[Segment], TranscriptionInfo]:
        """The audio is read and its language found at once. Segments are decoded as they are asked for."""
        given = dict(locals())
        return _transcribe(self, given, clip_times(clip_timestamps), carry_initial_prompt=False)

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
        return detect(self.transcriber, samples, cutting, language_detection_segments, language_detection_threshold)


class BatchedInferencePipeline:
    def __init__(self, model: WhisperModel) -> None:
        self.model = model

    def transcribe(
        self,
        audio: Audio,
        language: str | None = None,
        task: str = "transcribe",
        log_progress: bool = False,
        beam_size: int = 5,
        best_of: int = 5,
        patience: float = 1,
        length_penalty: float = 1,
        repetition_penalty: float = 1,
        no_repeat_ngram_size: int = 0,
        temperature: float | Sequence[float] = _TEMPERATURES,
        compression_ratio_threshold: float | None = 2.4,
        log_prob_threshold: float | None = -1.0,
        no_speech_threshold: float | None = 0.6,
        condition_on_previous_text: bool = True,
        prompt_reset_on_temperature: float = 0.5,
        initial_prompt: str | Iterable[int] | None = None,
        prefix: str | None = None,
        suppress_blank: bool = True,
        suppress_tokens: list[int] | None = _MODELS_OWN_LIST,
        without_timestamps: bool = True,
        max_initial_timestamp: float = 1.0,
        word_timestamps: bool = False,
        prepend_punctuations: str = PREPEND_PUNCTUATIONS,
        append_punctuations: str = APPEND_PUNCTUATIONS,
        multilingual: bool = False,
        vad_filter: bool = True,
        vad_parameters: dict[str, Any] | VadOptions | None = None,
        max_new_tokens: int | None = None,
        chunk_length: int | None = None,
        clip_timestamps: list[dict[str, float]] | None = None,
        hallucination_silence_threshold: float | None = None,
        batch_size: int = 8,
        hotwords: str | None = None,
        language_detection_threshold: float | None = 0.5,
        language_detection_segments: int = 1,
    ) -> tuple[Iterator[Segment], TranscriptionInfo]:
        """Windows are decoded side by side, so none is shown the text before it."""
        given = dict(locals()) | _FIXED_IN_BATCHES
        given["temperature"] = temperatures(temperature)[:1]
        clips = [clip[edge] for clip in clip_timestamps or () for edge in ("start", "end")]
        return _transcribe(self.model, given, clips or None, carry_initial_prompt=True, batch_size=batch_size)


def _transcribe(
    model: WhisperModel, given: Mapping[str, Any], clips: str | list[float] | None, **own_options: Any
) -> tuple[Iterator[Segment], TranscriptionInfo]:
    transcriber = model.transcriber
    multilingual = bool(given["multilingual"]) and len(transcriber.languages) > 1
    vad = _vad(given, bool(clips), multilingual)
    cutting = cutting_options(vad, given["chunk_length"])
    options = decoding_options(transcriber, given) | cutting | own_options
    options["clip_timestamps"] = clips
    checked = DecodeOptions().changed(options)

    samples = read_samples(given["audio"])
    duration = len(samples) / SAMPLE_RATE
    model.logger.info("The audio lasts %.3f s", duration)

    if options["language"]:
        detection = Detection(options["language"], 1.0, None)
    else:
        n_tries, threshold = given["language_detection_segments"], given["language_detection_threshold"]
        detection = detect(transcriber, samples_in_clips(samples, checked), cutting, n_tries, threshold)
        model.logger.info("The language is %s, with a probability of %.2f", detection.language, detection.probability)

    options["language"] = None if multilingual else detection.language
    segments = transcriber.stream(samples, multilingual=multilingual, **options)
    if given["log_progress"]:
        segments = with_progress(segments, duration)

    reported = {**given, "temperatures": options["temperature"]}
    info = TranscriptionInfo(
        language=detection.language,
        language_probability=detection.probability,
        duration=duration,
        duration_after_vad=seconds_kept(samples, checked) if vad else checked.seconds_in_clips(duration),
        all_language_probs=detection.all_probabilities,
        transcription_options=TranscriptionOptions(*(reported[field.name] for field in fields(TranscriptionOptions))),
        vad_options=vad,
    )
    return (Segment.of(segment, checked.word_timestamps) for segment in segments), info


def _vad(given: Mapping[str, Any], has_clips: bool, multilingual: bool) -> VadOptions | None:
    """As in faster-whisper, clips turn `vad_filter` off, and its parameters with it."""
    if given["vad_filter"] and not has_clips:
        return read_vad_parameters(given["vad_parameters"])
    return VadOptions() if multilingual else None  # we follow languages by utterance
