"""Moonshine checkpoints, through `speculative_generate`. One language each, and one segment a window."""

import re
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.audio.source import Audio
from whisper_spec.catalog import ModelName, parse_model_name
from whisper_spec.errors import ModelError, OptionError, first_line
from whisper_spec.languages import NAMES
from whisper_spec.models.files import ModelFiles, read_json
from whisper_spec.models.hardware import choose_device, default_threads, reporting_out_of_memory
from whisper_spec.options import DecodeOptions, ModelOptions
from whisper_spec.pipeline.job import Job, Request
from whisper_spec.pipeline.scheduler import Scheduler, Update
from whisper_spec.pipeline.task import Task
from whisper_spec.transcript import Stats
from whisper_spec.whisper.passages import Passage, Piece, Scores, compression_ratio

_TOKENS_A_SECOND = 6.5  # the limit that Moonshine's makers advise, against loops
_WHISPER_ONLY = (
    "task multilingual initial_prompt glossary condition_on_previous_text temperature draft_text draft_window"
)


def is_moonshine(options: ModelOptions) -> bool:
    name = parse_model_name("small" if options.model == "auto" else options.model)
    if name.english_only is not None:  # one of Whisper's short names
        return False
    config = ModelFiles(name, options.model_folder).folder() / "config.json"
    return config.is_file() and read_json(config).get("model_type") == "moonshine"


def _language_of(name: ModelName) -> str:
    """English, unless named as moonshine-tiny-ja is. The checkpoint's files do not say."""
    codes = re.findall(r"moonshine-(?:tiny|base)-([a-z]+)", name.label.lower())
    return codes[-1] if codes and codes[-1] in NAMES else "en"


def _check(options: DecodeOptions, language: str) -> None:
    for name in _WHISPER_ONLY.split():
        if getattr(options, name) != getattr(DecodeOptions(), name):
            raise OptionError(f"Moonshine does not support {name}. Leave it out, or use a Whisper model.")
    if options.languages and language not in options.languages:
        raise OptionError(
            f"This Moonshine knows only {NAMES[language].title()}, not {options.language}. "
            "Use a multilingual model, such as small."
        )


class MoonshineEngine:
    """Also its own batch of one, which decodes a window as it admits it."""

    size = encodes_together = 1

    def __init__(self, model_options: ModelOptions, options: DecodeOptions) -> None:
        self._name = parse_model_name(model_options.model)
        self._language = _language_of(self._name)
        _check(options, self._language)
        if model_options.precision == "int8":
            raise OptionError("The int8 kernels run only Whisper. Use --precision float32 for Moonshine.")
        self._device = choose_device(str(model_options.device), model_options.precision)
        self._precision = model_options.precision.replace("auto", "float32")
        self._threads = model_options.threads or default_threads()
        plain = str(model_options.draft).lower() in ("auto", "none")
        self._draft_name = None if plain else parse_model_name(model_options.draft or "")
        self._target, self._tokenizer = self._load(self._name, model_options.model_folder)
        self._draft = self._draft_name and self._load(self._draft_name, model_options.model_folder)[0]

    def _load(self, name: ModelName, model_dir: Path | None) -> tuple[Any, Any]:
        import transformers

        files = ModelFiles(name, model_dir)
        if read_json(files.folder() / "config.json").get("model_type") != "moonshine":
            raise ModelError(f"{name.label} cannot draft for Moonshine. Use a smaller Moonshine, or --draft none.")
        folder = files.weights(files.folder())[0].parent
        try:
            with reporting_out_of_memory(name.label, self._device):
                model_class: Any = transformers.MoonshineForConditionalGeneration
                model = model_class.from_pretrained(folder, dtype=self._precision)
                return model.to(self._device), transformers.AutoTokenizer.from_pretrained(folder)
        except (OSError, ValueError) as error:
            raise ModelError(
                f"Cannot load {name.label}: {first_line(error)}. Save it again, with its tokeniser."
            ) from error

    def run(
        self, audios: Iterable[Audio], options: DecodeOptions, sample_rate: int | None = None, *, eager: bool = False
    ) -> Generator[Update, None, None]:
        _check(options, self._language)
        request = Request(options, [], sample_rate=sample_rate)
        jobs = (Job(audio, request, self.new_stats()) for audio in audios)
        return Scheduler(self, jobs, 1).run(self._threads)

    def new_stats(self) -> Stats:
        return Stats(self._name.label, None, str(self._device), self._precision)

    def admit(self, waiting: Sequence[tuple[Job, Task]]) -> None:
        from whisper_spec.generation import generate_rows  # brings transformers, which Whisper's path does without

        ((job, task),) = waiting
        window, draft = task.window, None if job.options.speculate == "never" else self._draft
        samples = np.pad(
            window.audible(), (0, max(SAMPLE_RATE // 10 - len(window.samples), 0))
        )  # its convolutions' reach
        inputs = torch.from_numpy(samples)[None].to(self._device, self._target.dtype)
        limit = {"max_length": int(window.seconds * _TOKENS_A_SECOND) + 4}
        with job.timed("encoder_seconds"):
            _, (row,) = generate_rows(self._target, draft, inputs, limit)
        job.spend("encoder_seconds", -row.work.draft_seconds - row.work.verify_seconds)
        job.count(row)
        job.stats.windows += 1
        job.stats.encoder_passes += 1 if draft is None else 2
        job.stats.draft = self._draft_name.label if self._draft_name and draft is not None else None

        task.decoded = True
        if job.options.word_timestamps:
            job.warn("Moonshine gives no word times.")
        if row.tokens[-1] not in row.end_tokens:
            job.warn(f"The text for {window.start_seconds:.0f} to {window.end_seconds:.0f} s reached the token limit.")
        text = self._tokenizer.decode(row.generated, skip_special_tokens=True)
        if words := text.split():
            ratio = compression_ratio(text)
            scores = Scores(
                round(window.start_seconds * 100),
                self._language,
                window.channel,
                0.0,
                float(np.mean(row.logprobs)),
                ratio,
                0.0,
            )
            pieces = [Piece([], f" {word}") for word in words]
            tokens = [token for token in row.generated if token not in row.end_tokens]
            task.passages = [Passage(window.start_seconds, window.end_seconds, pieces, scores, tokens)]

    def step(self) -> list[tuple[Job, Task]]:
        return []

    def evict(self, job: Job) -> None:
        """No window stays seated."""

    def clear(self) -> None:
        """No buffer is kept."""

    def shrink(self) -> None:
        """One is the smallest batch."""
