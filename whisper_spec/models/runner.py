"""A Whisper decoder with its cache, as the speculative loop sees it."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from types import SimpleNamespace

import numpy as np
from torch import Tensor

from whisper_spec.cache.rows import RowCache
from whisper_spec.models.backend import Array
from whisper_spec.models.network import Decoder
from whisper_spec.speculation.length import MAX_PROPOSAL
from whisper_spec.speculation.row import Choice
from whisper_spec.whisper.prompt import MAX_ADDED_TOKENS, max_context_tokens
from whisper_spec.whisper.row import WhisperRow
from whisper_spec.whisper.rules import allowed_after, suppression_biases
from whisper_spec.whisper.vocabulary import Vocabulary


class WhisperRunner:
    """With a `window`, self-attention sees the prompt and that many of the latest tokens."""

    def __init__(self, decoder: Decoder, vocabulary: Vocabulary, n_rows: int, window: int | None = None) -> None:
        self.decoder = decoder
        self._vocabulary = vocabulary
        self._biases = decoder.backend.array(suppression_biases(vocabulary))
        self._frames: dict[int, int] = {}
        shape = decoder.shape
        config = SimpleNamespace(**vars(shape))
        if window:
            config.layer_types = ["sliding_attention"] * shape.decoder_layers
            config.sliding_window = min(window, shape.max_target_positions)
            config.pinned_positions = max_context_tokens(shape.max_target_positions) + MAX_ADDED_TOKENS
        self.cache = RowCache(config, n_rows, None, MAX_PROPOSAL)

    def listen(self, index: int, encoded: Tensor) -> None:
        """Gives a row to a new window. encoded: (frames, width)."""
        self.cache.restart(index, 0)
        self.decoder.listen(encoded, self.cache, index)
        self._frames[index] = len(encoded)
        if self.decoder.backend.precision != "int8":  # torch's mask would not hide a NaN that an overflow left here
            for layer in self.cache.self_layers:
                layer.keys[index], layer.values[index] = 0, 0

    def start(self, row: WhisperRow) -> None:
        """Begins an attempt at the window that the row has listened to."""
        self.cache.restart(row.index, row.prompt_length)

    def probe(self, index: int, prefix: Sequence[int]) -> Tensor:
        """The probabilities after `prefix`, with no token rule: (vocab,). The row then holds the prefix."""
        self.cache.restart(index, 0)
        states = self.decoder({index: prefix}, self.cache, self._frames)
        return self.decoder.backend.tensor(self.decoder.logits(states[-1:]))[0].float().log_softmax(0).cpu().exp()

    def attention(
        self, index: int, prompt: list[int], text: list[int], heads: Sequence[tuple[int, int]]
    ) -> Iterator[np.ndarray]:
        """For each (layer, head), where it looks when it predicts each token of `text` and then the end of text:
        (tokens + 1, frames). The row is used up."""
        self.cache.restart(index, 0)
        queries: list[Tensor] = []
        self.decoder({index: prompt + text}, self.cache, self._frames, queries)
        for layer, head in heads:
            own = queries[layer][len(prompt) - 1 :].chunk(self.decoder.shape.decoder_attention_heads, dim=1)[head]
            scores = self.decoder.backend.scores(own, self.cache.memories[layer], index, head, self._frames[index])
            yield scores.softmax(1).cpu().numpy()

    def choose(
        self, rows: Sequence[WhisperRow], proposals: Sequence[list[int]], *, last_only: bool = False
    ) -> list[list[Choice]]:
        sequences = [row.tokens + proposal for row, proposal in zip(rows, proposals, strict=True)]
        counts = [1 if last_only else len(proposal) + 1 for proposal in proposals]
        logits = self.decoder.logits(self._last_states(rows, sequences, counts))

        prefixes = [
            (row, sequence[row.prompt_length : len(sequence) - back])
            for row, sequence, count in zip(rows, sequences, counts, strict=True)
            for back in reversed(range(count))
        ]
        rules = [allowed_after(prefix, self._vocabulary, row.timestamps, row.speech_until) for row, prefix in prefixes]
        allowed = self.decoder.backend.array(np.array(rules, np.int64))
        noise = None
        if any(row.temperature for row in rows):
            noises = [row.noise(len(prefix), self._vocabulary.size) for row, prefix in prefixes]
            noise = self.decoder.backend.array(np.stack(noises))
        tokens, logprobs = self.decoder.backend.pick(logits, self._biases, allowed, noise)
        choices = map(Choice, tokens.tolist(), logprobs.tolist())
        return [list(islice(choices, count)) for count in counts]

    def rollback(self, rows: Sequence[WhisperRow]) -> None:
        self.cache.shorten({row.index: len(row.tokens) - 1 for row in rows})

    def _last_states(self, rows: Sequence[WhisperRow], sequences: list[list[int]], counts: list[int]) -> Array:
        """Feeds what the cache lacks, and returns the states of each sequence's last `count` tokens."""
        missing, most = {}, self.cache.max_write
        for row, sequence in zip(rows, sequences, strict=True):
            while len(new := sequence[self.cache.lengths[row.index] :]) > most:
                self.decoder({row.index: new[:most]}, self.cache, self._frames)
            missing[row.index] = new
        states = self.decoder(missing, self.cache, self._frames)
        if len(states) == sum(counts):
            return states
        ends = accumulate(map(len, missing.values()))
        return states[[i for end, count in zip(ends, counts, strict=True) for i in range(end - count, end)]]
