"""On real weights, a draft changes nothing but the time."""

from functools import cache

import pytest

from tests.support.speech import RATE, sample
from whisper_spec.audio.features import log_mel, power_spectrum
from whisper_spec.backends.hardware import computing
from whisper_spec.backends.interface import BatchShape
from whisper_spec.families.whisper.row import WhisperRow
from whisper_spec.speculation.length import MAX_PROPOSAL, DraftLength
from whisper_spec.speculation.loop import decode
from whisper_spec.speculation.proposers import ModelProposer

CLIPS = ("hello.wav", "lighthouse.mp3", "german.flac")
PRECISIONS = ("int8", pytest.param("float32", marks=pytest.mark.slow))


class ScriptedDraft:
    """Proposes the known answer, and more after its end, with every `wrong_every`-th token spoiled."""

    def __init__(self, answers, wrong_every=None):
        self.answers, self.wrong_every = answers, wrong_every

    def propose(self, rows):
        return [
            [self._token(row, len(row.generated) + i) for i in range(min(7, row.room_for_proposal))] for row in rows
        ]

    def _token(self, row, position):
        answer = self.answers[row.index].generated
        token = answer[position] if position < len(answer) else 13
        return token + 1 if self.wrong_every and position % self.wrong_every == 0 else token

    def rollback(self, rows):
        pass


@cache
def encode(model, clip):
    features = log_mel(power_spectrum(sample(clip)[: 16 * RATE]), 80)
    return model.network.encode([features])[0]


def run(models, timestamps, draft=None, clips=CLIPS, max_length=90, window=None, temperature=0.0):
    family, vocabulary = models.family, models.family.vocabulary
    rows = [
        WhisperRow(
            index,
            # Rows differ in the length of their prompts as well as of their speech.
            vocabulary.prompt("de" if "german" in clip else "en", "transcribe", timestamps, [13] * CLIPS.index(clip)),
            max_length,
            frozenset([vocabulary.end_of_text]),
            timestamps=timestamps,
            temperature=temperature,
            noise_key=(CLIPS.index(clip),),
        )
        for index, clip in enumerate(clips)
    ]

    def runner(model, window=None):
        shape = BatchShape(len(rows), family.max_length, family.max_prompt, MAX_PROPOSAL, window)
        started = models.backend.new_runner(model.network, family.rules, shape)
        for row, clip in zip(rows, clips, strict=True):
            started.write_cross_attention(row.index, encode(model, clip))
            started.start(row)
        return started

    with computing(models.threads):
        if draft == "tiny":
            draft = ModelProposer(runner(models.draft_for("en", "transcribe"), window), DraftLength())
        decode(runner(models.target), draft, rows)
    return rows


plain = cache(run)


def assert_same(rows, expected, precision="int8"):
    for row, reference in zip(rows, expected, strict=True):
        assert row.tokens == reference.tokens
        assert row.logprobs == (
            reference.logprobs if precision == "int8" else pytest.approx(reference.logprobs, abs=2e-3)
        )


@pytest.mark.parametrize("timestamps", [True, False])
@pytest.mark.parametrize("precision", PRECISIONS)
class TestDraftedEqualsPlain:
    def test_with_a_real_draft_that_is_sometimes_right(self, model_pair, precision, timestamps):
        rows = run(model_pair(precision), timestamps, "tiny")
        assert_same(rows, plain(model_pair(precision), timestamps), precision)
        assert 0 < sum(row.work.accepted for row in rows) < sum(row.work.drafted for row in rows)
        assert len({len(row.generated) for row in rows}) > 1

    def test_with_a_draft_that_is_always_right_and_runs_past_end_of_text(self, model_pair, precision, timestamps):
        expected = plain(model_pair(precision), timestamps)
        rows = run(model_pair(precision), timestamps, ScriptedDraft(expected))
        assert_same(rows, expected, precision)
        assert [row.work.target_passes for row in rows] == [-(-len(row.generated) // 8) for row in rows]
        assert any(row.from_draft[-1] and row.work.drafted > row.work.accepted for row in rows)

    def test_with_a_draft_that_is_never_right(self, model_pair, precision, timestamps):
        expected = plain(model_pair(precision), timestamps)[:1]
        (row,) = run(model_pair(precision), timestamps, ScriptedDraft(expected, 1), CLIPS[:1])
        assert_same([row], expected, precision)
        assert row.work.accepted == 0 < row.work.drafted

    def test_with_the_length_limit_inside_an_accepted_run(self, model_pair, precision, timestamps):
        expected = plain(model_pair(precision), timestamps)
        rows = run(model_pair(precision), timestamps, ScriptedDraft(expected), max_length=17)
        assert [row.tokens for row in rows] == [row.tokens[:17] for row in expected]
        assert any(row.hit_limit and all(row.from_draft[-4:-1]) for row in rows)


@pytest.mark.slow
@pytest.mark.parametrize("timestamps", [True, False])
def test_int8_has_the_same_bits_on_one_thread_and_two(model_pair, timestamps):
    assert_same(run(model_pair(threads=2), timestamps, "tiny"), plain(model_pair("int8"), timestamps))


def test_int8_has_the_same_bits_alone_as_in_a_batch(model_pair):
    alone = [run(model_pair("int8"), True, "tiny", (clip,))[0] for clip in CLIPS]
    assert_same(alone, plain(model_pair("int8"), True))


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("window", [1, 8])
def test_a_draft_window_changes_acceptance_and_not_the_tokens(model_pair, precision, window):
    rows = run(model_pair(precision), True, "tiny", window=window)
    assert_same(rows, plain(model_pair(precision), True), precision)
    unlimited = plain(model_pair(precision), True, "tiny")
    assert sum(row.work.accepted for row in rows) > 0
    assert [row.from_draft for row in rows] != [row.from_draft for row in unlimited]


def test_a_draft_window_as_long_as_the_text_changes_nothing(model_pair):
    rows, unlimited = run(model_pair("int8"), True, "tiny", window=100), plain(model_pair("int8"), True, "tiny")
    assert [row.from_draft for row in rows] == [row.from_draft for row in unlimited]


def test_sampling_is_the_same_drafted_and_plain(model_pair):
    rows = run(model_pair("int8"), True, "tiny", temperature=1.0, max_length=80)
    assert_same(rows, run(model_pair("int8"), True, temperature=1.0, max_length=80))
    assert sum(row.work.accepted for row in rows) > 0
    assert [row.tokens for row in rows] != [row.tokens[:80] for row in plain(model_pair("int8"), True)]
