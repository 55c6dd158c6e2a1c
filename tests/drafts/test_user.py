"""A user's own `Draft`, through the public API."""

import sys
from itertools import count, pairwise

import numpy as np
import pytest
import torch

from tests.support.speech import sample, tokens, without_stats
from whisper_spec import Draft, Transcriber, WhisperSpecError, WhisperSpecWarning

PROMPT = [50_258, 50_259, 50_359]  # start of transcript, English, transcribe
END_OF_TEXT, FIRST_TIMESTAMP, VOCAB_SIZE = 50_257, 50_364, 51_865
GREEDY = {"device": "cpu", "language": "en", "vad": False, "fallback": False, "padding": "table"}


class Scripted:
    """Answers with `guess(tokens, limit)`, and keeps what it was asked."""

    def guess(self, tokens, limit):
        return []

    def __init__(self):
        self.calls = []

    def propose(self, tokens, limit):
        self.calls.append((list(tokens), limit))
        return self.guess(tokens, limit)


@pytest.fixture(scope="module")
def loaded():
    draft = Scripted()
    return draft, Transcriber("tiny", draft, **GREEDY)


@pytest.fixture
def transcriber(loaded):
    return loaded[1]


@pytest.fixture
def draft(loaded):
    vars(loaded[0]).clear()
    loaded[0].calls = []
    return loaded[0]


@pytest.fixture(scope="module")
def plain(loaded):
    return loaded[1].transcribe(sample("hello.wav"), speculate="never")


@pytest.fixture
def answer(plain):
    """The prompt and all that the target writes after it."""
    return [*PROMPT, *tokens(plain), END_OF_TEXT]


def test_any_object_that_proposes_is_a_draft():
    assert isinstance(Scripted(), Draft) and not isinstance("tiny", Draft)


@pytest.mark.parametrize("container", [list, iter, np.array, torch.tensor])
def test_right_guesses_save_passes_and_change_nothing(transcriber, draft, plain, answer, container):
    draft.guess = lambda tokens, limit: container(answer[len(tokens) :][:limit])
    drafted = transcriber.transcribe(sample("hello.wav"))
    assert without_stats(drafted) == without_stats(plain)
    assert drafted.stats.draft == "Scripted"
    assert drafted.stats.accepted == drafted.stats.drafted > plain.stats.tokens / 2
    assert drafted.stats.target_passes < plain.stats.target_passes / 3


def test_a_useless_draft_is_still_asked_in_every_round_with_the_prompt_and_the_text_so_far(transcriber, draft, answer):
    draft.guess = lambda tokens, limit: [0] * limit
    stats = transcriber.transcribe(sample("hello.wav"), speculate="auto").stats
    asked, limits = zip(*draft.calls, strict=True)
    assert list(asked) == [answer[:end] for end in range(len(PROMPT), len(answer))]
    assert stats.accepted == 0 < stats.drafted == sum(limits)
    assert limits[0] > limits[-1] >= 1 and all(earlier >= later for earlier, later in pairwise(limits))


def test_it_is_never_asked_when_speculation_is_off(transcriber, draft):
    stats = transcriber.transcribe(sample("hello.wav"), speculate="never").stats
    assert (draft.calls, stats.drafted, stats.draft) == ([], 0, None)


def emptying(tokens, limit):
    tokens.clear()
    return [13]


@pytest.mark.parametrize(
    ("guess", "n_usable"),
    [
        pytest.param(lambda *_: None, 0, id="None"),
        pytest.param(lambda *_: [], 0, id="nothing"),
        pytest.param(lambda *_: [13, -1, 13], 1, id="negative"),
        pytest.param(lambda *_: [13, VOCAB_SIZE, 13], 1, id="past the vocabulary"),
        pytest.param(lambda *_: [13, 2**70], 1, id="huge"),
        pytest.param(lambda *_: [END_OF_TEXT, 13], 2, id="early end"),
        pytest.param(lambda *_: [VOCAB_SIZE - 1, FIRST_TIMESTAMP, PROMPT[0]], 3, id="against the grammar"),
        pytest.param(lambda *_: count(), 4, id="endless"),
        pytest.param(emptying, 1, id="changes its argument"),
    ],
)
def test_a_bad_guess_changes_nothing(transcriber, draft, plain, guess, n_usable):
    draft.guess = guess
    drafted = transcriber.transcribe(sample("hello.wav"), draft_length=4)
    assert without_stats(drafted) == without_stats(plain)
    assert drafted.stats.drafted == n_usable * len(draft.calls) and draft.calls


@pytest.mark.parametrize(("guess", "n_usable"), [("text", 0), ([13, 1.5, None], 1), ([[13, 13]], 0)])
def test_a_guess_that_is_no_integer_is_named_once(draft, plain, guess, n_usable):
    transcriber = Transcriber("tiny", draft, **GREEDY)
    draft.guess = lambda *_: guess
    with pytest.warns(WhisperSpecWarning, match="flat list of integers") as caught:
        drafted = transcriber.transcribe(sample("hello.wav"), draft_length=4)
    assert without_stats(drafted) == without_stats(plain) and len(caught) == 1
    assert drafted.stats.drafted == n_usable * len(draft.calls)


def test_a_draft_that_exits_fails_the_recording(transcriber, draft):
    draft.guess = lambda *_: sys.exit(0)
    with pytest.raises(WhisperSpecError, match="SystemExit"):
        transcriber.transcribe(sample("hello.wav"))


def test_sampling_is_the_same_with_it_and_without(transcriber, draft, answer):
    draft.guess = lambda tokens, limit: answer[len(tokens) :]
    drafted, plain = (
        transcriber.transcribe(sample("hello.wav"), temperature=0.7, speculate=mode) for mode in ("always", "never")
    )
    assert without_stats(drafted) == without_stats(plain)
    assert drafted.stats.accepted > 0


def test_its_exception_fails_the_recording_as_the_cause_and_no_later_one(transcriber, draft, plain):
    def fail(*_):
        raise KeyError("no such phrase")

    draft.guess = fail
    with pytest.raises(WhisperSpecError, match=r"KeyError.*no such phrase") as caught:
        transcriber.transcribe(sample("hello.wav"))
    assert isinstance(caught.value.__cause__, KeyError)

    draft.guess = lambda *_: [13]
    later = transcriber.transcribe(sample("hello.wav"))
    assert without_stats(later) == without_stats(plain) and later.stats.drafted > 0


@pytest.mark.parametrize("draft_length", [1, 30])
def test_draft_length_is_the_limit_of_every_call(transcriber, draft, plain, answer, draft_length):
    draft.guess = lambda tokens, limit: answer[len(tokens) :][:3] + [0] * 99
    drafted = transcriber.transcribe(sample("hello.wav"), draft_length=draft_length)
    assert without_stats(drafted) == without_stats(plain)
    assert {limit for _, limit in draft.calls} == {draft_length}
    assert drafted.stats.drafted_by_position == [len(draft.calls)] * draft_length


def test_the_limit_leaves_room_for_the_targets_own_token(transcriber, draft, plain, answer):
    draft.guess = lambda tokens, limit: answer[len(tokens) : -3] + [0] * 999
    drafted = transcriber.transcribe(sample("hello.wav"), draft_length=1000)
    assert without_stats(drafted) == without_stats(plain) and drafted.stats.accepted > 0
    assert {len(tokens) + limit for tokens, limit in draft.calls} == {447}


def test_stats_count_guesses_by_position_and_by_kind_of_token(transcriber, draft, answer):
    """Of each four guesses two stand, the third is judged and falls, and the fourth is never judged."""
    draft.guess = lambda tokens, limit: answer[len(tokens) :][:2] + [0] * limit
    stats = transcriber.transcribe(sample("hello.wav"), draft_length=4).stats
    written = answer[len(PROMPT) :]
    by_position = [written[position::3] for position in range(3)]
    assert stats.drafted_by_position == [len(draft.calls)] * 4
    assert stats.judged_by_position == [*map(len, by_position), 0]
    assert stats.accepted_by_position == [len(by_position[0]), len(by_position[1]), 0, 0]

    def kinds(tokens):
        n_timestamps = sum(token >= FIRST_TIMESTAMP for token in tokens)
        return len(tokens) - n_timestamps, n_timestamps

    assert (stats.judged_text, stats.judged_timestamps) == kinds(written)
    assert (stats.accepted_text, stats.accepted_timestamps) == kinds(by_position[0] + by_position[1])
    assert stats.accepted_timestamps > 0
    assert (stats.drafted, stats.accepted) == (sum(stats.drafted_by_position), sum(stats.accepted_by_position))


@pytest.mark.parametrize(("given", "advice"), [(Scripted, "Give an instance"), (len, "a propose method")])
def test_what_is_not_a_draft_is_refused(given, advice):
    with pytest.raises(WhisperSpecError, match=advice):
        Transcriber("tiny", given)
