"""What an evaluation runs: a loaded target with one draft or none, for speech or for text."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple, Self

import torch
import transformers

from whisper_spec.audio.channels import read_mono
from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.audio.source import open_audio
from whisper_spec.backends.hardware import choose_device, computing, default_threads
from whisper_spec.backends.transformers.loading import load_model
from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.drafts.reference import load_user_draft
from whisper_spec.errors import AudioError, DraftError, ModelError, OptionError, first_line
from whisper_spec.evaluation.baseline import TransformersBaseline
from whisper_spec.evaluation.dataset import Item
from whisper_spec.evaluation.exactness import first_difference
from whisper_spec.generation.generate import generate_rows
from whisper_spec.generation.models import check_draft
from whisper_spec.options import DecodeOptions, ModelOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.speculation.row import Row
from whisper_spec.transcript.stats import Stats
from whisper_spec.transcript.transcript import Transcript
from whisper_spec.window import Window

TIMESTAMP, END = "<timestamp>", "<end>"  # as misses and traces show those tokens
_MAX_NEW_TOKENS = 256  # unless given; `generate`'s own default of 20 would cut most answers off
_TEXT_OPTIONS = ("max_new_tokens", "draft_length", "seed")


def stopwatch() -> Callable[[], float]:
    """Returns a function that gives the seconds since this call."""
    started = perf_counter()
    return lambda: perf_counter() - started


class Attempt(NamedTuple):
    window_seconds: float | None  # where its window starts; None for text
    number: int  # among its window's attempts, from 0
    row: Row


@dataclass(frozen=True)
class Run:
    """One item through one system, once."""

    text: str
    language: str | None = None
    audio_seconds: float = 0.0
    seconds: float = 0.0  # set by `Contestant.run`, so that all are timed alike
    first_segment_seconds: float | None = None
    stats: Stats = field(default_factory=Stats)  # empty for the baseline
    window_languages: frozenset[str] = frozenset()  # they decide which automatic drafts ran
    attempts: Sequence[Attempt] = ()
    windows: Sequence[Window] = ()
    transcript: Transcript | None = None

    def without_tokens(self) -> Self:
        """The tokens and the windows' sound are too much to keep beyond the item's turn."""
        return replace(self, attempts=(), windows=(), transcript=None)


Decode = Callable[[Item, DecodeOptions], Run]


class SpeechSystem:
    """The speech pipeline."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._models = engine.models
        self.checkpoint = engine.models.checkpoint
        self.device = engine.models.backend.device

    def settings(self, options: DecodeOptions) -> dict[str, Any]:
        """What it runs with. Raises if it cannot honour `options`."""
        return {
            "backend": self._models.backend_name,
            "precision": self._models.backend.precision,
            "threads": self._models.threads,
            "padding": self._engine.prepare(options, warns=False).padding,
            "prune": self._models.prune,
        }

    def with_draft(self, draft: Any, options: DecodeOptions) -> Self:
        """The same target. `draft` is as the option takes it."""
        models = self._models.with_draft(draft)
        language = options.languages[0] if options.languages else "en"
        models.draft_for(language, options.task)  # an automatic draft loads now, outside the timed runs
        return type(self)(Engine(models))

    def with_own_buffers(self) -> Self:
        return type(self)(Engine(self._models))

    def other_padding(self, options: DecodeOptions) -> str:
        """The one that `--compare-padding` compares with."""
        if not self._models.backend.can_skip_padding:
            raise OptionError("This back end has no table or sample of the padding. Leave out --compare-padding.")
        if self.settings(options)["padding"] != "full":
            return "full"
        return "table" if self._models.family.checked_padding == "table" else "sampled"

    def run(self, item: Item, options: DecodeOptions) -> Run:
        first_segment_seconds = None
        elapsed = stopwatch()
        for update in self._engine.run([item.audio], options, eager=True, trace=True):
            if update.segments and first_segment_seconds is None:
                first_segment_seconds = elapsed()

        recording = update.recording
        if recording.error:
            raise recording.error
        transcript = recording.transcript()
        audio_seconds = options.seconds_in_clips(transcript.duration)
        if item.clip and not audio_seconds:
            duration = transcript.duration
            raise AudioError(f"{item.name}: its start time lies after the recording ends, at {duration:.1f} s.")
        windows = sorted(recording.trace or [], key=lambda window: window.audio.first_sample)
        attempts = [
            Attempt(window.audio.start_seconds, number, row)
            for window in windows
            for number, row in enumerate(window.result.attempts)
        ]
        return Run(
            transcript.text,
            transcript.language,
            audio_seconds,
            first_segment_seconds=first_segment_seconds,
            stats=transcript.stats,
            window_languages=frozenset(window.language for window in windows if window.language),
            attempts=attempts,
            windows=windows,
            transcript=transcript,
        )

    def first_difference(self, plain: Run, drafted: Run) -> dict[str, Any] | None:
        return first_difference(plain.windows, drafted.windows, self._models)

    def draft_checkpoints(self, languages: Sequence[str], task: str) -> list[Checkpoint]:
        drafts = [self._models.named_draft, *(self._models.draft_for(language, task) for language in languages)]
        return list(dict.fromkeys(model.checkpoint for model in drafts if model))

    def token_text(self, token: int) -> str:
        family = self._models.family
        return TIMESTAMP if family.is_timestamp(token) else family.detokenize([token])

    def baseline(self, drafted: Sequence["System"]) -> tuple[str, Decode]:
        """transformers' own decoding of the target, and a name for it."""
        checkpoint = self.checkpoint
        if checkpoint.model_type != "whisper":
            raise OptionError(
                f"--baseline transformers runs only Whisper, and {checkpoint.label} is a {checkpoint.model_type} "
                "model. Leave it out: the plain run is greedy decoding of the same model."
            )
        if checkpoint.folder != checkpoint.source or not checkpoint.has_tokenizer:
            raise OptionError(f"transformers cannot run {checkpoint.label} as it is. Leave out --baseline.")
        return "transformers", partial(self._run_baseline, TransformersBaseline(checkpoint.folder, self.device))

    def _run_baseline(self, transcribe: TransformersBaseline, item: Item, options: DecodeOptions) -> Run:
        language = options.languages[0] if len(options.languages) == 1 else None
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
        return Run(" ".join(texts), language, options.seconds_in_clips(len(samples) / SAMPLE_RATE))


class TextSystem:
    """A text model such as T5 under `speculative_generate`. It decodes greedily, one input at a time."""

    def __init__(self, checkpoint: Checkpoint, model_options: ModelOptions, options: DecodeOptions) -> None:
        _check_text_options(checkpoint, model_options, options)
        transformers.logging.set_verbosity_error()
        self.checkpoint = checkpoint
        self.device = choose_device(model_options.device, model_options.precision)
        # Not float16 on a GPU: T5 overflows in it.
        self._precision = "float32" if model_options.precision == "auto" else model_options.precision
        self._threads = model_options.threads or default_threads()
        self._model_dir = model_options.model_folder
        self._tokenizer = checkpoint.tokenizer
        self._model = self._load(checkpoint)
        self._draft: Any = None
        self._draft_checkpoint: Checkpoint | None = None

    def settings(self, options: DecodeOptions) -> dict[str, Any]:
        for_speech = {"padding": None, "prune": None}
        return {"backend": "transformers", "precision": self._precision, "threads": self._threads, **for_speech}

    def with_draft(self, draft: Any, options: DecodeOptions) -> Self:
        if draft == "auto":
            raise OptionError(f"{self.checkpoint.label} has no automatic draft. Give --draft a smaller model, or none.")
        other = copy.copy(self)
        other._draft = load_user_draft(draft)
        if other._draft is None:
            other._draft_checkpoint = Checkpoint(parse_model_name(draft), self._model_dir)
            other._draft = self._load(other._draft_checkpoint)
            check_draft(other._draft, self._model)
        return other

    def with_own_buffers(self) -> Self:
        return self

    def other_padding(self, options: DecodeOptions) -> str:
        raise OptionError(f"{self.checkpoint.label} is a text model, and has no padding. Leave out --compare-padding.")

    def run(self, item: Item, options: DecodeOptions) -> Run:
        draft = None if options.speculate == "never" else self._draft
        arguments = self._arguments(item, options) | {"draft_length": options.draft_length}
        try:
            with computing(self._threads):
                _, stats, (row,) = generate_rows(self._model, draft, None, arguments)
        except (Exception, SystemExit) as error:
            if draft is not None and not self._draft_checkpoint:  # the same input has passed without it
                raise DraftError.of(f"{item.name}: the draft {type(draft).__name__}", error) from error
            raise ModelError(f"{item.name}: decoding failed: {first_line(error)}.") from error
        return Run(self._tokenizer.decode(row.generated), stats=stats, attempts=[Attempt(None, 0, row)])

    def first_difference(self, plain: Run, drafted: Run) -> dict[str, Any] | None:
        ours, theirs = (run.attempts[0].row.generated for run in (plain, drafted))
        for index, (token, instead) in enumerate(zip(ours, theirs, strict=False)):
            if token != instead:
                return {"window_start": None, "token_index": index, "logit_gap": None}
        return None

    def draft_checkpoints(self, languages: Sequence[str], task: str) -> list[Checkpoint]:
        return [self._draft_checkpoint] if self._draft_checkpoint else []

    def token_text(self, token: int) -> str:
        return self._tokenizer.decode([token])

    def _load(self, checkpoint: Checkpoint) -> Any:
        classes = transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
        if type(checkpoint.stock_config) not in classes:
            raise ModelError(f"{checkpoint.label} is no text model. Give --draft a smaller one of the same kind.")
        with computing(self._threads):
            model = load_model(classes, checkpoint, self._precision, self.device, self._threads)
        model.generation_config = checkpoint.stock_generation_config
        model.name_or_path = str(checkpoint.folder)  # where a user's draft finds the tokeniser
        return model

    def _arguments(self, item: Item, options: DecodeOptions) -> dict[str, Any]:
        input_ids = torch.tensor([self._tokenizer.encode(item.input).ids], device=self.device)
        return {
            "input_ids": input_ids,
            "attention_mask": torch.ones_like(input_ids),
            "max_new_tokens": options.max_new_tokens or _MAX_NEW_TOKENS,
        }

    def baseline(self, drafted: Sequence["System"]) -> tuple[str, Decode]:
        for system in drafted:
            if isinstance(system, TextSystem) and system._draft_checkpoint:
                return "transformers, assisted", partial(self._run_baseline, system._draft)
        return "transformers", partial(self._run_baseline, None)

    def _run_baseline(self, assistant: Any, item: Item, options: DecodeOptions) -> Run:
        arguments = self._arguments(item, options)
        with computing(self._threads):
            (tokens,) = self._model.generate(**arguments, assistant_model=assistant, num_beams=1, do_sample=False)
        return Run(self._tokenizer.decode(tokens.tolist()))


System = SpeechSystem | TextSystem


def _check_text_options(checkpoint: Checkpoint, model_options: ModelOptions, options: DecodeOptions) -> None:
    defaults = DecodeOptions(speculate="always")
    unusable = [name for name, value in vars(options).items() if value != getattr(defaults, name)]
    unusable = [name for name in unusable if name not in _TEXT_OPTIONS]
    if model_options.prune == "on":
        unusable.append("prune")
    if model_options.backend not in ("auto", "transformers"):
        unusable.append("backend")
    if unusable:
        raise OptionError(f"{checkpoint.label} is a text model, and cannot use {', '.join(unusable)}. Leave that out.")
