"""The stock transformers model: the way in for what our network cannot run, and the reference for the rest."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from itertools import chain, takewhile
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING, BatchFeature
from transformers.modeling_outputs import BaseModelOutput

from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.backends.backend import Backend
from whisper_spec.backends.hardware import Device
from whisper_spec.backends.interface import Array, BatchShape, Network
from whisper_spec.backends.kernels.backend import check_built
from whisper_spec.backends.transformers.int8 import KernelAttention
from whisper_spec.backends.transformers.loading import load_model
from whisper_spec.backends.transformers.self_check import N_TOKENS, check_rollback
from whisper_spec.backends.transformers.stock_decoder import StockDecoder, forward
from whisper_spec.cache.rollback import RollbackCache
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.errors import ModelError, OptionError, first_line
from whisper_spec.options import DecodeOptions
from whisper_spec.system.memory import is_out_of_memory


class TransformersNetwork:
    """See `interface.Network`, and `Backend.load` for `token_ids`."""

    def __init__(self, model: Any, encoder: Any, token_ids: Sequence[int] | None) -> None:
        self.model = model
        self.attention: AbstractContextManager[Any] = nullcontext()  # the encoder runs inside it
        self.output_class: Any = BaseModelOutput  # of the encoder; a decoder may read a mask only from its own kind
        self.encoder = encoder  # a draft's may be its target's, the same object
        self._token_ids = token_ids
        self.columns = slice(None) if token_ids is None else torch.tensor(token_ids, device=model.device)  # of logits

    def encode(self, features: Sequence[Array], padding: str = "full", frame_stride: int = 1) -> Sequence[Tensor]:
        return [_unmasked_states(self.run_encoder(window)) for window in features]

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

    @cached_property
    def eager_model(self) -> Any:
        """The same weights behind the one attention that returns its scores. A copy, as threads share the model."""
        weights = chain(self.model.parameters(), self.model.buffers())
        model = copy.deepcopy(self.model, memo={id(weight): weight for weight in weights})
        model.set_attn_implementation("eager")
        return model

    def run_encoder(self, features: Any) -> Any:
        """features: a processor's, by name, or a spectrogram, (frames, bins)."""
        if not isinstance(features, Mapping):
            features = {"input_features": torch.as_tensor(features).T[None]}
        inputs = BatchFeature(dict(features)).to(self.model.device, self.model.dtype)
        with self.attention:
            return self.encoder(**inputs, return_dict=True)


def _unmasked_states(output: Any) -> Tensor:
    """An encoder may mask the last frames even of a window that it hears alone. Returns (frames, width)."""
    mask = getattr(output, "attention_mask", None)
    return output.last_hidden_state[0, : None if mask is None else int(mask.sum())]


class TransformersDecoder(StockDecoder):
    """See `interface.CachedDecoder`. An idle row of a stock model's cache costs as much as a busy one, so the cache has
    rows only for the windows that are in use."""

    def __init__(self, network: TransformersNetwork, shape: BatchShape) -> None:
        # A full row may be padded to the width of another's whole prompt.
        super().__init__(network.model, 1, shape.max_length, max_padding=shape.max_length)
        self._network = network
        self._encoded: dict[int, Tensor] = {}
        self._held: list[int] = []  # the index that each of the cache's rows stands for
        self._released: set[int] = set()
        self._last_branches: dict[int, Sequence[int]] = {}
        self.array = network.array

    def write_cross_attention(self, index: int, encoded: Tensor) -> None:
        self._encoded[index] = encoded
        self._released.discard(index)
        if index not in self._held:
            self.cache.batch_select_indices([*range(len(self._held)), 0])  # any row will do for the new one
            self._held.append(index)
        n_frames = max(len(self._encoded[each]) for each in self._held)
        self.cache.replace_row(self._held.index(index), self._cache_of(encoded), n_frames)
        self._set_encoder_output()

    def restart(self, index: int, prompt_length: int) -> None:
        self._released.discard(index)
        if index not in self._held:
            self.write_cross_attention(index, self._encoded[index])
        self.shorten({index: 0})

    def release(self, index: int) -> None:
        self._released.add(index)

    def shorten(self, lengths: Mapping[int, int]) -> None:
        super().shorten({row: lengths[index] for row, index in enumerate(self._held) if index in lengths})

    def logits(self, sequences: Mapping[int, Sequence[int]], counts: Sequence[int]) -> Tensor:
        if self._released:  # only now, since the next window mostly takes such a row as it is
            self._drop_released()
        own_sequences = {self._held.index(index): self._network.own_tokens(own) for index, own in sequences.items()}
        return super().logits(own_sequences, counts)[:, self._network.columns]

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
        encoded = self._network.output_class(last_hidden_state=self._encoded[index][None])
        output = forward(model, decoder_input_ids=ids, encoder_outputs=encoded, use_cache=False, output_attentions=True)
        for layer, head in heads:
            yield output.cross_attentions[layer][0, head].float().cpu().numpy()

    def numpy(self, array: Tensor) -> np.ndarray:
        return array.float().cpu().numpy()

    def _cache_of(self, encoded: Tensor) -> RollbackCache:
        """A one-row cache with a window's cross-attention. Any stock decoder writes it in its first pass."""
        stock = StockDecoder(self._network.model, n_rows=1, max_length=1, max_padding=0)
        own_copy = encoded[None].clone()  # a decoder may add its positions in place
        stock.encoder_arguments = {"encoder_outputs": self._network.output_class(last_hidden_state=own_copy)}
        stock.logits({0: [0]}, [1])
        return stock.cache

    def _drop_released(self) -> None:
        kept = [row for row, index in enumerate(self._held) if index not in self._released]
        self.cache.batch_select_indices(kept)
        self._held = [self._held[row] for row in kept]
        self._released.clear()
        self._set_encoder_output()

    def _set_encoder_output(self) -> None:
        """With cross-attention in the cache, one frame can stand in for it, and some decoders project every frame again
        in each pass. Its mask hides the padding of the shorter rows: (rows, 1, 1, frames)."""
        n_frames = self.cache.cross_attention_cache.get_seq_length()
        windows = [self._encoded[index] for index in self._held]
        output = self._network.output_class(last_hidden_state=torch.stack([window[:1] for window in windows]))
        lengths = torch.tensor([len(window) for window in windows])
        if lengths.min() < n_frames:
            is_padding = torch.arange(n_frames) >= lengths[:, None, None, None]
            output.attention_mask = is_padding.to(windows[0]) * torch.finfo(windows[0].dtype).min
        self.encoder_arguments = {"encoder_outputs": output}


class TransformersBackend(Backend):
    def __init__(self, precision: str, device: Device, threads: int) -> None:
        if precision == "int8":
            check_built()
        self._precision_is_automatic = precision == "auto"
        super().__init__("float32" if self._precision_is_automatic else precision, device, threads)

    def check(self, checkpoint: Checkpoint) -> None:
        """It runs whatever a family takes. This settles an automatic precision, which depends on the model."""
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
        classes = MODEL_FOR_CAUSAL_LM_MAPPING if encoder_of else MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING
        model = load_model(classes, checkpoint, self.precision, self.device, self.threads)
        encoder = cast(TransformersNetwork, encoder_of).encoder if encoder_of else model.get_encoder()
        network = TransformersNetwork(model, encoder, token_ids)
        if self.precision == "int8":
            network.attention = KernelAttention(self.threads)
        if checkpoint.model_type != "whisper":  # the tests check Whisper, whose encoder would take seconds here
            self._try_out(network, checkpoint)
        return network

    def _try_out(self, network: TransformersNetwork, checkpoint: Checkpoint) -> None:
        """Refuses a model that cannot be rolled back, and gives up batches for one that cannot mask their padding."""
        noise = np.random.default_rng(0).standard_normal(SAMPLE_RATE, np.float32)
        features = checkpoint.processor.features(0.1 * noise)
        try:
            output = network.run_encoder(features)
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:
            if is_out_of_memory(error):
                raise
            advice = "Use --precision float32." if self.precision == "int8" else "Check that its processor is its own."
            raise ModelError(f"{checkpoint.label}'s encoder does not run: {first_line(error)}. {advice}") from error
        network.output_class = type(output)
        states = _unmasked_states(output)

        def new_decoder(n_rows: int) -> TransformersDecoder:
            decoder = network.new_decoder(BatchShape(n_rows, 2 * N_TOKENS, 1, N_TOKENS))
            for index, window in enumerate([states, states.repeat(3, 1)][:n_rows]):
                decoder.write_cross_attention(index, window)
            return decoder

        takes_batches = check_rollback(network.model, checkpoint.label, {"encoder_outputs": output}, new_decoder)
        # In a low precision, the check might take unmasked padding for rounding.
        if not (takes_batches and hasattr(output, "attention_mask")):
            self.max_batch_size = 1
