"""What a back end provides: a network, and its decoder with a cache."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from whisper_spec.options import Suppression

Array = Any  # a tensor, or for the kernels a numpy array, which is several times as quick to pass to C


@dataclass(frozen=True)
class BatchShape:
    n_rows: int
    max_length: int  # of a row, prompt included
    max_prompt: int
    max_proposal: int
    attention_window: int | None = None  # self-attention sees the prompt and this many of the latest tokens
    padding: str = "full"  # with "table" or "sampled", only the window's sound is encoded frame by frame
    suppression: Suppression = Suppression()  # noqa: RUF009 (it is frozen)
    n_beams: int = 1  # sequences that a row may hold
    frame_stride: int = 1  # for drafts with the table only: the encoder pools this many frames into one
    rough_logits: bool = False  # for drafts only: logits other than the best few may be estimates


class Allowed(NamedTuple):
    """What `pick` may choose at one position: two ranges of tokens, after a row of biases is added."""

    bias: int
    text_start: int
    text_end: int
    time_start: int
    time_end: int


class TokenRules(Protocol):
    """A family's rules on which tokens may come next."""

    biases: np.ndarray  # (kinds, vocab)

    def allowed(self, row: Any, generated: Sequence[int]) -> Allowed: ...


class CachedDecoder(Protocol):
    """A network's decoder with a cache of several rows, each of its own length."""

    keeps_states: bool  # the runner sets it when it will read `states`
    states: Array  # those behind the logits that `logits` last returned: (positions, width)

    def last_hidden(self, states: Array) -> Array:
        """Some of `states`, as transformers' last hidden state has them: after the final layer norm."""

    def write_cross_attention(self, index: int, encoded: Array) -> None:
        """Empties a row and gives it a new window. encoded: (frames, width)."""

    def restart(self, index: int, prompt_length: int) -> None:
        """Empties a row's tokens, and keeps its window."""

    def logits(self, sequences: Mapping[int, Sequence[int]], counts: Sequence[int]) -> Array:
        """Feeds what those rows lack of their sequences. Returns the logits after each of the last `count`
        tokens, row after row: (sum of counts, vocab)."""

    def tree_logits(self, sequences: Mapping[int, Sequence[Sequence[int]]]) -> Array:
        """For rows that hold several sequences each, from their `restart` on. Returns the logits after each
        sequence, which the row must not hold yet: (sequences, vocab)."""

    def shorten(self, lengths: Mapping[int, int]) -> None:
        """Leaves at most that many tokens in each of those rows."""

    def release(self, index: int) -> None:
        """A row's attempt has ended, so it has no pass before its next `restart`. It keeps its window."""

    def cross_attention(self, index: int, tokens: list[int], heads: Sequence[tuple[int, int]]) -> Iterator[np.ndarray]:
        """For each (layer, head), where it looks at each token: (tokens, frames). The row's tokens are used up."""

    def array(self, data: Array) -> Array: ...

    def numpy(self, array: Array) -> np.ndarray:
        """In float32."""

    def pick(self, logits: Array, biases: Array, allowed: Array, noise: Array | None) -> tuple[Array, Array]:
        """See `kernels.twins.pick`."""


class Network(Protocol):
    """A loaded checkpoint."""

    def encode(self, features: Sequence[Array], padding: str = "full", frame_stride: int = 1) -> Sequence[Array]:
        """Features as the model's family makes them, time first. Returns (frames, width) for each.
        Unless `padding` is "full", they may stop short of a whole window. See `BatchShape`."""

    def by_frame(self, states: Array, padding: str) -> Array:
        """One window's states from `encode`, in order of time."""

    def array(self, data: np.ndarray) -> Array:
        """In the back end's type, on its device."""

    def new_decoder(self, shape: BatchShape) -> CachedDecoder: ...
