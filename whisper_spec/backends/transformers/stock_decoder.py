"""A stock model's forward pass on a RollbackCache, for the back end and for `speculative_generate`."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from whisper_spec.backends.kernels import twins
from whisper_spec.cache.rollback import RollbackCache


def vocab_size(model: Any) -> int:
    return len(model.get_output_embeddings().weight)


def precision_of(model: Any) -> str:
    """A layer on the int8 kernels keeps no float weight."""
    return "int8" if model.get_output_embeddings().weight.is_meta else str(model.dtype).removeprefix("torch.")


def forward(model: Any, **arguments: Any) -> Any:
    """Takes an encoder-decoder's arguments. A decoder alone knows them without their prefix."""
    if not model.config.is_encoder_decoder:
        arguments.pop("attention_mask", None)  # the encoder's
        arguments = {name.removeprefix("decoder_"): value for name, value in arguments.items()}
    return model(**arguments, return_dict=True)


class StockDecoder:
    """Every pass covers all of the cache's rows, padded to one width. The padding is rolled back at once."""

    pick = staticmethod(twins.pick)

    def __init__(self, model: Any, n_rows: int, max_length: int, max_padding: int) -> None:
        """`max_padding` is the most tokens that a row may hold for a while beyond its committed ones."""
        self._model = model
        self._max_length = max_length
        self.cache = RollbackCache(model.config, n_rows, max_length=max_length + max_padding, max_rollback=max_padding)
        self.encoder_arguments: dict[str, Any] = {}  # these give the model its encoder's output
        self.keeps_states = False
        self.states: Any = None

    def logits(self, sequences: Mapping[int, Sequence[int]], counts: Sequence[int]) -> Tensor:
        """See `interface.CachedDecoder.logits`."""
        missing: list[list[int]] = [[] for _ in self.cache.lengths]
        lengths = self.cache.lengths
        for index, sequence in sequences.items():
            missing[index] = list(sequence[lengths[index] :])
            lengths[index] = len(sequence)

        output = self._forward(missing)
        self.cache.rollback(lengths)

        def wanted(padded: Tensor) -> Tensor:
            """padded: (rows, steps, ...)."""
            ends = [len(missing[index]) for index in sequences]
            spans = zip(sequences, counts, ends, strict=True)
            return torch.cat([padded[index, end - count : end] for index, count, end in spans])

        if self.keeps_states:
            self.states = wanted(output.decoder_hidden_states[-1])
        return wanted(output.logits)

    def release(self, index: int) -> None:
        """The batch keeps its rows to the end, as in `generate`."""

    def last_hidden(self, states: Tensor) -> Tensor:
        """The model has applied its final layer norm already."""
        return states

    def shorten(self, lengths: Mapping[int, int]) -> None:
        """Leaves at most that many tokens in each of those rows."""
        self.cache.rollback(min(held, lengths.get(row, held)) for row, held in enumerate(self.cache.lengths))

    def _forward(self, new_tokens: list[list[int]]) -> Any:
        steps = max(len(tokens) for tokens in new_tokens)
        padded = [tokens + [0] * (steps - len(tokens)) for tokens in new_tokens]
        ids = torch.tensor(padded, device=self._model.device)

        arguments: dict[str, Any] = self.encoder_arguments | {"output_hidden_states": self.keeps_states}
        if len(new_tokens) > 1:  # one row has no padding, so the model's own positions and mask are right
            arguments |= self.cache.positions_and_mask(ids, self._model.dtype)
            # Padding may run past the model's table of positions.
            arguments["decoder_position_ids"].clamp_(max=self._max_length - 1)
        return forward(self._model, decoder_input_ids=ids, cache=self.cache, use_cache=True, **arguments)
