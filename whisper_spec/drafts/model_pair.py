"""A target with its drafts, loaded on one back end."""

import copy
from dataclasses import dataclass
from typing import Any

from whisper_spec.backends.backend import check_backend_name, choose_backend
from whisper_spec.backends.hardware import automatic_model, choose_device, computing, default_threads
from whisper_spec.backends.interface import Array, Network
from whisper_spec.checkpoints.catalog import ModelName, check_names, parse_model_name
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.checkpoints.hub import impatient
from whisper_spec.diarization.models import SpeakerModels
from whisper_spec.drafts.reference import is_reference, load_user_draft
from whisper_spec.errors import ModelError, first_line, warn
from whisper_spec.families import FAMILIES
from whisper_spec.families.family import Pairing, family_of
from whisper_spec.options import DecodeOptions, ModelOptions
from whisper_spec.speculation.user_draft import UserDraft
from whisper_spec.system.memory import reporting_out_of_memory
from whisper_spec.window import Features

# Pooling pairs of frames takes 43% off tiny's encoder and half off its cross-attention, for 0.7% of its right guesses.
_DRAFT_FRAME_STRIDE = 2


@dataclass(frozen=True, eq=False)
class Model:
    checkpoint: Checkpoint
    network: Network
    shares_encoder: bool = False  # a draft that takes its target's encoder output

    @property
    def label(self) -> str:
        return self.checkpoint.label


class ModelPair:
    """Everything that can be refused is checked, names first and small files next, before any weights load."""

    def __init__(self, options: ModelOptions, request: DecodeOptions) -> None:
        backend_name = str(options.backend).lower()
        check_backend_name(backend_name)
        device = choose_device(str(options.device), "int8" if backend_name == "kernels" else options.precision)
        is_automatic = options.model == "auto"
        name = parse_model_name(automatic_model(device, options.precision) if is_automatic else options.model)
        draft_name = _draft_name(options.draft)
        check_names(name, draft_name, request)
        self.user_draft = load_user_draft(options.draft)

        self._model_dir = options.model_folder
        self.speaker_models = SpeakerModels(options.speaker_model, self._model_dir)
        if request.diarize or options.speaker_model:
            self.speaker_models.load()
        self.checkpoint = Checkpoint(name, self._model_dir)
        self.family = family_of(self.checkpoint)
        self.family.check_options(request)
        self.threads = options.threads or default_threads()
        self.backend_name, self.backend = choose_backend(
            backend_name, self.checkpoint, options.precision, device, self.threads
        )
        self.backend.check_options(request)
        checked_draft = self._check_draft(draft_name) if draft_name else None

        with reporting_out_of_memory(name.label, device):  # the first look at the weights maps their files
            has_encoder = self.checkpoint.has_encoder
        if not has_encoder:
            raise ModelError(
                f"{name.label} holds only a decoder. Use it as --draft for the model whose encoder it needs."
            )
        prunes_by_default = self.family.checked_pruning and self.backend_name == "kernels"
        self.prune = options.prune
        if self.prune == "auto":
            self.prune = "on" if prunes_by_default else "off"
        self.target = self._load(self.checkpoint, Pairing(), prune=self.prune == "on")
        self.named_draft = self._load(*checked_draft) if checked_draft else None
        self._is_automatic = options.draft == "auto"
        self._automatic_drafts: dict[str, Model | None] = {}

    def with_draft(self, draft: Any) -> "ModelPair":
        """The same loaded target with another draft, given as the option takes it."""
        other = copy.copy(self)
        other._is_automatic = draft == "auto"
        other.user_draft = load_user_draft(draft)
        draft_name = _draft_name(draft)
        other.named_draft = self._load(*self._check_draft(draft_name)) if draft_name else None
        return other

    def draft_for(self, language: str, task: str) -> Model | None:
        """An automatic draft is loaded when a window first needs it."""
        if not self._is_automatic:
            return self.named_draft
        with impatient():
            for name in self.family.automatic_drafts(language, task):
                if name not in self._automatic_drafts:
                    self._automatic_drafts[name] = self._try_draft(name)
                if draft := self._automatic_drafts[name]:
                    return draft
        return None

    @property
    def draft_padding(self) -> str:
        """A draft with its own encoder takes the table wherever it can, since that never changes the result."""
        return "table" if self.backend.can_skip_padding else "full"

    def frame_stride(self, model: Model) -> int:
        """How many frames its encoder pools into one. Only a draft's own encoder may."""
        has_own_encoder = model is not self.target and not model.shares_encoder
        can_pool = has_own_encoder and self.backend.can_skip_padding and model.checkpoint.config["encoder_layers"] > 1
        return _DRAFT_FRAME_STRIDE if can_pool else 1

    def draft_states(self, draft: Model, features: Features, seconds: float) -> Array:
        """From a draft's own encoder."""
        length = None if self.draft_padding == "full" else self.family.input_length(seconds)
        inputs = features(draft.checkpoint, length)
        return draft.network.encode([inputs], self.draft_padding, self.frame_stride(draft))[0]

    def _try_draft(self, name: str) -> Model | None:
        try:
            return self._load(*self._check_draft(parse_model_name(name)))
        except ModelError as error:
            warn(f"Going on without the draft {name}. {first_line(error)}.")
            return None

    def _check_draft(self, name: ModelName) -> tuple[Checkpoint, Pairing]:
        draft = Checkpoint(name, self._model_dir)
        if FAMILIES.get(draft.model_type) != FAMILIES.get(self.checkpoint.model_type):
            raise ModelError(
                f"{draft.label} cannot draft for {self.checkpoint.label}: it is a {draft.model_type} model. "
                "Use a smaller model with the same vocabulary, or --draft none."
            )
        self.backend.check(draft)
        with reporting_out_of_memory(draft.label, self.backend.device):
            return draft, self.family.pair_with(draft)

    def _load(self, checkpoint: Checkpoint, pairing: Pairing, prune: bool = False) -> Model:
        encoder_of = self.target.network if pairing.shares_encoder else None
        with computing(self.threads), reporting_out_of_memory(checkpoint.label, self.backend.device):
            network = self.backend.load(checkpoint, pairing.token_ids, encoder_of, prune)
        return Model(checkpoint, network, pairing.shares_encoder)


def _draft_name(draft: Any) -> ModelName | None:
    """None unless the option names a checkpoint."""
    if isinstance(draft, UserDraft) or is_reference(draft) or draft == "auto" or str(draft).lower() == "none":
        return None
    return parse_model_name(draft)
