"""Which stock models `speculative_generate` takes, and what their decoders need of an encoder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import torch
import transformers
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from whisper_spec.backends.transformers.self_check import N_TOKENS, check_rollback
from whisper_spec.backends.transformers.stock_decoder import StockDecoder, vocab_size
from whisper_spec.errors import ModelError

_takes_batches: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()  # by model


@dataclass(frozen=True)
class EncodedModel:
    """A model, and its encoder's output for the whole batch."""

    model: Any
    output: Any
    attention_mask: Tensor | None  # of the encoder's input
    shares_encoder: bool = False

    def encoder_arguments(self, rows: slice | list[int]) -> dict[str, Any]:
        """What the decoder needs of the encoder, for some rows. A copy, since a decoder may change it in place."""
        tensors = {name: value[rows].clone() for name, value in self.output.items() if isinstance(value, Tensor)}
        mask = None if self.attention_mask is None else self.attention_mask[rows].to(self.model.device)
        return {"encoder_outputs": type(self.output)(**tensors), "attention_mask": mask}

    def takes_batches(self) -> bool:
        """Raises if the model cannot be rolled back at all. It is checked once, on the first input that it gets."""
        if self.model not in _takes_batches:
            name, arguments = type(self.model).__name__, self.encoder_arguments([0])
            _takes_batches[self.model] = check_rollback(self.model, name, arguments, self._trial_decoder)
        return _takes_batches[self.model]

    def _trial_decoder(self, n_rows: int) -> StockDecoder:
        decoder = StockDecoder(self.model, n_rows, 2 * N_TOKENS, N_TOKENS)
        decoder.encoder_arguments = self.encoder_arguments([0] * n_rows)
        return decoder


class EncodedDecoder(StockDecoder):
    """Those methods of `CachedDecoder` that greedy decoding and sampling use, for some rows of an `EncodedModel`."""

    def __init__(self, encoded: EncodedModel, rows: slice, target: Any, max_length: int, max_proposal: int) -> None:
        # A row that sits a pass out is padded on top of its own unverified proposal.
        super().__init__(encoded.model, rows.stop - rows.start, max_length, max_padding=2 * (max_proposal + 1))
        self.encoder_arguments = encoded.encoder_arguments(rows)
        self._last_token = vocab_size(encoded.model) - 1
        self._target = target

    def logits(self, sequences: Mapping[int, Sequence[int]], counts: Sequence[int]) -> Tensor:
        """In the target's vocabulary. Models of one tokeniser may pad their tables to different sizes."""
        known = {index: [min(token, self._last_token) for token in tokens] for index, tokens in sequences.items()}
        logits = self.array(super().logits(known, counts)).float()
        n_missing = vocab_size(self._target) - logits.shape[1]
        return torch.nn.functional.pad(logits, (0, n_missing), value=-torch.inf)

    def array(self, data: Any) -> Tensor:
        """On the target's device, where the logits processors keep their tensors."""
        return torch.as_tensor(data, device=self._target.device)


@lru_cache(maxsize=4)
def tokenizer_of(name_or_path: str) -> Any:
    try:
        return transformers.AutoTokenizer.from_pretrained(name_or_path)
    except (OSError, ValueError) as error:
        raise ModelError("The target's tokeniser was not found. Give speculative_generate tokenizer=.") from error


def check_target(model: Any) -> None:
    is_encoder_decoder = getattr(getattr(model, "config", None), "is_encoder_decoder", False)
    if not (is_encoder_decoder and model.can_generate()):
        raise ModelError(
            f"{type(model).__name__} is no encoder-decoder that generates. Give a ForConditionalGeneration model."
        )


def check_draft(draft: Any, target: Any) -> None:
    if not hasattr(draft, "config"):
        raise ModelError(
            f"A {type(draft).__name__} is not a draft. Give a model, None, or an object with propose or for_window."
        )
    must_match = ["model_type"]
    if _is_whisper_decoder(draft):
        must_match += ["vocab_size", "d_model"]
    else:
        check_target(draft)
        if target.config.model_type == "whisper":
            must_match += ["num_mel_bins", "vocab_size"]
    for name in must_match:
        if getattr(draft.config, name) != getattr(target.config, name):
            raise ModelError(f"The draft's {name} is not the target's. Give a smaller model of the same family.")


def encode_for_draft(draft: Any, target: EncodedModel, source: Tensor) -> EncodedModel:
    """`source` is the encoder's input. An encoder that the two models share has run already."""
    mask = target.attention_mask
    if _is_whisper_decoder(draft):
        states = target.output.last_hidden_state.to(draft.device, draft.dtype)
        return EncodedModel(draft, BaseModelOutput(last_hidden_state=states), mask, shares_encoder=True)
    if draft.get_encoder() is target.model.get_encoder():
        return EncodedModel(draft, target.output, mask, shares_encoder=True)

    source = source.to(draft.device)
    if source.is_floating_point():
        source = source.to(draft.dtype)
    own_mask = None if mask is None else mask.to(draft.device)
    output = draft.get_encoder()(source, attention_mask=own_mask)
    return EncodedModel(draft, output, mask)


def _is_whisper_decoder(model: Any) -> bool:
    return model.config.model_type == "whisper" and not model.config.is_encoder_decoder and model.can_generate()
