"""A stock model with `generate`'s logits processors, as the speculative loop sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from whisper_spec.backends.transformers.stock_decoder import StockDecoder
from whisper_spec.generation.models import EncodedModel, vocab_size
from whisper_spec.speculation.row import Choice, Row


@dataclass(frozen=True)
class Rules:
    """What a target and its draft both obey."""

    process: Callable[[Tensor, Tensor], Tensor]  # generate's logits processors, temperature and top-k among them
    device: torch.device  # where the processors keep their tensors
    vocab_size: int  # the target's
    max_length: int
    max_proposal: int


class ProcessorRunner:
    """Serves as the loop's target, or as the model behind a draft."""

    def __init__(self, encoded: EncodedModel, rows: slice, rules: Rules) -> None:
        self._rules = rules
        self._encoder_arguments = encoded.encoder_arguments(rows)
        self._last_token = vocab_size(encoded.model) - 1
        # A row that sits a pass out is padded on top of its own unverified proposal.
        max_padding = 2 * (rules.max_proposal + 1)
        self._decoder = StockDecoder(encoded.model, rows.stop - rows.start, rules.max_length, max_padding)

    def verify(self, rows: Sequence[Row], proposals: Sequence[list[int]]) -> list[list[Choice]]:
        """See `speculation.loop.Target`."""
        return self._choose(rows, proposals, [len(proposal) + 1 for proposal in proposals])

    def extend(self, rows: Sequence[Row], proposals: Sequence[list[int]], most: int) -> list[list[Choice]]:
        """See `speculation.proposers.DraftModel`."""
        return self._choose(rows, proposals, [1] * len(rows))

    def rollback(self, rows: Sequence[Row]) -> None:
        self._decoder.shorten({row.index: len(row.tokens) - 1 for row in rows})

    def _choose(self, rows: Sequence[Row], proposals: Sequence[list[int]], counts: list[int]) -> list[list[Choice]]:
        """The model's choice after each of the last `count` tokens of each row with its proposal."""
        sequences = {row.index: row.tokens + proposal for row, proposal in zip(rows, proposals, strict=True)}
        logits_by_row = self._logits(sequences, counts).split(counts)

        choices = []
        for row, logits in zip(rows, logits_by_row, strict=True):
            sequence = sequences[row.index]
            first_end = len(sequence) - len(logits) + 1
            choices.append([self._pick(row, sequence[:end], own) for end, own in enumerate(logits, first_end)])
        return choices

    def _logits(self, sequences: dict[int, list[int]], counts: list[int]) -> Tensor:
        """In the target's vocabulary. Models of one tokeniser may pad their tables to different sizes."""
        known = {index: [min(token, self._last_token) for token in tokens] for index, tokens in sequences.items()}
        logits = self._decoder.logits(known, counts, self._encoder_arguments)
        logits = logits.to(self._rules.device, torch.float32)
        n_missing = self._rules.vocab_size - logits.shape[1]
        return torch.nn.functional.pad(logits, (0, n_missing), value=-torch.inf)

    def _pick(self, row: Row, prefix: list[int], logits: Tensor) -> Choice:
        """logits: (vocab,)."""
        prefix_ids = torch.tensor([prefix], device=logits.device)
        (scores,) = self._rules.process(prefix_ids, logits[None])
        ranked = scores
        if row.temperature:
            noise = row.noise(len(prefix) - row.prompt_length, len(scores))
            ranked = scores + torch.from_numpy(noise).to(scores.device)
        token = int(ranked.argmax())
        return Choice(token, float(scores.log_softmax(0)[token]))
