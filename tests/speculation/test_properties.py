"""Whatever a draft proposes, the loop gives the tokens and scores of decoding each sequence alone with no cache.

The loop, the runner, the proposers and the cache are the real ones. The network is a toy whose logits depend on
every token that the cache shows it, so a token that is wrongly kept or dropped changes all that follows.
"""

import random
from types import SimpleNamespace

import numpy as np
import pytest

from whisper_spec.backends.interface import Allowed
from whisper_spec.backends.runner import Runner
from whisper_spec.cache.rows import RowCache
from whisper_spec.speculation.length import DraftLength
from whisper_spec.speculation.loop import run_round
from whisper_spec.speculation.proposers import LookupProposer, ModelProposer
from whisper_spec.speculation.row import Row
from whisper_spec.speculation.user_draft import UserProposer, WindowContext

VOCAB, END = 6, 0
MAX_LENGTH, MAX_PROMPT, MAX_PROPOSAL = 40, 5, 6
N_SEQUENCES = 8


def toy_logits(seen):
    logits = np.random.default_rng([len(seen), *seen]).normal(size=VOCAB).astype(np.float32)
    logits[END] -= 1  # so that some rows end, and others reach their limit
    return logits


def log_softmax(logits):
    return logits - np.log(np.exp(logits).sum())


def decode_alone(row):
    """The reference: the whole of a new row's tokens, and their log-probabilities."""
    tokens, logprobs = list(row.tokens), []
    while len(tokens) < row.max_length and tokens[-1] != END:
        logits = toy_logits(tokens)
        tokens.append(int(np.argmax(logits + row.noise(len(logprobs), VOCAB))))
        logprobs.append(float(log_softmax(logits)[tokens[-1]]))
    return tokens, logprobs


class ToyDecoder:
    """A `CachedDecoder` whose keys are the tokens themselves. `error` is how far its logits are from the target's."""

    array = numpy = staticmethod(np.asarray)

    def __init__(self, n_rows, window=None, error=0.0):
        layer_type = "sliding_attention" if window else "full_attention"
        config = SimpleNamespace(layer_types=[layer_type], sliding_window=window, pinned_positions=MAX_PROMPT)
        self.cache = RowCache(config, n_rows, MAX_LENGTH, MAX_PROPOSAL)
        self.restart, self.shorten = self.cache.restart, self.cache.shorten
        self.slots = np.zeros((n_rows, self.cache.self_layers[0].layout.n_slots), np.int64)
        self.error = error

    def logits(self, sequences, counts):
        found = []
        for (index, sequence), count in zip(sequences.items(), counts, strict=True):
            own = [self.feed(index, token) for token in sequence[self.cache.lengths[index] :]]
            assert len(own) >= count, "the cache holds a token whose logits are wanted"
            found += own[-count:]
        return np.stack(found)

    def release(self, index):
        pass

    def feed(self, index, token):
        placement = self.cache.advance({index: 1})
        self.slots[index, placement.slots[0]] = token
        seen = self.slots[index, np.flatnonzero(placement.visible[0])].tolist()
        return toy_logits(seen) + self.error * toy_logits([*seen, VOCAB])

    def pick(self, logits, biases, allowed, noise):
        tokens = (logits if noise is None else logits + noise).argmax(1)
        return tokens, np.array([log_softmax(own)[token] for own, token in zip(logits, tokens, strict=True)])


def toy_runner(n_rows, **settings):
    rules = SimpleNamespace(biases=np.zeros((1, VOCAB)), allowed=lambda row, generated: Allowed(0, 0, VOCAB, 0, 0))
    return Runner(ToyDecoder(n_rows, **settings), rules)


class Guesser:
    """Proposes a random length of the right answer, running past its end, with each token spoiled by chance."""

    def __init__(self, rng, answers, spoiled):
        self.rng, self.answers, self.spoiled = rng, answers, spoiled

    def propose(self, rows):
        return [self.proposal(row) for row in rows]

    def proposal(self, row):
        length = min(self.rng.randint(0, MAX_PROPOSAL), row.room_for_proposal)
        right = (self.answers[row][0][len(row.tokens) :] + [END] * length)[:length]
        wrong = [(token + self.rng.randrange(1, VOCAB)) % VOCAB for token in right]
        return [bad if self.rng.random() < self.spoiled else good for good, bad in zip(right, wrong, strict=True)]

    def rollback(self, rows):
        pass


class Careless:
    """A user's draft that ignores its limit and the vocabulary, and empties the list that it is given."""

    def __init__(self, rng):
        self.rng = rng

    def propose(self, tokens, limit):
        tokens.clear()
        return self.rng.choice([None, [], *(self.rng.choices(range(-1, VOCAB + 2), k=k) for k in (1, 3, 100))])


def new_draft(kind, rng, n_rows, answers):
    """Returns the proposer, and what tells it of a new row."""
    length = DraftLength(rng.randint(1, MAX_PROPOSAL), min_confidence=rng.choice([0.0, 0.2]))
    if kind in ("a model", "a model with a ring"):
        window = rng.randint(1, 6) if kind == "a model with a ring" else None
        runner = toy_runner(n_rows, window=window, error=rng.choice([0.1, 1.0]))
        return ModelProposer(runner, length), runner.start
    if kind == "the target itself":
        runner = toy_runner(n_rows)
        return ModelProposer(runner, length), runner.start
    if kind == "lookup":
        sources = [rng.choices(range(VOCAB), k=50) for _ in range(n_rows)]
        return LookupProposer(sources, length, rng.randint(1, 3)), lambda row: None
    if kind == "careless":
        proposer = UserProposer(Careless(rng), VOCAB)
        return proposer, lambda row: proposer.assign_row(row.index, WindowContext(list, str, list), length)
    spoiled = {"always right": 0.0, "often right": 0.2, "never right": 1.0}[kind]
    return Guesser(rng, answers, spoiled), lambda row: None


def new_row(rng, index):
    prompt = rng.choices(range(1, VOCAB), k=rng.randint(1, MAX_PROMPT))
    max_length = rng.choice([len(prompt) + 1, rng.randint(MAX_PROMPT + 1, MAX_LENGTH), MAX_LENGTH])
    return Row(index, prompt, max_length, frozenset([END]), rng.choice([0.0, 0.0, 0.8]), (rng.randrange(99),))


def check_last_pass(row, n_before, answer):
    """A round commits exactly the proposal's right start and the target's next token, if the answer has one."""
    done, rest = row.work.passes[-1], answer[n_before:]
    n_right = 0
    while n_right < min(len(done.proposal), len(rest)) and done.proposal[n_right] == rest[n_right]:
        n_right += 1
    assert row.tokens == answer[: n_before + n_right + 1]
    assert done.n_accepted == n_right
    assert row.finished == (row.tokens == answer)


def decode_in_a_changing_batch(kind, seed):
    """Sequences take a row as it falls free, sit out rounds by chance, and are now and then given up half way."""
    rng = random.Random(seed)
    n_rows, answers = rng.randint(1, 4), {}
    target = toy_runner(n_rows)
    draft, start_draft = new_draft(kind, rng, n_rows, answers)
    batch, finished = {}, []

    while len(finished) < N_SEQUENCES:
        for index in range(n_rows):
            if index not in batch or batch[index].finished or rng.random() < 0.02:
                row = batch[index] = new_row(rng, index)
                answers[row] = decode_alone(row)
                target.start(row)
                start_draft(row)
        rows = rng.sample(list(batch.values()), rng.randint(1, n_rows))
        lengths = [len(row.tokens) for row in rows]
        run_round(target, draft if rng.random() < 0.85 else None, rows)
        for row, n_before in zip(rows, lengths, strict=True):
            check_last_pass(row, n_before, answers[row][0])
            assert target.decoder.cache.lengths[row.index] == len(row.tokens) - 1
        finished += [row for row in rows if row.finished]

    for row in finished:
        assert (row.tokens, row.logprobs) == answers[row]
        assert sum(row.from_draft) == row.work.accepted == sum(guess.accepted for guess in row.work.guesses)
    return sum(row.work.drafted for row in answers), sum(row.work.accepted for row in answers), list(answers)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", ["often right", "a model", "a model with a ring", "lookup", "careless"])
def test_a_draft_that_is_partly_wrong_changes_no_token_or_score(kind, seed):
    drafted, accepted, _ = decode_in_a_changing_batch(kind, seed)
    assert accepted < drafted


@pytest.mark.parametrize("seed", range(12))
def test_a_draft_that_is_never_right_has_nothing_accepted(seed):
    drafted, accepted, _ = decode_in_a_changing_batch("never right", seed)
    assert accepted == 0 < drafted


@pytest.mark.parametrize("seed", range(12))
def test_a_draft_that_is_always_right_is_never_rejected_and_nothing_follows_the_end(seed):
    _, accepted, rows = decode_in_a_changing_batch("always right", seed)
    assert accepted > 0
    assert all(guess.accepted for row in rows for guess in row.work.guesses)


@pytest.mark.parametrize("seed", range(12))
def test_the_target_as_its_own_draft_has_every_token_accepted_even_when_sampling(seed):
    """Only this can show a fault in the draft's own cache or noise, which elsewhere costs nothing but time."""
    drafted, accepted, _ = decode_in_a_changing_batch("the target itself", seed)
    assert accepted == drafted > 0
