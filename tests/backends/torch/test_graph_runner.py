"""The GPU's steps, run on the CPU."""

import copy
import random
from functools import cache

import numpy as np
import pytest
import torch

from tests.support.speech import SAMPLES, sample, tokens
from whisper_spec.backends.interface import BatchShape
from whisper_spec.backends.runner import Runner
from whisper_spec.backends.torch.graph_runner import GraphRunner, Graphs
from whisper_spec.families.whisper.row import WhisperRow
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.speculation.length import MAX_PROPOSAL, DraftLength
from whisper_spec.speculation.loop import decode, run_round
from whisper_spec.speculation.proposers import ModelProposer

pytestmark = pytest.mark.usefixtures("each_window_is_encoded_once")

CLIPS = ["weather.flac", "hello.wav", "hello.wav"]


@pytest.fixture
def tiny_pair(model_pair):
    return model_pair("float32", model="tiny")


def transcribe(models, uses_graphs, clips=CLIPS, **options):
    models = copy.copy(models)
    models.backend = copy.copy(models.backend)
    models.backend.uses_graphs = uses_graphs
    engine = Engine(models)
    updates = engine.run(map(sample, clips), DecodeOptions(**options))
    transcripts = [update.recording.error or update.recording.transcript() for update in updates if update.done]
    (batch,) = engine._idle_batches.values()
    assert isinstance(batch._target, GraphRunner) == uses_graphs
    return transcripts


def assert_same_transcript(ours, theirs):
    assert tokens(ours) == tokens(theirs)
    for own, other in zip(ours.segments, theirs.segments, strict=True):
        assert (own.start, own.end) == (other.start, other.end)
        assert own.avg_logprob == pytest.approx(other.avg_logprob, abs=1e-4)
        assert own.no_speech_prob == pytest.approx(other.no_speech_prob, abs=1e-4)
        assert [word.start for word in own.words or ()] == [word.start for word in other.words or ()]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("base", {"batch_size": 2, "word_timestamps": True}),
        ("base", {"clips": CLIPS[:1], "temperature": 0.6, "fallback": False, "timestamps": False}),
        ("tiny", {"clips": CLIPS[:1], "draft_window": 8, "initial_prompt": "The weather, at the top of the hour."}),
        ("tiny", {"clips": CLIPS[:2], "batch_size": 3, "draft_text": SAMPLES / "weather.txt"}),
    ],
)
def test_drafted_graphs_give_the_transcript_of_plain_eager_decoding(model_pair, model, options):
    models = model_pair("float32", model=model)
    drafted = transcribe(models, True, speculate="always", **options)
    plain = transcribe(models, False, speculate="never", **options)
    for ours, theirs in zip(drafted, plain, strict=True):
        assert_same_transcript(ours, theirs)
        assert ours.stats.drafted >= ours.stats.accepted > ours.stats.tokens / 3


@pytest.mark.slow
def test_a_text_draft_may_fill_the_widest_pass(model_pair, tmp_path):
    tiny, options = model_pair("float32", model="tiny", draft=None), {"clips": CLIPS[:1], "timestamps": False}
    (plain,) = transcribe(tiny, True, **options)
    (tmp_path / "text.txt").write_text(plain.text * 2)
    for draft_length in (None, 40):
        (drafted,) = transcribe(tiny, True, draft_text=tmp_path / "text.txt", draft_length=draft_length, **options)
        assert_same_transcript(drafted, plain)
        assert drafted.stats.accepted > 16
        assert len(drafted.stats.drafted_by_position) == (draft_length or MAX_PROPOSAL)


@cache
def encode(models, clip):
    features = models.family.features(sample(clip), models.backend.device)
    return models.target.network.encode([features(models.checkpoint, None)])[0]


def new_runner(models, uses_graphs, n_rows=1, window=None):
    family, network = models.family, models.target.network
    shape = BatchShape(n_rows, family.max_length, family.max_prompt, MAX_PROPOSAL, window)
    if uses_graphs:
        return GraphRunner(network, family.rules, shape)
    return Runner(network.new_decoder(shape), family.rules)


def new_row(models, index, context=(), max_length=24, timestamps=True, **settings):
    vocabulary = models.family.vocabulary
    prompt = vocabulary.prompt("en", "transcribe", timestamps, list(context))
    return WhisperRow(index, prompt, max_length, frozenset([vocabulary.end_of_text]), timestamps=timestamps, **settings)


def start(models, row, *runners):
    for runner in runners:
        runner.write_cross_attention(row.index, encode(models, CLIPS[row.index]))
        runner.start(row)
    return row


def assert_same_rows(rows, expected):
    for row, reference in zip(rows, expected, strict=True):
        assert row.tokens == reference.tokens
        assert row.logprobs == pytest.approx(reference.logprobs, abs=2e-3)


def decode_two_rows(models, uses_graphs, length=None, window=None):
    """One is greedy and timed, and the other samples after a longer prompt. The model drafts for itself."""
    target, draft = new_runner(models, uses_graphs, 2), new_runner(models, uses_graphs, 2, window)
    rows = [new_row(models, 0), new_row(models, 1, [13] * 3, timestamps=False, temperature=0.9, noise_key=(1,))]
    for row in rows:
        start(models, row, target, draft)
    decode(target, ModelProposer(draft, length) if length else None, rows)
    return rows


@cache
def plain_eager_rows(models):
    return decode_two_rows(models, False)


def test_plain_graphs_choose_as_eager_passes_do(tiny_pair):
    assert_same_rows(decode_two_rows(tiny_pair, True), plain_eager_rows(tiny_pair))


@pytest.mark.slow
@pytest.mark.parametrize(("draft_length", "window"), [(None, None), (1, None), (4, None), (6, None), (None, 2), (5, 2)])
def test_a_draft_on_graphs_proposes_what_an_eager_one_does(tiny_pair, draft_length, window):
    length = DraftLength.of(draft_length)
    rows, eager_rows = (decode_two_rows(tiny_pair, uses_graphs, length, window) for uses_graphs in (True, False))
    assert_same_rows(rows, plain_eager_rows(tiny_pair))
    for row, eager in zip(rows, eager_rows, strict=True):
        assert (row.work.proposal_lengths, row.work.guesses) == (eager.work.proposal_lengths, eager.work.guesses)
        assert row.work.accepted > 0
    # With all of the text in view, and the same noise, the model agrees with itself.
    assert all(row.work.accepted == row.work.drafted for row in rows) == (window is None)


@cache
def three_eager_rows(models):
    eager = new_runner(models, False, 3)
    rows = [start(models, new_row(models, index, [13] * index, 18), eager) for index in range(3)]
    decode(eager, None, rows)
    return rows


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_rows_that_sit_rounds_out_or_go_undrafted_are_unharmed(tiny_pair, seed):
    generator = random.Random(seed)
    target, draft = new_runner(tiny_pair, True, 3), new_runner(tiny_pair, True, 3)
    rows = [start(tiny_pair, new_row(tiny_pair, index, [13] * index, 18), target, draft) for index in range(3)]
    while unfinished := [row for row in rows if not row.finished]:
        chosen = generator.sample(unfinished, generator.randint(1, min(len(unfinished), 2)))
        proposer = generator.choice([None, None, ModelProposer(draft, DraftLength.of(2))])
        run_round(target, proposer, chosen)

    assert_same_rows(rows, three_eager_rows(tiny_pair))
    assert sum(row.work.accepted for row in rows) == sum(row.work.drafted for row in rows) > 0


def test_a_pass_that_a_row_of_beams_sits_out_leaves_its_slots_alone(tiny_pair):
    family = tiny_pair.family
    shape = BatchShape(2, family.max_length, family.max_prompt, MAX_PROPOSAL, n_beams=2)
    runner = GraphRunner(tiny_pair.target.network, family.rules, shape)
    start(tiny_pair, new_row(tiny_pair, 0), runner)
    sampled = start(tiny_pair, new_row(tiny_pair, 1, max_length=8, temperature=0.2), runner)
    runner.decoder.tree_logits({0: [[13] * 250, [11] * 250]})
    keys = runner.decoder.cache.self_layers[0].keys[0, :, :500]
    before = keys.clone()
    decode(runner, None, [sampled])
    assert torch.equal(keys, before)


def test_a_greedy_attempt_gets_none_of_the_noise_of_the_one_before(tiny_pair):
    target = new_runner(tiny_pair, True)
    hot = start(tiny_pair, new_row(tiny_pair, 0, max_length=8, temperature=2.0), target)
    decode(target, None, [hot])
    greedy = new_row(tiny_pair, 0)
    target.start(greedy)
    decode(target, None, [greedy])
    assert_same_rows([greedy], plain_eager_rows(tiny_pair)[:1])
    assert hot.tokens != greedy.tokens[:8]


def test_the_first_run_of_every_graph_harms_no_row(tiny_pair, monkeypatch):
    monkeypatch.setattr(Graphs, "captures", True)
    rows = decode_two_rows(tiny_pair, True, DraftLength())
    assert_same_rows(rows, plain_eager_rows(tiny_pair))
    assert all(row.work.accepted == row.work.drafted > 0 for row in rows)


@pytest.mark.slow
def test_a_model_drafting_for_itself_is_always_right_up_to_the_last_position(tiny_pair):
    def decoded(target, *drafts, draft_length=None):
        row = new_row(tiny_pair, 0, tiny_pair.family.tokenize(" so" * 428), 448, timestamps=False)
        row.end_tokens = frozenset([-1])
        start(tiny_pair, row, target, *drafts)
        decode(target, ModelProposer(*drafts, DraftLength.of(draft_length)) if drafts else None, [row])
        return row

    eager = decoded(new_runner(tiny_pair, False))
    for draft_length in (5, MAX_PROPOSAL):
        row = decoded(new_runner(tiny_pair, True), new_runner(tiny_pair, True), draft_length=draft_length)
        assert len(row.tokens) == 448
        assert_same_rows([row], [eager])
        assert row.work.accepted == row.work.drafted > 0


def test_an_overflow_in_one_window_spoils_no_later_one(tiny_pair):
    runner = new_runner(tiny_pair, True)
    for value in (torch.inf, 0.0):
        runner.write_cross_attention(0, torch.full((1500, 384), value))
        probabilities = runner.probe(0, [tiny_pair.family.vocabulary.start_of_transcript] * (9 if value else 1))
        assert bool(np.isnan(probabilities).any()) == bool(value)


@pytest.mark.slow
@pytest.mark.parametrize(("step", "sizes"), [("feed_step", (1, 4)), ("draft_step", (2,)), ("verify_step", (2, 5))])
def test_a_step_is_one_graph_of_fixed_shapes(tiny_pair, step, sizes):
    runner, graphs = new_runner(tiny_pair, True, 2, window=16), []
    row = start(tiny_pair, new_row(tiny_pair, 0), runner)

    def outcome(function):
        runner.buffers.write([(row, row.tokens, len(row.tokens))], runner._device_rules, 1)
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
