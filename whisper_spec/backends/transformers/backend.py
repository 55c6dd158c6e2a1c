"""The stock transformers model: the way in for what our network cannot run, and the reference for the rest."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, takewhile
from typing import Any, cast

import numpy as np
import torch
import transformers
from torch import Tensor
from transformers.models.auto.modeling_auto import MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES

from whisper_spec.backends.backend import Backend
from whisper_spec.backends.hardware import Device
from whisper_spec.backends.interface import Array, BatchShape, Network
from whisper_spec.backends.kernels import twins
from whisper_spec.backends.transformers.stock_decoder import EncoderOutput, StockDecoder, forward, takes_positions
from whisper_spec.cache.rollback import RollbackCache
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.checkpoints.files import reading
from whisper_spec.errors import ModelError, OptionError, UnsupportedError
from whisper_spec.options import DecodeOptions
from whisper_spec.system.warning_capture import quiet_transformers


class TransformersNetwork:
    """See `interface.Network`, and `Backend.load` for `token_ids`."""

    def __init__(self, model: Any, encoder: Any, token_ids: Sequence[int] | None) -> None:
        self.model = model
        self.encoder = encoder  # a draft's may be its target's, the same object
        self._token_ids = token_ids
        self._columns = None if token_ids is None else torch.tensor(token_ids, device=model.device)

    def encode(self, features: Sequence[Array], padding: str = "full", frame_stride: int = 1) -> Sequence[Tensor]:
        return [self._encode_window(torch.as_tensor(window)) for window in features]

    def by_frame(self, states: Tensor, padding: str) -> Tensor:
        return states

    def array(self, data: Tensor | np.ndarray) -> Tensor:
        return torch.as_tensor(data, device=self.model.device)

    def new_decoder(self, shape: BatchShape) -> "TransformersDecoder":
        return TransformersDecoder(self, shape)

    def own_tokens(self, tokens: Sequence[int]) -> Sequence[int]:
        """From the target's vocabulary to the checkpoint's."""
        if self._token_ids is None:
            return tokens
        return [self._token_ids[token] for token in tokens]

    def target_logits(self, logits: Tensor) -> Tensor:
        """From the checkpoint's vocabulary to the target's. logits: (positions, vocab)."""
        if self._columns is None:
            return logits
        return logits[:, self._columns]

    @cached_property
    def eager_model(self) -> Any:
        """The same weights behind the one attention that returns its scores. A copy, as threads share the model."""
        weights = chain(self.model.parameters(), self.model.buffers())
        model = copy.deepcopy(self.model, memo={id(weight): weight for weight in weights})
        model.set_attn_implementation("eager")
        return model

    def _encode_window(self, features: Tensor) -> Tensor:
        time_last = features.movedim(0, -1)
        batch = time_last[None].to(self.model.device, self.model.dtype)
        return self.encoder(batch, return_dict=True).last_hidden_state[0]


class TransformersDecoder:
    """See `interface.CachedDecoder`. The windows that share a batch must have one number of frames."""

    pick = staticmethod(twins.pick)

    def __init__(self, network: TransformersNetwork, shape: BatchShape) -> None:
        self._network = network
        self._max_length = shape.max_length
        self._encoded: dict[int, Tensor] = {}
        self._last_branches: dict[int, Sequence[int]] = {}
        self._stock = self._new_stock_decoder(1)
        self.keeps_states = False
        self.states: Array = None
        self.array = network.array

    def write_cross_attention(self, index: int, encoded: Tensor) -> None:
        if index >= len(self._stock.cache.lengths):
            self._grow(index + 1)
        self._encoded[index] = encoded
        self._stock.cache.replace_row(index, self._cache_of(encoded))

    def restart(self, index: int, prompt_length: int) -> None:
        self._stock.shorten({index: 0})

    def shorten(self, lengths: Mapping[int, int]) -> None:
        self._stock.shorten(lengths)

    def logits(self, sequences: Mapping[int, Sequence[int]], counts: Sequence[int]) -> Tensor:
        own_sequences = {index: self._network.own_tokens(tokens) for index, tokens in sequences.items()}
        # With cross-attention in the cache, the model reads only the shape of the encoder's output.
        any_window = self._encoded[next(iter(sequences))]
        stand_in = any_window.expand(len(self._stock.cache.lengths), -1, -1)
        self._stock.encoder_arguments = {"encoder_outputs": EncoderOutput(last_hidden_state=stand_in)}
        self._stock.keeps_states = self.keeps_states
        logits = self._stock.logits(own_sequences, counts)
        self.states = self._stock.states
        return self._network.target_logits(logits)

    def tree_logits(self, sequences: Mapping[int, Sequence[Sequence[int]]]) -> Tensor:
        """A stock decoder takes no tree, so each sequence gets a pass over where it differs from the one before."""
        logits = []
        for index, own in sequences.items():
            for sequence in own:
                pairs = zip(self._last_branches.get(index, ()), sequence[:-1], strict=False)
                self.shorten({index: sum(takewhile(bool, (held == token for held, token in pairs)))})
                logits.append(self.logits({index: sequence}, [1]))
                self._last_branches[index] = sequence
        return torch.cat(logits)

    def cross_attention(self, index: int, tokens: list[int], heads: Sequence[tuple[int, int]]) -> Iterator[np.ndarray]:
        model = self._network.eager_model
        ids = torch.tensor([self._network.own_tokens(tokens)], device=model.device)
        encoded = EncoderOutput(last_hidden_state=self._encoded[index][None])
        output = forward(model, decoder_input_ids=ids, encoder_outputs=encoded, use_cache=False, output_attentions=True)
        for layer, head in heads:
            yield output.cross_attentions[layer][0, head].float().cpu().numpy()

    def last_hidden(self, states: Tensor) -> Tensor:
        return self._stock.last_hidden(states)

    def numpy(self, array: Tensor) -> np.ndarray:
        return array.float().cpu().numpy()

    def _new_stock_decoder(self, n_rows: int) -> StockDecoder:
        # A full row may be padded to the width of another's whole prompt.
        return StockDecoder(self._network.model, n_rows, self._max_length, max_padding=self._max_length)

    def _grow(self, n_rows: int) -> None:
        """An idle row costs as much as a busy one, so rows are added as they are needed.
        The cache's tokens are dropped, and the next pass feeds them again."""
        old_cache = self._stock.cache
        self._stock = self._new_stock_decoder(n_rows)
        for index in self._encoded:
            self._stock.cache.replace_row(index, old_cache, index)

    def _cache_of(self, encoded: Tensor) -> RollbackCache:
        """A one-row cache with a window's cross-attention. Any stock decoder writes it in its first pass."""
        stock = StockDecoder(self._network.model, n_rows=1, max_length=1, max_padding=0)
        stock.encoder_arguments = {"encoder_outputs": EncoderOutput(last_hidden_state=encoded[None])}
        stock.logits({0: [0]}, [1])
        return stock.cache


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
        with reading(checkpoint.label), quiet_transformers():
            model, report = auto_class.from_pretrained(
                folder,
                dtype=getattr(torch, self.precision),
                generation_config=transformers.GenerationConfig(),  # the family reads the checkpoint's
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # so that the report names them
                trust_remote_code=False,
                local_files_only=True,
            )
        _check_complete(checkpoint, report)
        return model.to(self.device).requires_grad_(False)


def _check_complete(checkpoint: Checkpoint, report: dict[str, Any]) -> None:
    """transformers would go on with random weights in place of these."""
    if missing := report["missing_keys"]:
        raise ModelError(f"{checkpoint.label} lacks the tensor {min(missing)}. Give a complete checkpoint.")
    if mismatched := report["mismatched_keys"]:
        name, *_ = min(mismatched)
        raise ModelError(f"{checkpoint.label}'s tensor {name} does not fit its config.json. Save the model again.")
