"""A text model such as T5 under `speculative_generate`, as an evaluation runs it."""

import copy
from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import Any, NoReturn, Self

import torch
import transformers

from whisper_spec.backends.hardware import choose_device, computing, default_threads
from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.drafts.reference import load_user_draft
from whisper_spec.errors import DraftError, ModelError, OptionError, first_line
from whisper_spec.evaluation.dataset import Item
from whisper_spec.evaluation.system import Attempt, Baseline, Run, Trial
from whisper_spec.generation.generate import generate_rows
from whisper_spec.generation.models import check_draft
from whisper_spec.options import DecodeOptions, ModelOptions

_MAX_NEW_TOKENS = 256  # unless given; `generate`'s own default of 20 would cut most answers off
_TEXT_OPTIONS = ("max_new_tokens", "draft_length", "seed")


class TextSystem:
    """See `system.System`. It decodes greedily, one input at a time."""

    def __init__(self, checkpoint: Checkpoint, model_options: ModelOptions, options: DecodeOptions) -> None:
        _check_options(checkpoint, model_options, options)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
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

    def baseline(self, drafted: Sequence[Self]) -> tuple[str, Baseline]:
        assistant = next((system._draft for system in drafted if system._draft_checkpoint), None)
        name = "transformers" if assistant is None else "transformers, assisted"
        return name, partial(self._run_baseline, assistant)

    def run(self, item: Item, options: DecodeOptions) -> Run:
        draft = None if options.speculate == "never" else self._draft
        started = perf_counter()
        arguments = self._arguments(item, options) | {"draft_length": options.draft_length}
        try:
            with computing(self._threads):
                _, stats, (row,) = generate_rows(self._model, draft, None, arguments)
        except (Exception, SystemExit) as error:
            if draft is not None and not self._draft_checkpoint:  # the same input has passed without it
                raise DraftError.of(f"{item.name}: the draft {type(draft).__name__}", error) from error
            raise ModelError(f"{item.name}: decoding failed: {first_line(error)}.") from error
        text = self._tokenizer.decode(row.generated)
        return Run(Trial(text, None, 0.0, perf_counter() - started, stats=stats), [Attempt(None, 0, row)])

    def speakers(self, item: Item, options: DecodeOptions) -> NoReturn:
        raise ModelError(f"{self.checkpoint.label} is a text model.")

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

    def is_timestamp(self, token: int) -> bool:
        return False

    def _load(self, checkpoint: Checkpoint) -> Any:
        folder = checkpoint.weight_files[0].parent
        try:
            model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=getattr(torch, self._precision))
        except Exception as error:  # its readers have no one type for a damaged checkpoint
            raise ModelError(f"Cannot load {checkpoint.label} as a text model: {first_line(error)}.") from error
        return model.to(self.device)

    def _arguments(self, item: Item, options: DecodeOptions) -> dict[str, Any]:
        input_ids = torch.tensor([self._tokenizer.encode(item.input).ids], device=self.device)
        return {
            "input_ids": input_ids,
            "attention_mask": torch.ones_like(input_ids),
            "max_new_tokens": options.max_new_tokens or _MAX_NEW_TOKENS,
        }

    def _run_baseline(self, assistant: Any, item: Item, options: DecodeOptions) -> Trial:
        started = perf_counter()
        arguments = self._arguments(item, options)
        with computing(self._threads):
            (tokens,) = self._model.generate(**arguments, assistant_model=assistant, num_beams=1, do_sample=False)
        return Trial(self._tokenizer.decode(tokens.tolist()), None, 0.0, perf_counter() - started)


def _check_options(checkpoint: Checkpoint, model_options: ModelOptions, options: DecodeOptions) -> None:
    defaults = DecodeOptions(speculate="always")
    unusable = [name for name, value in vars(options).items() if value != getattr(defaults, name)]
    unusable = [name for name in unusable if name not in _TEXT_OPTIONS]
    if model_options.precision == "int8":
        unusable.append("precision int8")
    if model_options.prune == "on":
        unusable.append("prune")
    if model_options.backend not in ("auto", "transformers"):
        unusable.append("backend")
    if unusable:
        raise OptionError(f"{checkpoint.label} is a text model, and cannot use {', '.join(unusable)}. Leave that out.")
