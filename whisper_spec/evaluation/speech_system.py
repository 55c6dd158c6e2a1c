"""The speech pipeline, as an evaluation runs it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any, Self

from whisper_spec.audio.channels import read_mono
from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.audio.source import open_audio
from whisper_spec.backends.hardware import computing
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.errors import AudioError, OptionError
from whisper_spec.evaluation.baseline import TransformersBaseline
from whisper_spec.evaluation.dataset import Item
from whisper_spec.evaluation.exactness import first_difference
from whisper_spec.evaluation.system import Attempt, Baseline, Run, Trial
from whisper_spec.options import DecodeOptions, ModelOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.transcript.transcript import Transcript


class SpeechSystem:
    """See `system.System`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._models = engine.models
        self.checkpoint = engine.models.checkpoint
        self.device = engine.models.backend.device
        self.is_timestamp = engine.models.family.is_timestamp

    @classmethod
    def load(cls, model_options: ModelOptions, options: DecodeOptions) -> Self:
        return cls(Engine.load(replace(model_options, draft=None), options))

    def settings(self, options: DecodeOptions) -> dict[str, Any]:
        return {
            "backend": self._models.backend_name,
            "precision": self._models.backend.precision,
            "threads": self._models.threads,
            "padding": self._engine.prepare(options, warns=False).padding,
            "prune": self._models.prune,
        }

    def with_draft(self, draft: Any, options: DecodeOptions) -> Self:
        models = self._models.with_draft(draft)
        language = options.languages[0] if options.languages else "en"
        models.draft_for(language, options.task)  # an automatic draft loads now, outside the timed runs
        return type(self)(Engine(models))

    def with_own_buffers(self) -> Self:
        return type(self)(Engine(self._models))

    def other_padding(self, options: DecodeOptions) -> str:
        if self.settings(options)["padding"] != "full":
            return "full"
        return "table" if self._models.family.checked_padding == "table" else "sampled"

    def baseline(self, drafted: Sequence[Self]) -> tuple[str, Baseline]:
        checkpoint = self.checkpoint
        if checkpoint.model_type != "whisper":
            raise OptionError(
                f"--baseline transformers runs only Whisper, and {checkpoint.label} is a {checkpoint.model_type} "
                "model. Leave it out: the plain run is greedy decoding of the same model."
            )
        if checkpoint.folder != checkpoint.source or not checkpoint.has_tokenizer:
            raise OptionError(f"transformers cannot run {checkpoint.label} as it is. Leave out --baseline.")
        return "transformers", partial(self._run_baseline, TransformersBaseline(checkpoint.folder, self.device))

    def run(self, item: Item, options: DecodeOptions) -> Run:
        first_segment_seconds = None
        started = perf_counter()
        for update in self._engine.run([item.audio], options, eager=True, trace=True):
            if update.segments and first_segment_seconds is None:
                first_segment_seconds = perf_counter() - started
        seconds = perf_counter() - started

        recording = update.recording
        if recording.error:
            raise recording.error
        transcript = recording.transcript()
        audio_seconds = options.seconds_in_clips(transcript.duration)
        if item.clip and not audio_seconds:
            duration = transcript.duration
            raise AudioError(f"{item.name}: its start time lies after the recording ends, at {duration:.1f} s.")
        windows = sorted(recording.trace or [], key=lambda window: window.audio.first_sample)
        trial = Trial(
            text=transcript.text,
            language=transcript.language,
            audio_seconds=audio_seconds,
            seconds=seconds,
            first_segment_seconds=first_segment_seconds,
            stats=transcript.stats,
            window_languages=frozenset(window.language for window in windows if window.language),
        )
        attempts = [
            Attempt(window.audio.start_seconds, number, row)
            for window in windows
            for number, row in enumerate(window.result.attempts)
        ]
        return Run(trial, attempts, windows)

    def speakers(self, item: Item, options: DecodeOptions) -> Transcript:
        if not (options.labels_speakers or options.split_channels):
            options = replace(options, diarize=True)
        *_, (recording, _, _) = self._engine.run([item.audio], replace(options, word_timestamps=True))
        if recording.error:
            raise recording.error
        return recording.transcript()

    def first_difference(self, plain: Run, drafted: Run) -> dict[str, Any] | None:
        return first_difference(plain.windows, drafted.windows, self._models)

    def draft_checkpoints(self, languages: Sequence[str], task: str) -> list[Checkpoint]:
        drafts = [self._models.named_draft, *(self._models.draft_for(language, task) for language in languages)]
        return list(dict.fromkeys(model.checkpoint for model in drafts if model))

    def token_text(self, token: int) -> str:
        return self._models.family.detokenize([token])

    def _run_baseline(self, transcribe: TransformersBaseline, item: Item, options: DecodeOptions) -> Trial:
        language = options.languages[0] if len(options.languages) == 1 else None
        started = perf_counter()
        with open_audio(item.audio, track=options.audio_track) as reader:
            samples = read_mono(reader.blocks())

        texts = []
        for start_seconds, end_seconds in options.clips:
            first_sample = round(start_seconds * SAMPLE_RATE)
            end_sample = round(min(end_seconds * SAMPLE_RATE, len(samples)))
            if first_sample >= end_sample:
                continue
            with computing(self._models.threads):
                texts.append(transcribe(samples[first_sample:end_sample], language, options.task, options.timestamps))
        seconds = perf_counter() - started

        audio_seconds = options.seconds_in_clips(len(samples) / SAMPLE_RATE)
        return Trial(" ".join(texts), language, audio_seconds, seconds)
