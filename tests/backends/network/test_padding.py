import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.support.checkpoints import copy_checkpoint
from tests.support.speech import RATE, SAMPLES, sample, sample_text, silence, wer, without_stats
from whisper_spec import Transcriber, WhisperSpecError
from whisper_spec.backends.kernels.binding import INSTRUCTION_SETS, Kernels
from whisper_spec.backends.kernels.operations import KernelOperations
from whisper_spec.backends.network.padding import FIRST_FRAME, N_MERGED, PaddingTable, merge
from whisper_spec.backends.torch.operations import TorchOperations

HEADS, WIDTH, FRAMES = 2, 64, 400
OPERATIONS = {name: KernelOperations(Kernels(name, 2)) for name in INSTRUCTION_SETS}
OPERATIONS["torch"] = TorchOperations("float32", torch.device("cpu"))


@pytest.mark.parametrize("n_frames", [FIRST_FRAME, 77, FRAMES - 1, FRAMES])
@pytest.mark.parametrize("name", OPERATIONS)
def test_merged_keys_give_the_attention_of_the_frames_that_they_stand_for(name, n_frames):
    """Exactly, where the padding has only as many different states as there are merged keys."""
    operations, generator = OPERATIONS[name], np.random.default_rng(0)
    kinds = generator.normal(size=(N_MERGED // 2, 2 * WIDTH)).astype(np.float32)
    padding = kinds[np.arange(FRAMES) * len(kinds) // FRAMES]
    qkv = generator.normal(size=(FRAMES, 3 * WIDTH)).astype(np.float32)
    qkv[n_frames:, WIDTH:] = padding[n_frames:]
    whole = OPERATIONS["torch"].attend_frames(torch.from_numpy(qkv), HEADS, FRAMES, None)[:n_frames]

    (merged,) = PaddingTable(merge([padding], HEADS), operations).after(n_frames)
    short = operations.attend_frames(operations.array(qkv[:n_frames]), HEADS, n_frames, merged)
    np.testing.assert_allclose(operations.numpy(short), whole.numpy(), atol=5e-3)


def test_auto_is_the_table_only_in_int8_and_for_a_checked_model(tiny, tmp_path):
    fine_tune = Transcriber(copy_checkpoint("tiny", tmp_path / "tuned"), None, device="cpu")
    in_float = Transcriber("tiny", None, device="cpu", precision="float32")
    paddings = [each.transcribe(silence(1)).stats.padding for each in (tiny, fine_tune, in_float)]
    assert paddings == ["table", "full", "full"]
    assert tiny.transcribe(silence(1), padding="full").stats.padding == "full"


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_the_table_gives_the_words_and_word_times_of_full_padding(precision):
    base = Transcriber("base", None, device="cpu", precision=precision, word_timestamps=True)
    table, full = (base.transcribe(sample("hello.wav"), padding=padding) for padding in ("table", "full"))
    assert (table.stats.padding, table.text) == ("table", full.text)
    assert table.segments[0].avg_logprob != full.segments[0].avg_logprob
    starts = [[word.start for segment in each.segments for word in segment.words] for each in (table, full)]
    np.testing.assert_allclose(*starts, atol=0.1)


def test_only_the_frames_with_sound_are_encoded(tiny, monkeypatch):
    encoder, n_frames = tiny._engine.models.target.network.encoder, []
    tiny.transcribe(sample("hello.wav"))
    attend = encoder.operations.attend_frames
    monkeypatch.setattr(encoder.operations, "attend_frames", lambda *given: n_frames.append(given[2]) or attend(*given))
    assert wer(sample_text("hello.wav"), tiny.transcribe(sample("hello.wav")).text) < 0.15
    assert set(n_frames) == {round((len(sample("hello.wav")) / RATE + 0.5) * 50)}


@pytest.mark.slow
@pytest.mark.parametrize("padding", ["table", "full"])
def test_a_draft_and_a_batch_change_no_bit_with_either_padding(base, padding):
    audios = [sample(name) for name in ("hello.wav", "german.flac", "yes.wav")]
    plain = base.transcribe_many(audios, padding=padding, speculate="never", batch_size=1)
    drafted = list(base.transcribe_many(audios, padding=padding))
    assert sum(transcript.stats.accepted for transcript in drafted) > 10
    assert list(map(without_stats, drafted)) == list(map(without_stats, plain))


@pytest.mark.slow
def test_the_table_is_the_same_whatever_threads_make_it(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("WHISPER_SPEC_CACHE", str(tmp_path))
    again = Transcriber("tiny", None, device="cpu", threads=3)
    assert without_stats(again.transcribe(sample("hello.wav"))) == without_stats(tiny.transcribe(sample("hello.wav")))


@pytest.mark.slow
def test_a_back_end_without_a_table_refuses_it():
    with pytest.raises(WhisperSpecError, match="--padding full"):
        Transcriber("tiny", None, backend="transformers").transcribe(sample("yes.wav"), padding="table")


@pytest.mark.slow
def test_a_run_on_packed_weights_does_not_import_torch():
    program = f"""
import sys, whisper_spec
transcript = whisper_spec.transcribe({str(SAMPLES / "hello.wav")!r}, model="base", draft="tiny", device="cpu",
                                     speculate="always", word_timestamps=True)
print(transcript.stats.accepted > 0, "torch" in sys.modules)
"""
    runs = [subprocess.check_output([sys.executable, "-c", program], env=os.environ, text=True) for _ in range(2)]
    assert runs[-1].split() == ["True", "False"]
