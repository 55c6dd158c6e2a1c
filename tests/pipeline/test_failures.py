import pytest
import torch

from tests.support.speech import SAMPLES, without_stats
from whisper_spec import Transcriber, WhisperSpecError, WhisperSpecWarning
from whisper_spec.backends.network.layers import Encoder
from whisper_spec.families.whisper.row import WhisperRow
from whisper_spec.pipeline.batch import Batch

PATHS = [SAMPLES / name for name in ("lighthouse.mp3", "german.flac", "hello.wav", "weather.flac")]
TINY = {"device": "cpu", "padding": "table"}


@pytest.fixture(scope="module")
def expected(tiny):
    return [without_stats(transcript) for transcript in tiny.transcribe_many(PATHS)]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Memory ran out")
@pytest.mark.parametrize(("error", "message"), [(KeyError(7), "decoding failed near"), (MemoryError(), "memory ran")])
def test_a_window_that_raises_fails_only_its_own_recording(expected, monkeypatch, error, message):
    tiny = Transcriber("tiny", None, **TINY)  # its batch shrinks for good
    german, commit = 50_261, WhisperRow.commit

    def fail_in_german(row, *arguments, **keywords):
        if german in row.tokens and len(row.tokens) > 8:
            raise error
        commit(row, *arguments, **keywords)

    monkeypatch.setattr(WhisperRow, "commit", fail_in_german)
    results = list(tiny.transcribe_many(PATHS))
    failure = results.pop(1)
    assert isinstance(failure, WhisperSpecError) and "german.flac" in str(failure) and message in str(failure)
    assert [without_stats(transcript) for transcript in results] == [expected[0], *expected[2:]]


@pytest.mark.slow
def test_the_batch_shrinks_when_memory_runs_out(monkeypatch):
    tiny, step = Transcriber("tiny", "tiny", **TINY), Batch.step
    clips = [SAMPLES / name for name in ("weather.flac", "hello.wav", "hello.wav")]
    expected = [transcript.segments for transcript in tiny.transcribe_many(clips)]

    def short_of_memory(batch):
        """Once a window has its text, which must not then be kept twice."""
        n_rows = len(batch._rows)
        step(batch)
        if len(batch._rows) < n_rows and batch.size > 1:
            raise torch.OutOfMemoryError

    def no_memory(*_, **__):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Batch, "step", short_of_memory)
    with pytest.warns(WhisperSpecWarning, match="batch of [12]"):
        assert [transcript.segments for transcript in tiny.transcribe_many(clips)] == expected
    monkeypatch.setattr(Encoder, "whole", no_memory)
    with pytest.raises(WhisperSpecError, match="ran out on one window"):
        tiny.transcribe(clips[0], batch_size=1, padding="full")


def test_a_batch_that_was_halved_stays_so_in_later_calls(monkeypatch):
    tiny, step, sizes = Transcriber("tiny", None, **TINY), Batch.step, []

    def short_of_memory(batch):
        sizes.append(batch.size)
        if batch.size > 2:
            raise torch.OutOfMemoryError
        step(batch)

    monkeypatch.setattr(Batch, "step", short_of_memory)
    with pytest.warns(WhisperSpecWarning, match="batch of 2"):
        tiny.transcribe(SAMPLES / "yes.wav")
    sizes.clear()
    tiny.transcribe(SAMPLES / "yes.wav", suppress_blank=False)  # which needs another batch
    assert set(sizes) == {2}


def test_torch_allocates_rows_only_as_windows_need_them():
    tiny = Transcriber("tiny", None, precision="float32", batch_size=16, language="en", **TINY)

    def n_allocated():
        (batch,) = tiny._engine._idle_batches.values()
        cache = batch._target.decoder.cache
        return {len(memory.keys_values) for memory in cache.memories} | {len(own.keys) for own in cache.self_layers}

    alone = tiny.transcribe(SAMPLES / "yes.wav").text
    assert n_allocated() == {1}
    assert [transcript.text for transcript in tiny.transcribe_many([SAMPLES / "yes.wav"] * 3)] == [alone] * 3
    assert n_allocated() == {4}
