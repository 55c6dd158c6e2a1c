"""A target with its drafts, on one back end."""

import copy
import warnings

from whisper_spec.catalog import ModelName, parse_model_name
from whisper_spec.errors import ModelError, WhisperSpecWarning, first_line
from whisper_spec.models import pairing
from whisper_spec.models.checkpoint import Checkpoint
from whisper_spec.models.hardware import (
    choose_backend,
    choose_device,
    computing,
    default_threads,
    graphs_are_on,
    kernels_take,
    reporting_out_of_memory,
)
from whisper_spec.models.loading import Model, load_draft, load_target
from whisper_spec.options import DecodeOptions, ModelOptions


class Lineup:
    """Everything that can be refused is checked, names first and small files next, before any weights load."""

    def __init__(self, options: ModelOptions, request: DecodeOptions) -> None:
        device = choose_device(str(options.device), options.precision)
        automatic = "large-v3" if device.type == "cuda" else "small"
        name = parse_model_name(automatic if options.model == "auto" else options.model)
        self._automatic = options.draft == "auto"
        plain = str(options.draft).lower() == "none"
        draft_name = None if plain or self._automatic else parse_model_name(options.draft or "")
        pairing.check_request_by_name(name, request)
        if draft_name:
            pairing.check_vocabularies(draft_name.label, draft_name.english_only, name.label, name.english_only)

        self._model_dir = options.model_folder
        self.checkpoint = Checkpoint(name, self._model_dir)
        self.vocabulary = self.checkpoint.vocabulary
        pairing.check_request(self.checkpoint, request)
        self.threads = options.threads or default_threads()
        self.backend = choose_backend(options.precision, device, self.threads, self.checkpoint.shape)
        self.static_steps = device.type == "cuda" and graphs_are_on()
        named = self._checked_draft(draft_name) if draft_name else None

        with computing(self.threads), reporting_out_of_memory(name.label, device):
            self.target = load_target(self.checkpoint, self.backend)
        self._named_draft = self._load_draft(named) if named else None
        self._automatic_drafts: dict[str, Model | None] = {}

    def with_draft(self, name: str) -> "Lineup":
        """The same loaded target with another draft."""
        other = copy.copy(self)
        other._automatic, other._named_draft = name == "auto", None
        if not other._automatic:
            other._named_draft = self._load_draft(self._checked_draft(parse_model_name(name)))
        return other

    def _load_draft(self, checkpoint: Checkpoint) -> Model:
        with computing(self.threads), reporting_out_of_memory(checkpoint.label, self.backend.device):
            return load_draft(checkpoint, self.checkpoint, self.target, self.backend)

    def draft_for(self, language: str, task: str) -> Model | None:
        """An automatic draft is loaded when a window first needs it."""
        if not self._automatic:
            return self._named_draft
        names = pairing.automatic_drafts(self.checkpoint, language == "en" and task == "transcribe")
        return next((draft for name in names if (draft := self._try_draft(name))), None)

    def _try_draft(self, name: str) -> Model | None:
        if name not in self._automatic_drafts:
            try:
                self._automatic_drafts[name] = self._load_draft(self._checked_draft(parse_model_name(name)))
            except ModelError as error:
                warnings.warn(
                    f"Going on without the draft {name}. {first_line(error)}.", WhisperSpecWarning, stacklevel=2
                )
                self._automatic_drafts[name] = None
        return self._automatic_drafts[name]

    def _checked_draft(self, name: ModelName) -> Checkpoint:
        draft = Checkpoint(name, self._model_dir)
        pairing.check_pair(draft, self.checkpoint)
        if self.backend.precision == "int8" and not kernels_take(draft.shape):
            raise ModelError(f"The int8 kernels do not take {draft.label}'s attention heads. Use --precision float32.")
        return draft
