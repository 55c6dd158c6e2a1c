import warnings

import numpy as np
import pytest
import torch

from tests.support.speech import sample, sample_text, tokens, wer
from whisper_spec import Transcriber, WhisperSpecWarning
from whisper_spec.backends.torch.graph_runner import GraphRunner

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]


@pytest.fixture(autouse=True, params=["1", "0"], ids=["graphs", "eager"])
def graphs(request, monkeypatch):
    monkeypatch.setenv("WHISPER_SPEC_CUDA_GRAPHS", request.param)
    return request.param == "1"


def test_float32_on_cuda_gives_the_cpus_tokens():
    audio = sample("lighthouse.mp3")
    on_cpu, on_cuda = (
        Transcriber("tiny", None, device=d, precision="float32").transcribe(audio) for d in ("cpu", "cuda")
    )
    assert tokens(on_cuda) == tokens(on_cpu)


@pytest.mark.parametrize("prune", ["off", "on"])
@pytest.mark.parametrize("precision", ["auto", "bfloat16", "float32"])
def test_drafted_batches_are_right_on_cuda(precision, prune):
    transcriber = Transcriber("tiny", "tiny", "always", precision=precision, draft_window=24, batch_size=3, prune=prune)
    transcript = transcriber.transcribe(np.tile(sample("lighthouse.mp3"), 3))
    assert (transcript.stats.device, transcript.stats.precision) == ("cuda", precision.replace("auto", "float16"))
    assert 0 < transcript.stats.accepted < transcript.stats.drafted
    assert wer(sample_text("lighthouse.mp3") * 3, transcript.text) < 0.1


@pytest.mark.parametrize(
    "options", [{"batch_size": 1}, {"batch_size": 3, "draft_window": 24}, {"draft_length": 7, "timestamps": False}]
)
def test_greedy_drafted_tokens_on_cuda_are_the_plain_ones(options):
    """In float32, since 16 bits round a near tie differently in a wider pass."""
    transcriber = Transcriber("base", "tiny", device="cuda", precision="float32", fallback=False, **options)
    audio = np.concatenate([sample("lighthouse.mp3"), sample("weather.flac"), sample("lighthouse.mp3")])
    drafted, plain = (transcriber.transcribe(audio, speculate=mode) for mode in ("always", "never"))
    assert tokens(drafted) == tokens(plain)
    assert plain.stats.drafted == 0 < drafted.stats.accepted < drafted.stats.drafted


def test_sampling_on_cuda_is_the_same_drafted_and_plain():
    transcriber = Transcriber("tiny", "tiny", precision="float32", temperature=0.6, fallback=False)
    drafted, plain = (transcriber.transcribe(sample("weather.flac"), speculate=mode) for mode in ("always", "never"))
    assert tokens(drafted) == tokens(plain)
    assert drafted.stats.accepted > 0


def test_word_times_on_cuda_are_the_cpus():
    on_cpu, on_cuda = (
        Transcriber("tiny", "tiny", "always", d, "float32").transcribe(sample("weather.flac"), word_timestamps=True)
        for d in ("cpu", "cuda")
    )
    starts = [[word.start for segment in each.segments for word in segment.words] for each in (on_cpu, on_cuda)]
    assert starts[0] and starts[1] == pytest.approx(starts[0], abs=0.05)


@pytest.mark.parametrize("method", ["verify", "extend"])
def test_a_replayed_pass_or_run_of_draft_steps_waits_for_the_device_once(graphs, monkeypatch, method):
    if not graphs:
        pytest.skip("only graphs promise this")
    original, waits = getattr(GraphRunner, method), []

    def counted(runner, *arguments):
        n_graphs = len(runner._graphs._captured)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                choices = original(runner, *arguments)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        if n_graphs == len(runner._graphs._captured):
            waits.append(sum("called a synchronizing" in str(warning.message) for warning in caught))
        return choices

    monkeypatch.setattr(GraphRunner, method, counted)
    Transcriber("tiny", "tiny", "always").transcribe(sample("lighthouse.mp3"))
    assert set(waits) == {1}


def test_a_batch_too_large_for_the_memory_is_halved():
    transcriber = Transcriber("tiny", None, precision="float32")
    expected = tokens(transcriber.transcribe(sample("lighthouse.mp3")))
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties().total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**30) / total)
    try:
        with pytest.warns(WhisperSpecWarning, match="Memory ran out"):
            assert tokens(transcriber.transcribe(sample("lighthouse.mp3"), batch_size=256)) == expected
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
