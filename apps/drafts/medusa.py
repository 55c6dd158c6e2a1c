"""A draft that reads the target's hidden state: Medusa's heads (arXiv 2401.10774), each guessing one token further on.

whisper-spec distill recordings/ -o labels --kind labels
python -m apps.drafts.train_medusa labels heads.pt
MEDUSA_HEADS=heads.pt whisper-spec eval samples --draft apps/drafts/medusa.py:Medusa
"""

import os
from typing import Any

import torch
from torch import Tensor, nn

_MIN_CONFIDENCE = 0.1
_STATE_SCALE = 0.25  # as they are, the states make the heads 50% sure of guesses that are right 20% of the time


class Heads(nn.Module):
    """A residual layer each, and then the target's own output weights. Those are cut to the tokens that the training
    audio had: reading all 51,865 in float32 would cost as much as a step of the target."""

    vocabulary: Tensor
    output: Tensor

    def __init__(self, vocabulary: Tensor, output: Tensor, n_heads: int) -> None:
        """vocabulary: (tokens,), their ids. output: (tokens, width)."""
        super().__init__()
        self.register_buffer("vocabulary", vocabulary)
        self.register_buffer("output", output)
        width = output.shape[1]
        self.layers = nn.Linear(width, n_heads * width)
        nn.init.zeros_(self.layers.weight)

    def forward(self, states: Tensor) -> Tensor:
        """states: (..., width). Returns logits: (..., heads, tokens)."""
        states = _STATE_SCALE * states
        changes = nn.functional.silu(self.layers(states)).unflatten(-1, (-1, states.shape[-1]))
        return (states.unsqueeze(-2) + changes) @ self.output.T


class Medusa:
    def __init__(self, path: str | None = None) -> None:
        weights = torch.load(path or os.environ["MEDUSA_HEADS"], weights_only=True)
        n_heads = len(weights["layers.weight"]) // weights["output"].shape[1]
        self._heads = Heads(weights["vocabulary"], weights["output"], n_heads)
        self._heads.load_state_dict(weights)

    def for_window(self, context: Any) -> "Guesser":
        return Guesser(self._heads, context)


class Guesser:
    def __init__(self, heads: Heads, context: Any) -> None:
        self._heads = heads
        self._context = context

    @torch.inference_mode()
    def propose(self, tokens: list[int], limit: int) -> list[int]:
        state = self._context.hidden_state
        if state is None:
            return []
        probabilities, places = self._heads(torch.as_tensor(state).float().cpu()).softmax(-1).max(-1)
        is_likely = probabilities.cumprod(0) >= _MIN_CONFIDENCE
        return self._heads.vocabulary[places[is_likely]][:limit].tolist()
