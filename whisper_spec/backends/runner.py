"""A decoder and its token rules, as the speculative loop sees them."""

import math
from collections.abc import Sequence
from itertools import accumulate, islice

import numpy as np

from whisper_spec.backends.interface import Allowed, Array, CachedDecoder, TokenRules
from whisper_spec.options import Suppression
from whisper_spec.speculation.row import Choice, Row

_TOKENS_A_PEAK = 128


class Runner:
    """See `speculation.loop.Model`. It serves as the loop's target, or as the model behind a draft."""

    def __init__(self, decoder: CachedDecoder, rules: TokenRules, suppression: Suppression | None = None) -> None:
        self.decoder = decoder
        self._rules = rules
        self._suppression = suppression or Suppression()
        self._biases = decoder.array(rules.biases)

    def write_cross_attention(self, index: int, encoded: Array) -> None:
        """Gives a row to a new window. encoded: (frames, width)."""
        self.decoder.write_cross_attention(index, encoded)

    def start(self, row: Row) -> None:
        """Begins an attempt at the window that the row holds."""
        self.decoder.restart(row.index, row.prompt_length)

    def probe(self, index: int, prefix: Sequence[int]) -> np.ndarray:
        """The probabilities after `prefix`, with no token rule: (vocab,). The row then holds the prefix."""
        self.decoder.restart(index, 0)
        return self._probabilities(self.decoder.logits({index: prefix}, [1]))

    def verify(self, rows: Sequence[Row], proposals: Sequence[list[int]]) -> list[list[Choice]]:
        sequences = _sequences(rows, proposals)
        counts = [len(proposal) + 1 for proposal in proposals]
        widths = [len(sequences[row.index]) if row.awaits_probe else n for row, n in zip(rows, counts, strict=True)]
        self.decoder.keeps_states = any(row.keeps_states for row in rows)
        logits = self.decoder.logits(sequences, widths)

        chosen_at: list[int] = []
        for row, count, width, end in zip(rows, counts, widths, accumulate(widths), strict=True):
            chosen_at += range(end - count, end)
            if row.awaits_probe:
                row.probed_probability = float(self._probabilities(logits[[end - width]])[row.probed_token])
            if row.keeps_states:
                self._offer_states(row, self.decoder.states[end - count : end])
        return self._choose(rows, sequences, counts, logits if widths == counts else logits[chosen_at])

    def extend(self, rows: Sequence[Row], proposals: Sequence[list[int]], most: int) -> list[list[Choice]]:
        sequences, counts = _sequences(rows, proposals), [1] * len(rows)
        return self._choose(rows, sequences, counts, self.decoder.logits(sequences, counts))

    def best_choices(self, beams: Sequence[Sequence[Row]], count: int) -> list[list[Choice]]:
        rows = [row for own in beams for row in own]
        self._probe_apart(rows)
        logits = self.decoder.tree_logits({own[0].index: [row.tokens for row in own] for own in beams})
        logits = self._adjusted(logits, [(row, row.generated) for row in rows])
        allowed = [self._rules.allowed(row, row.generated) for row in rows]
        ranges = self.decoder.array(np.array(allowed, np.int64))
        tokens, logprobs = self.decoder.pick(logits, self._biases, ranges, None)
        best = map(Choice, tokens.tolist(), logprobs.tolist())
        return [
            _with_runners_up(choice, own + self._rules.biases[rule.bias], rule, count)
            for choice, own, rule in zip(best, self.decoder.numpy(logits), allowed, strict=True)
        ]

    def rollback(self, rows: Sequence[Row]) -> None:
        self.decoder.shorten({row.index: len(row.tokens) - 1 for row in rows})
        for row in rows:
            if row.finished:
                self.decoder.release(row.index)

    def _offer_states(self, row: Row, states: Array) -> None:
        """states: (choices, width), those that chose the row's next token and each after it."""
        row.states += list(self.decoder.last_hidden(states))

    def _probe_apart(self, rows: Sequence[Row]) -> None:
        """For a first pass that cannot take the probe along."""
        for row in rows:
            if row.awaits_probe:
                row.probed_probability = float(self.probe(row.index, row.tokens[:1])[row.probed_token])
                self.start(row)

    def _probabilities(self, logits: Array) -> np.ndarray:
        """logits: (1, vocab). Returns (vocab,)."""
        with np.errstate(invalid="ignore"):  # an overflow is reported when the window is decoded
            return softmax(self.decoder.numpy(logits)[0])

    def _adjusted(self, logits: Array, prefixes: list[tuple[Row, list[int]]]) -> Array:
        """By the rows' logits processors and the options against repetition.
        logits: (prefixes, vocab). Each prefix is a row, and tokens that follow its prompt."""
        for place, (row, generated) in enumerate(prefixes):
            if row.logits_processor:  # one at a time, since it takes only prefixes of one length
                tokens = self.decoder.array(np.array([row.tokens[: row.prompt_length] + generated]))
                logits = logits.float()
                logits[place] = row.logits_processor(tokens, logits[place, None])[0]
        if not self._suppression.penalises_repeats:
            return logits
        scores = self.decoder.numpy(logits).copy()
        for own, (_, generated) in zip(scores, prefixes, strict=True):
            _penalise_repeats(own, generated, self._suppression)
        return self.decoder.array(scores)

    def _choose(
        self, rows: Sequence[Row], sequences: dict[int, list[int]], counts: list[int], logits: Array
    ) -> list[list[Choice]]:
        """The model's choice after each of the last `count` tokens of each row's sequence."""
        prefixes: list[tuple[Row, list[int]]] = []
        for row, count in zip(rows, counts, strict=True):
            sequence = sequences[row.index]
            for end in range(len(sequence) - count + 1, len(sequence) + 1):
                prefixes.append((row, sequence[row.prompt_length : end]))
        allowed = np.array([self._rules.allowed(row, generated) for row, generated in prefixes], np.int64)
        logits = self._adjusted(logits, prefixes)

        noise = None
        if any(row.temperature for row in rows):
            noises = [row.noise(len(generated), logits.shape[1]) for row, generated in prefixes]
            noise = self.decoder.array(np.stack(noises))
        tokens, logprobs = self.decoder.pick(logits, self._biases, self.decoder.array(allowed), noise)
        choices = map(Choice, tokens.tolist(), logprobs.tolist())
        return [list(islice(choices, count)) for count in counts]


def _sequences(rows: Sequence[Row], proposals: Sequence[list[int]]) -> dict[int, list[int]]:
    return {row.index: row.tokens + proposal for row, proposal in zip(rows, proposals, strict=True)}


def _with_runners_up(best: Choice, scores: np.ndarray, allowed: Allowed, count: int) -> list[Choice]:
    """`pick` has applied the rules: if its choice is a timestamp, then so must the others be. scores: (vocab,)."""
    if not math.isfinite(best.logprob):  # an overflow
        return [best]
    tokens = _contenders(scores, allowed.time_start, allowed.time_end, count)
    if best.token < allowed.time_start:
        tokens = np.concatenate([_contenders(scores, allowed.text_start, allowed.text_end, count), tokens])
    tokens = tokens[np.argsort(-scores[tokens], kind="stable")[:count]]
    logprobs = scores[tokens] - scores[best.token] + np.float32(best.logprob)
    return [choice for choice in map(Choice, tokens.tolist(), logprobs.tolist()) if choice.logprob > -math.inf]


def _contenders(scores: np.ndarray, start: int, end: int, count: int) -> np.ndarray:
    """A few tokens of the range, its best `count` among them. Partitioning a whole vocabulary took 12% of a search."""
    own = scores[start:end]
    peaks = np.maximum.reduceat(own, np.arange(0, len(own), _TOKENS_A_PEAK))
    floor = np.sort(peaks)[-count] if len(peaks) >= count else -math.inf
    return start + np.flatnonzero(own >= floor)


def softmax(scores: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def _penalise_repeats(logits: np.ndarray, generated: Sequence[int], suppression: Suppression) -> None:
    """The two options against repetition, as CTranslate2 has them. Both look only at what the window has generated,
    so a draft changes no choice. logits: (vocab,), those after `generated`, which are changed in place."""
    seen = np.unique(np.array(generated, np.int64))
    penalty = np.float32(suppression.repetition_penalty)
    logits[seen] = np.where(logits[seen] < 0, logits[seen] * penalty, logits[seen] / penalty)

    if size := suppression.no_repeat_ngram_size:
        opening = generated[len(generated) - size + 1 :]
        for last in range(size - 1, len(generated)):
            if generated[last - size + 1 : last] == opening:
                logits[generated[last]] = -np.inf
