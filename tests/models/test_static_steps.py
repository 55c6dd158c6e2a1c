"""The GPU's steps, run on the CPU."""

import copy
import random

import numpy as np
import pytest
import torch

from tests.support.speech import SAMPLES, sample, tokens
from whisper_spec import WhisperSpecError, WhisperSpecWarning
from whisper_spec.models.device_features import features_of, torch_features
from whisper_spec.models.network import Encoder
from whisper_spec.models.static.board import Board
from whisper_spec.models.static.rules import allowed_at
from whisper_spec.models.static.runner import StaticRunner
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.batch import Batch
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.static_drafting import StaticDrafting
from whisper_spec.speculation.width import RoundWidth
from whisper_spec.whisper.row import WhisperRow
from whisper_spec.whisper.rules import allowed_after

CPU = torch.device("cpu")
CLIPS = ["weather.flac", "hello.wav", "hello.wav"]


@pytest.fixture
def pair(lineup):
    return lineup("float32")


def run(lineup, static, clips=CLIPS, **options):
    lineup = copy.copy(lineup)
    lineup.static_steps = static
    updates = Engine(lineup).run(map(sample, clips), DecodeOptions(**options))
    return [update.job.transcript() for update in updates if update.done]


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 2, "word_timestamps": True},
        {"clips": CLIPS[:1], "temperature": 0.6, "fallback": False, "timestamps": False},
        {"clips": CLIPS[:1], "draft_window": 8, "initial_prompt": "The weather, read aloud at the top of the hour."},
        {"clips": CLIPS[:2], "batch_size": 3, "draft_text": SAMPLES / "weather.txt"},
    ],
)
def test_static_rounds_give_the_tokens_of_plain_decoding(pair, options):
    drafted, plain = run(pair, True, speculate="always", **options), run(pair, False, speculate="never", **options)
    for ours, theirs in zip(drafted, plain, strict=True):
        assert tokens(ours) == tokens(theirs)
        assert ours.stats.drafted >= ours.stats.accepted > ours.stats.tokens / 3
        for own, other in zip(ours.segments, theirs.segments, strict=True):
            assert (own.start, own.end) == (other.start, other.end)
            assert own.avg_logprob == pytest.approx(other.avg_logprob, abs=1e-4)
            assert own.no_speech_prob == pytest.approx(other.no_speech_prob, abs=1e-4)


def test_text_that_offers_more_than_a_round_takes_is_cut_to_fit(lineup, tmp_path):
    tiny, options = lineup("float32", model="tiny"), {"clips": CLIPS[:1], "timestamps": False}
    (plain,) = run(tiny, False, speculate="never", **options)
    (tmp_path / "text.txt").write_text(plain.text)
    (drafted,) = run(tiny, True, draft_text=tmp_path / "text.txt", **options)
    assert tokens(drafted) == tokens(plain) and drafted.stats.accepted > 16


def test_an_overflow_in_one_window_spoils_no_later_one(lineup):
    tiny = lineup("float32", model="tiny")
    runner = StaticRunner(tiny.target.decoder, tiny.vocabulary, Board(1, 448, tiny.vocabulary, CPU))
    for value in (torch.inf, 0.0):
        runner.listen(0, torch.full((1500, 384), value))
        probabilities = runner.probe(0, [tiny.vocabulary.start_of_transcript] * (9 if value else 1))
        assert bool(probabilities.isnan().any()) == bool(value)


def test_a_model_drafting_for_itself_is_always_right_up_to_the_last_position(lineup):
    itself = lineup("float32", model="tiny")
    mel = features_of(sample("weather.flac"), CPU)
    rounds = StaticDrafting(itself, 1, None)
    job = type("Job", (), {"options": DecodeOptions(speculate="always")})
    encoded, vocabulary = itself.target.encoder(mel(80)), itself.vocabulary
    rounds._drafts[0] = drafts = type("Drafts", (), {"job": job, "text": None})
    drafts.runner = rounds._runners[itself.target] = rounds._new_runner(itself.target, None)
    rows = []
    for runner in (drafts.runner, None):
        drafts.runner = runner
        for listener in filter(None, (rounds.target, runner)):
            listener.listen(0, encoded)
        prompt = vocabulary.prompt("en", "transcribe", False, vocabulary.encode(" so" * 420))
        rows.append(WhisperRow(0, prompt, 448, frozenset([-1]), timestamps=False))
        while not rows[-1].finished:
            rounds.run_round(rows[-1:])
    assert len(rows[0].tokens) == 448
    assert rows[0].tokens == rows[1].tokens
    assert rows[0].work.accepted == rows[0].work.drafted > 0


def test_the_devices_rules_are_the_hosts(pair):
    vocabulary, generator = pair.vocabulary, random.Random(0)
    board, rows = Board(32, 448, vocabulary, CPU), []
    for index in range(32):
        prompt = [vocabulary.first_timestamp + 900] * generator.randint(0, 3) + [vocabulary.start_of_transcript]
        until = vocabulary.first_timestamp + generator.choice([0, 40, 1500])
        rows.append(row := WhisperRow(index, prompt, 448, frozenset(), timestamps=index % 4 > 0, speech_until=until))
        for _ in range(20):
            _, text_start, text_end, time_start, time_end = allowed_after(row.generated, vocabulary, True)
            row.tokens.append(
                generator.choice([5] * (text_start < 5 < text_end) + [*range(time_start, time_end)[:9:8]])
            )
    board.write({row: [] for row in rows}, {}, 1)
    found = allowed_at(board, board.prompt_length + torch.arange(21), vocabulary).tolist()
    for row, own in zip(rows, found, strict=True):
        assert own == [
            list(allowed_after(row.generated[:count], vocabulary, row.timestamps, row.speech_until))
            for count in range(21)
        ]


@pytest.mark.parametrize(("step", "sizes"), [("feed_step", (1, 4)), ("draft_step", (2, 1)), ("verify_step", (2, 5))])
def test_a_step_is_one_graph_of_fixed_shapes(lineup, step, sizes):
    tiny, graphs = lineup("float32", model="tiny"), []
    board = Board(2, 448, tiny.vocabulary, CPU)
    runner = StaticRunner(tiny.target.decoder, tiny.vocabulary, board, window=16)
    runner.listen(0, torch.randn(1500, 384, generator=torch.Generator().manual_seed(0)))
    row = WhisperRow(0, tiny.vocabulary.prompt("en", "transcribe", True), 448, frozenset())

    def outcome(function):
        board.write({row: []}, {row: 1}, 1)
        with torch.no_grad():
            return function(*sizes)[0].clone()

    def record(graph, _):
        graphs.append(graph)
        return graph

    compiled = torch.compile(getattr(runner, step), fullgraph=True, dynamic=False, backend=record)
    outcome(getattr(runner, step))  # fills the slots that the compared runs read
    assert torch.equal(outcome(compiled), outcome(getattr(runner, step)))
    (graph,) = graphs
    for value in (node.meta.get("example_value") for node in graph.graph.nodes):
        assert not isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool)  # a value read by the host
        assert all(isinstance(size, int) for size in getattr(value, "shape", ()))


def test_torch_gives_the_same_features():
    for bins in (80, 128):
        ours, numpys = (make(sample("weather.flac"), CPU)(bins) for make in (torch_features, features_of))
        torch.testing.assert_close(ours, numpys, atol=1e-3, rtol=0)


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_windows_encode_together_as_they_do_alone(lineup, precision):
    encoder = lineup(precision, model="tiny").target.encoder
    mels = [features_of(sample(name), CPU)(80) for name in CLIPS[:2]]
    alone = torch.stack([encoder(mel) for mel in mels])
    torch.testing.assert_close(encoder.together(mels), alone, atol=0 if precision == "int8" else 1e-3, rtol=0)


def test_the_batch_shrinks_when_memory_runs_out(lineup, monkeypatch):
    tiny, step = lineup(model="tiny"), Batch.step
    expected = run(tiny, False)

    def short_of_memory(batch):
        finished = step(batch)
        if finished and batch.size > 1:
            raise torch.OutOfMemoryError
        return finished

    monkeypatch.setattr(Batch, "step", short_of_memory)
    with pytest.warns(WhisperSpecWarning, match="batch of [12]"):
        assert [transcript.segments for transcript in run(tiny, False)] == [each.segments for each in expected]
    monkeypatch.setattr(Encoder, "together", lambda *_: (_ for _ in ()).throw(torch.OutOfMemoryError()))
    with pytest.raises(WhisperSpecError, match="ran out on one window"):
        run(tiny, False, batch_size=1)


@pytest.mark.parametrize(
    ("chance", "step_seconds", "widths"), [(0.95, 0.05, {11}), (0.5, 0.1, {2, 4}), (0.05, 0.1, {0})]
)
def test_the_width_follows_the_draft_and_its_price(chance, step_seconds, widths):
    policy, generator, chosen = RoundWidth(), np.random.default_rng(0), []
    for _ in range(400):
        chosen.append(width := policy.choose(1, 1.0, may_be_plain=True))
        right = int((generator.random(width) < chance).cumprod().sum())
        policy.record(1, width, 1 + step_seconds * width, right, right < width)
    assert sum(width in widths for width in chosen[200:]) > 180
    assert any(chosen[200:])  # a draft that is off is still tried
