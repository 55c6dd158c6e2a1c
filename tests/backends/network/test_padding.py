import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.support.checkpoints import copy_checkpoint, distil_layout
from tests.support.speech import (
    RATE,
    SAMPLES,
    assert_a_draft_and_a_batch_change_no_bit,
    sample,
    sample_text,
    silence,
    wer,
    without_stats,
)
from whisper_spec import Transcriber, WhisperSpecError
from whisper_spec.backends.kernels.backend import KernelOperations
from whisper_spec.backends.kernels.binding import INSTRUCTION_SETS, TILE_BODIES, Kernels
from whisper_spec.backends.network.operations import Heads
from whisper_spec.backends.network.padding_sample import N_SAMPLED, PaddingSample, rank_frames
from whisper_spec.backends.network.padding_table import FIRST_FRAME, N_MERGED, PaddingTable, merge
from whisper_spec.backends.torch.operations import TorchOperations

HEADS, WIDTH, FRAMES = 2, 64, 400
OPERATIONS = {name: KernelOperations(Kernels(name, 2)) for name in INSTRUCTION_SETS}
OPERATIONS["torch"] = TorchOperations("float32", torch.device("cpu"))


def attend_frames(operations, qkv, padding=None):
    heads = Heads([WIDTH // HEADS] * HEADS, WIDTH // HEADS, operations)
    return operations.numpy(operations.attend_frames(operations.array(qkv), heads, len(qkv), padding))


def tolerance_of(name):
    return 3e-2 if name in TILE_BODIES else 5e-3  # the tiles attend in bfloat16


@pytest.mark.parametrize("n_frames", [FIRST_FRAME, 77, FRAMES - 1, FRAMES])
@pytest.mark.parametrize("name", OPERATIONS)
def test_merged_keys_give_the_attention_of_the_frames_that_they_stand_for(name, n_frames):
    """Exactly, where the padding has only as many different states as there are merged keys."""
    operations, generator = OPERATIONS[name], np.random.default_rng(0)
    kinds = generator.normal(size=(N_MERGED // 2, 2 * WIDTH)).astype(np.float32)
    padding = kinds[np.arange(FRAMES) * len(kinds) // FRAMES]
    qkv = generator.normal(size=(FRAMES, 3 * WIDTH)).astype(np.float32)
    qkv[n_frames:, WIDTH:] = padding[n_frames:]
    whole = attend_frames(OPERATIONS["torch"], qkv)[:n_frames]

    (merged,) = PaddingTable(merge([padding], HEADS), operations).after(n_frames)
    short = attend_frames(operations, qkv[:n_frames], merged)
    np.testing.assert_allclose(short, whole, atol=tolerance_of(name))


def kinds_of_padding(generator):
    """Frames of 40 kinds, in no order, and a register that is like none of them. The first 20 are always sound."""
    kinds = generator.normal(size=(42, 2 * WIDTH)).astype(np.float32)
    kind_of = generator.integers(40, size=FRAMES)
    kind_of[333] = 40
    kind_of[:20] = 41
    distances = ((kinds[:, None] - kinds) ** 2).sum(axis=2)[kind_of][:, kind_of]
    return kinds[kind_of], rank_frames(np.where(kind_of == 40, 50.0, 1.0), distances)


@pytest.mark.parametrize("name", OPERATIONS)
def test_sampled_frames_give_the_attention_of_the_frames_that_they_stand_for(name):
    operations, generator, n_frames = OPERATIONS[name], np.random.default_rng(0), 20
    padding, stored = kinds_of_padding(generator)
    qkv = generator.normal(size=(FRAMES, 3 * WIDTH)).astype(np.float32)
    qkv[n_frames:, WIDTH:] = padding[n_frames:]
    whole = attend_frames(OPERATIONS["torch"], qkv)[:n_frames]

    sample = PaddingSample(stored, operations)
    short = qkv[np.concatenate([sample.after(n_frames).frames, np.arange(n_frames)])]
    attended = attend_frames(operations, short, sample.counts(len(short), HEADS))
    np.testing.assert_allclose(attended[N_SAMPLED:], whole, atol=tolerance_of(name))


@pytest.mark.parametrize("n_frames", [FIRST_FRAME, 200, FRAMES - N_SAMPLED - 1])
def test_a_sample_counts_every_frame_of_padding_once_and_keeps_a_register_apart(n_frames):
    sample = PaddingSample(kinds_of_padding(np.random.default_rng(0))[1], OPERATIONS["portable"])
    frames, stand_ins = sample.after(n_frames)
    counts = np.exp(sample.counts(N_SAMPLED + n_frames, HEADS).log_counts[0])
    assert len(set(frames)) == N_SAMPLED and frames.min() >= n_frames
    assert counts.sum() == pytest.approx(FRAMES - n_frames) and counts[frames == 333] == 1

    expanded = sample.expanded(np.concatenate([frames, np.arange(n_frames)]))
    np.testing.assert_array_equal(expanded, np.concatenate([np.arange(n_frames), frames[stand_ins]]))


def test_a_nearly_full_window_has_the_bits_of_full_padding(tiny):
    audio = sample("lighthouse.mp3")[: 29 * RATE]
    options = {"vad": False, "fallback": False, "word_timestamps": True}  # so no shorter child window is made
    sampled, full = (tiny.transcribe(audio, padding=padding, **options) for padding in ("sampled", "full"))
    assert without_stats(sampled) == without_stats(full) and sampled.stats.padding == "sampled"


def test_the_sample_enters_the_encoder_as_those_frames_of_a_whole_window_do(tiny, monkeypatch):
    models = tiny._engine.models
    network, inputs = models.target.network, []
    features = models.family.features(sample("yes.wav"), models.backend.device)
    n_frames = models.family.input_length(len(sample("yes.wav")) / RATE) // 2 - 1
    positions = np.concatenate([network.sample.after(n_frames).frames, np.arange(n_frames)])
    monkeypatch.setattr(network.encoder, "_layer", lambda x, *_: inputs.append(x) or x)
    network.encode([features(models.checkpoint, None)])
    network.encode([features(models.checkpoint, 2 * n_frames + 2)], "sampled")
    np.testing.assert_array_equal(inputs[-1], inputs[0][positions])


@pytest.mark.slow
def test_a_draft_that_shares_the_encoder_takes_its_sample_too(tiny, tmp_path):
    draft = distil_layout("tiny", tmp_path / "draft", [0, 1, 2, 3], decoder_only=True)
    drafted = Transcriber("tiny", draft, "always", "cpu").transcribe(sample("hello.wav"), padding="sampled")
    plain = tiny.transcribe(sample("hello.wav"), padding="sampled")
    assert without_stats(drafted) == without_stats(plain)
    assert drafted.stats.accepted > 0.9 * drafted.stats.drafted and drafted.stats.encoder_passes == 1


def test_auto_is_the_table_only_in_int8_and_for_a_checked_model(tiny, base, tmp_path):
    fine_tune = Transcriber(copy_checkpoint("base", tmp_path / "tuned"), None, device="cpu")
    in_float = Transcriber("base", None, device="cpu", precision="float32")
    paddings = [each.transcribe(silence(1)).stats.padding for each in (base, tiny, fine_tune, in_float)]
    assert paddings == ["table", "full", "full", "full"]
    assert base.transcribe(silence(1), padding="full").stats.padding == "full"


@pytest.mark.slow
@pytest.mark.parametrize(("model", "precision"), [("base", "int8"), ("tiny", "float32")])
def test_the_words_and_word_times_are_those_of_full_padding(model, precision):
    transcriber = Transcriber(model, None, device="cpu", precision=precision, word_timestamps=True, vad=False)
    full = transcriber.transcribe(sample("hello.wav"), padding="full")
    for padding in ("table", "sampled"):
        short = transcriber.transcribe(sample("hello.wav"), padding=padding)
        assert (short.stats.padding, short.text) == (padding, full.text)
        assert short.segments[0].avg_logprob != full.segments[0].avg_logprob
        starts = [[word.start for segment in each.segments for word in segment.words] for each in (short, full)]
        np.testing.assert_allclose(*starts, atol=0.1)


def test_only_the_frames_with_sound_are_encoded(base, monkeypatch):
    encoder, n_frames = base._engine.models.target.network.encoder, []
    base.transcribe(sample("hello.wav"))
    attend = encoder.operations.attend_frames
    monkeypatch.setattr(encoder.operations, "attend_frames", lambda *given: n_frames.append(given[2]) or attend(*given))
    plain = base.transcribe(sample("hello.wav"), vad=False, speculate="never")
    assert wer(sample_text("hello.wav"), plain.text) < 0.15
    assert set(n_frames) == {round((len(sample("hello.wav")) / RATE + 0.5) * 50)}


@pytest.mark.slow
@pytest.mark.parametrize("padding", ["table", "sampled", "full"])
def test_a_draft_and_a_batch_change_no_bit_with_any_padding(base, padding):
    audios = [sample(name) for name in ("hello.wav", "german.flac", "yes.wav")]
    assert_a_draft_and_a_batch_change_no_bit(base, audios, padding=padding)


@pytest.mark.slow
def test_the_padding_is_measured_the_same_on_any_number_of_threads(tiny, tmp_path, monkeypatch):
    def heard(transcriber):
        return [without_stats(transcriber.transcribe(sample("hello.wav"), padding=way)) for way in ("table", "sampled")]

    expected = heard(tiny)
    monkeypatch.setenv("WHISPER_SPEC_CACHE", str(tmp_path))
    assert heard(Transcriber("tiny", None, device="cpu", threads=3)) == expected


@pytest.mark.slow
def test_a_back_end_without_a_table_refuses_it():
    with pytest.raises(WhisperSpecError, match="--padding full"):
        Transcriber("tiny", None, backend="transformers").transcribe(sample("yes.wav"), padding="table")


@pytest.mark.slow
def test_a_run_on_packed_weights_imports_neither_torch_nor_transformers(base):
    base.transcribe(sample("hello.wav"))  # which packs the tables too
    program = f"""
import sys, whisper_spec
transcript = whisper_spec.transcribe({str(SAMPLES / "hello.wav")!r}, model="base", draft="tiny", device="cpu",
                                     speculate="always", word_timestamps=True)
print(transcript.stats.accepted > 0, "torch" in sys.modules, "transformers" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["True", "False", "False"]
