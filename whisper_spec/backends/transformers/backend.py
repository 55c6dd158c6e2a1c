"""The stock transformers model: the way in for what our network cannot run, and the reference for the rest."""

from collections.abc import Sequence
from typing import Any, cast

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES

from whisper_spec.backends.backend import Backend
from whisper_spec.backends.hardware import Device
from whisper_spec.backends.interface import Network
from whisper_spec.backends.transformers.network import TransformersNetwork
from whisper_spec.backends.transformers.stock_decoder import takes_positions
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.errors import ModelError, OptionError, UnsupportedError, first_line
from whisper_spec.options import DecodeOptions
from whisper_spec.system.memory import is_out_of_memory
from whisper_spec.system.quiet import quiet_transformers


class TransformersBackend(Backend):
    def __init__(self, precision: str, device: Device, threads: int) -> None:
        if precision == "int8":
            raise UnsupportedError("Only the kernels run int8. Leave out --backend, or use --precision float32.")
        self._precision_is_automatic = precision == "auto"
        super().__init__("float32" if self._precision_is_automatic else precision, device, threads)

    def check(self, checkpoint: Checkpoint) -> None:
        """Also settles an automatic precision, which depends on the model."""
        if checkpoint.model_type not in MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES:
            raise UnsupportedError(
                f"{checkpoint.label} is a {checkpoint.model_type} model, which transformers does not know as a "
                "speech encoder-decoder. Give a Whisper or Moonshine checkpoint."
            )
        is_safe_in_half = checkpoint.model_type == "whisper" and self.device.type == "cuda"
        if self._precision_is_automatic and is_safe_in_half:
            self.precision = "float16"

    def check_options(self, options: DecodeOptions) -> None:
        if options.draft_window is not None:
            raise OptionError("The transformers back end does not support draft_window. Leave it out.")

    def load(
        self, checkpoint: Checkpoint, token_ids: Sequence[int] | None, encoder_of: Network | None, prune: bool
    ) -> TransformersNetwork:
        if prune:
            raise OptionError(
                f"--prune on needs our own network, and {checkpoint.label} would run in transformers. Use --prune off."
            )
        if encoder_of:
            model = self._load_model(transformers.AutoModelForCausalLM, checkpoint)
            encoder = cast(TransformersNetwork, encoder_of).encoder
        else:
            model = self._load_model(transformers.AutoModelForSpeechSeq2Seq, checkpoint)
            encoder = model.get_encoder()
        if not takes_positions(model):
            self.max_batch_size = 1
        return TransformersNetwork(model, encoder, token_ids)

    def _load_model(self, auto_class: Any, checkpoint: Checkpoint) -> Any:
        folder = checkpoint.weight_files[0].parent
        try:
            with quiet_transformers():
                model, report = auto_class.from_pretrained(
                    folder,
                    dtype=getattr(torch, self.precision),
                    generation_config=transformers.GenerationConfig(),  # the family reads the checkpoint's
                    output_loading_info=True,
                    ignore_mismatched_sizes=True,  # so that the report names them
                    trust_remote_code=False,
                    local_files_only=True,
                )
        except Exception as error:  # its readers have no one type for a damaged checkpoint
            if is_out_of_memory(error):
                raise
            raise ModelError(f"Cannot load {checkpoint.label}: {first_line(error)}. Fetch or save it again.") from error
        _check_complete(checkpoint, report)
        return model.to(self.device).requires_grad_(False)


def _check_complete(checkpoint: Checkpoint, report: dict[str, Any]) -> None:
    """transformers would go on with random weights in place of these."""
    if missing := report["missing_keys"]:
        raise ModelError(f"{checkpoint.label} lacks the tensor {min(missing)}. Give a complete checkpoint.")
    if mismatched := report["mismatched_keys"]:
        name, *_ = min(mismatched)
        raise ModelError(f"{checkpoint.label}'s tensor {name} does not fit its config.json. Save the model again.")
