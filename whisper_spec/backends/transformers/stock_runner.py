"""A stock transformers decoder on a RollbackCache, as the speculative loop sees it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from whisper_spec.cache.rollback import RollbackCache, RowAccess
from whisper_spec.errors import ModelError
from whisper_spec.speculation.length import MAX_PROPOSAL
from whisper_spec.speculation.row import Choice, Row

_TAKE_POSITIONS = ("whisper", "moonshine", "t5gemma")
_ONE_ROW_AT_A_TIME = ("t5",)  # no position_ids: rows of uneven length would give wrong logits, and no error


def takes_uneven_rows(model: Any) -> bool:
    """Raises for a model that is not known to roll back correctly."""
    kind = getattr(getattr(model, "config", None), "model_type", None)
    if (
        kind not in _TAKE_POSITIONS + _ONE_ROW_AT_A_TIME
        or not model.config.is_encoder_decoder
        or not model.can_generate()
    ):
        raise ModelError(
            f"{type(model).__name__} ({kind}) cannot be rolled back. Give a ForConditionalGeneration model "
            f"of one of these types: {', '.join(_TAKE_POSITIONS + _ONE_ROW_AT_A_TIME)}."
        )
    return kind in _TAKE_POSITIONS


class StockRunner:
    """Every pass covers all of the cache's rows, padded to one width; the padding is rolled back at once."""

    def __init__(
        self,
        model: Any,
        encoder_kwargs: Mapping[str, Any],
        process: Callable[[Tensor, Tensor], Tensor],
        n_rows: int,
        max_length: int,
        vocab_size: int,
    ) -> None:
        """`process` is generate's logits processors. Logits are cut or padded to `vocab_size`, the target's."""
        self._model = model
        self._encoder_kwargs = encoder_kwargs
        self._process = process
        self._max_length = max_length
        self._vocab_size = vocab_size
        self._n_embeddings = model.get_output_embeddings().weight.shape[0]
        # A row that sits a pass out is padded on top of its own unverified proposal.
        spare = 2 * (MAX_PROPOSAL + 1)
        self._cache = RowAccess(RollbackCache(model.config, n_rows, max_length=max_length + spare, max_rollback=spare))

    def verify(self, rows: Sequence[Row], proposals: Sequence[list[int]]) -> list[list[Choice]]:
        return self._choose(rows, proposals)

    def extend(self, rows: Sequence[Row], proposals: Sequence[list[int]], most: int) -> list[list[Choice]]:
        return self._choose(rows, proposals, last_only=True)

    def _choose(
        self, rows: Sequence[Row], proposals: Sequence[list[int]], *, last_only: bool = False
    ) -> list[list[Choice]]:
        sequences = {row.index: row.tokens + proposal for row, proposal in zip(rows, proposals, strict=True)}
        before = list(self._cache.rows.lengths)
        logits = self._forward([sequences.get(index, [])[length:] for index, length in enumerate(before)])
        self._cache.rows.shorten(
            {index: len(sequences.get(index, ())) or length for index, length in enumerate(before)}
        )

        def choice(index: int, length: int) -> Choice:
            prefix = torch.tensor([sequences[index][:length]], device=logits.device)
            scores = self._process(prefix, logits[index, length - 1 - before[index]][None].float())[0]
            token = int(scores.argmax())
            return Choice(token, float(scores.log_softmax(0)[token]))

        ends = {index: len(sequence) for index, sequence in sequences.items()}
        return [
            [
                choice(row.index, n)
                for n in range(ends[row.index] if last_only else len(row.tokens), ends[row.index] + 1)
            ]
            for row in rows
        ]

    def rollback(self, rows: Sequence[Row]) -> None:
        self._cache.rows.shorten({row.index: len(row.tokens) - 1 for row in rows})

    def _forward(self, new_tokens: list[list[int]]) -> Tensor:
        model, steps = self._model, max(map(len, new_tokens))
        ids = torch.tensor([new + [0] * (steps - len(new)) for new in new_tokens], device=model.device)
        placing: dict[str, Any] = {}
        if takes_uneven_rows(model):
            masks = {kind: mask.to(model.device) for kind, mask in self._cache.masks(steps, model.dtype).items()}
            by_layer_type = model.config.model_type == "t5gemma"
            placing["decoder_attention_mask"] = masks if by_layer_type else masks["full_attention"]
            placing["decoder_position_ids"] = (
                self._cache.positions(steps).clamp(max=self._max_length - 1).to(model.device)
            )
        ids = ids.clamp(max=self._n_embeddings - 1)
        logits = model(
            decoder_input_ids=ids, cache=self._cache.cache, use_cache=True, **self._encoder_kwargs, **placing
        ).logits
        return torch.nn.functional.pad(logits, (0, self._vocab_size - logits.shape[-1]), value=-torch.inf)
