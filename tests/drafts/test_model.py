"""A model as the draft, on the real pipeline."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.checkpoints import copy_checkpoint
from tests.support.speech import RATE, sample, without_stats
from whisper_spec import Transcriber
from whisper_spec.backends.kernels import binding

_PRODUCTS_A_SECOND = 1e11
_READING_WEIGHTS = 8  # costs as much as multiplying that many rows by them


class WorkClock:
    """Runs only while the network multiplies, and by the size of the product, so every run reads the same."""

    def __init__(self):
        self.seconds = 0.0

    def __call__(self):
        return self.seconds

    def measure(self, transcriber, audio, **options):
        started = self.seconds
        transcript = transcriber.transcribe(audio, **options)
        return transcript, self.seconds - started


@pytest.fixture
def clock(monkeypatch):
    clock = WorkClock()

    def charge(n_rows, n_weights, bytes_a_weight=1.0):
        clock.seconds += (n_rows + _READING_WEIGHTS * bytes_a_weight) * n_weights / _PRODUCTS_A_SECOND

    def linear(setup, threads, x, weights, columns, norm, gelu, residual, out, panels=None):
        n_weights = x.shape[1] * out.shape[1]
        charge(len(x), n_weights if panels is None else len(panels) * weights.shape[1], weights.size / n_weights)
        native.linear(setup, threads, x, weights, columns, norm, gelu, residual, out, panels)

    def feed_forward(setup, threads, x, weights, *arguments):
        charge(len(x), 2 * weights.size)
        native.feed_forward(setup, threads, x, weights, *arguments)

    native = binding._native
    charged = SimpleNamespace(**vars(native) | {"linear": linear, "feed_forward": feed_forward})
    monkeypatch.setattr(binding, "_native", charged)
    for module in ("speculation.loop", "drafts.model", "pipeline.batch", "transcript.stats"):
        monkeypatch.setattr(f"whisper_spec.{module}.perf_counter", clock)
    return clock


def make_padding_tables(model, draft):
    """They are made once and kept with the packed weights, so they are no part of a run's cost."""
    Transcriber(model, draft, "always", "cpu", "int8", language="en").transcribe(sample("yes.wav"))


@pytest.mark.slow
@pytest.mark.parametrize(("encoder_layers", "batch_size"), [(1, 1), (4, 4)], ids=["own encoder", "shared encoder"])
def test_a_useless_draft_costs_under_three_percent(tmp_path, clock, encoder_layers, batch_size):
    useless = copy_checkpoint("tiny", tmp_path / "useless", encoder_layers=encoder_layers, decoder_layers=1)
    make_padding_tables("tiny", useless)
    transcriber = Transcriber("tiny", useless, device="cpu", precision="int8", language="en", batch_size=batch_size)
    audio = np.tile(sample("lighthouse.mp3"), 4)
    plain, plain_seconds = clock.measure(transcriber, audio, speculate="never")
    automatic, seconds = clock.measure(transcriber, audio)
    forced, forced_seconds = clock.measure(transcriber, audio, speculate="always")

    assert without_stats(automatic) == without_stats(forced) == without_stats(plain)
    assert automatic.stats.drafted > 0
    assert plain_seconds < seconds < 1.03 * plain_seconds
    assert forced_seconds > 1.1 * plain_seconds


@pytest.mark.slow
def test_a_draft_that_saves_time_is_kept_on(clock):
    make_padding_tables("small", "tiny")
    transcriber = Transcriber("small", "tiny", device="cpu", precision="int8", language="en", batch_size=1)
    audio = sample("lighthouse.mp3")[: 20 * RATE]
    plain, plain_seconds = clock.measure(transcriber, audio, speculate="never")
    drafted, seconds = clock.measure(transcriber, audio)
    assert without_stats(drafted) == without_stats(plain)
    assert drafted.stats.accepted > drafted.stats.tokens / 2
    assert seconds < plain_seconds


@pytest.fixture(scope="module")
def itself():
    return Transcriber("tiny", "tiny", "always", "cpu", language="en", padding="table")


@pytest.fixture(scope="module")
def plain(itself):
    return itself.transcribe(sample("weather.flac"), speculate="never")


@pytest.mark.parametrize(("draft_length", "draft_window"), [(1, None), (5, None), (30, None), (30, 4)])
def test_draft_length_fixes_the_length_of_proposals(itself, plain, draft_length, draft_window):
    drafted = itself.transcribe(sample("weather.flac"), draft_length=draft_length, draft_window=draft_window)
    assert without_stats(drafted) == without_stats(plain)
    stats = drafted.stats
    assert len(stats.drafted_by_position) == draft_length and stats.accepted > 0
    if draft_window is None:  # it is always right, so only its last proposal is cut short, by the end of text
        n_rounds = -(-stats.tokens // (draft_length + 1))
        assert stats.drafted_by_position[0] == n_rounds and stats.drafted_by_position[-1] >= n_rounds - 1
        assert stats.accepted_by_position == stats.judged_by_position == stats.drafted_by_position


def test_the_no_speech_probe_costs_no_pass_of_its_own_and_keeps_its_bits(tiny):
    given = tiny.transcribe(sample("hello.wav"), language="en", speculate="never")
    detected = tiny.transcribe(sample("hello.wav"), language="en,de", speculate="never")
    assert given.segments == detected.segments and given.segments[0].no_speech_prob > 0
    assert given.stats.target_passes == given.stats.tokens == detected.stats.target_passes - 1
