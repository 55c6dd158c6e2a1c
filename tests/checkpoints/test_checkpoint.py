import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.support.checkpoints import copy_checkpoint, edit_json, english_only_layout
from tests.support.speech import SAMPLES, sample, sample_text, tokens, without_stats, words
from whisper_spec import Transcriber, WhisperSpecError, WhisperSpecWarning
from whisper_spec.backends.kernels import binding


def shard(folder):
    tensors = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    homes = {name: f"model-0000{1 + i % 2}-of-00002.safetensors" for i, name in enumerate(tensors)}
    for home in set(homes.values()):
        save_file({name: tensor.half() for name, tensor in tensors.items() if homes[name] == home}, folder / home)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))


def pickle_weights(folder):
    tensors = load_file(folder / "model.safetensors")
    torch.save(
        tensors | {"proj_out.weight": tensors["model.decoder.embed_tokens.weight"]}, folder / "pytorch_model.bin"
    )
    (folder / "model.safetensors").unlink()


def drop(*names):
    return lambda folder: [(folder / name).unlink() for name in names]


@pytest.fixture(scope="module")
def stock_tokens(tiny):
    return tokens(tiny.transcribe(sample("hello.wav"), padding="full"))  # which is what a folder gets


@pytest.mark.slow
@pytest.mark.parametrize("change", [shard, pickle_weights, drop("tokenizer.json"), drop("generation_config.json")])
def test_a_folder_in_another_layout_gives_the_same_tokens(tmp_path, stock_tokens, change):
    folder = copy_checkpoint("tiny", tmp_path / "model")
    change(folder)
    assert tokens(Transcriber(folder, None, device="cpu").transcribe(sample("hello.wav"))) == stock_tokens


def as_adapter(folder):
    drop("config.json", "model.safetensors")(folder)
    (folder / "adapter_config.json").write_text("{}")


def truncate(folder):
    start = (folder / "model.safetensors").read_bytes()[:100_000]
    (folder / "model.safetensors").unlink()
    (folder / "model.safetensors").write_bytes(start)


@pytest.mark.parametrize(
    ("damage", "advice"),
    [
        (as_adapter, "an adapter, but has no"),
        (drop("model.safetensors"), "no model.safetensors"),
        (lambda folder: (shard(folder), drop("model-00002-of-00002.safetensors")(folder)), "shards"),
        (truncate, "Cannot read .*model.safetensors"),
        (lambda folder: edit_json(folder / "config.json", model_type="bert"), "is a bert model"),
        (lambda folder: edit_json(folder / "config.json", decoder_layers=5), "lacks the tensor"),
        (lambda folder: (folder / "config.json").write_text("{"), "Cannot read .*config.json"),
    ],
)
def test_a_folder_that_cannot_run_is_told_what_to_do(tmp_path, damage, advice):
    folder = copy_checkpoint("tiny", tmp_path / "model")
    damage(folder)
    with pytest.raises(WhisperSpecError, match=advice):
        Transcriber(folder, None)


def test_a_fine_tuned_models_own_language_is_the_default(tmp_path):
    folder = copy_checkpoint("tiny", tmp_path / "model")
    edit_json(folder / "generation_config.json", language="dutch")
    transcriber = Transcriber(folder, None, fallback=False)
    assert transcriber.transcribe(sample("german.flac")).language == "nl"
    assert transcriber.transcribe(sample("german.flac"), language="auto").language == "de"


def test_a_folders_abilities_are_checked_before_its_weights(tmp_path):
    folder = english_only_layout("tiny", tmp_path / "english")
    (folder / "model.safetensors").unlink()
    with pytest.raises(WhisperSpecError, match="cannot translate"):
        Transcriber(folder, None, task="translate")
    with pytest.raises(WhisperSpecError, match="multilingual vocabulary and cannot draft"):
        Transcriber(folder, "tiny")


@pytest.mark.slow
def test_packed_weights_are_reused_and_rebuilt_when_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("WHISPER_SPEC_CACHE", str(tmp_path))

    def transcribe():
        return without_stats(Transcriber("tiny", None, device="cpu", padding="table").transcribe(sample("hello.wav")))

    def inodes():
        return [path.stat().st_ino for path in sorted(tmp_path.rglob("*.bin"))]

    expected, written = transcribe(), inodes()
    assert (transcribe(), inodes(), len(written)) == (expected, written, 3)
    first, second, third = sorted(tmp_path.rglob("*.bin"))  # the encoder, the decoder and the padding's table
    with first.open("r+b") as file:
        file.seek(first.stat().st_size // 2)
        file.write(bytes(range(256)) * 64)
    os.truncate(second, 1000)
    os.truncate(third, 0)
    assert transcribe() == expected
    assert all(new != old for new, old in zip(inodes(), written, strict=True))


def test_an_unwritable_cache_folder_is_no_obstacle(monkeypatch):
    monkeypatch.setenv("WHISPER_SPEC_CACHE", str(Path(__file__) / "inside-a-file"))
    assert "small model" in Transcriber("tiny", None, device="cpu").transcribe(sample("hello.wav")).text


def test_without_the_kernels_it_runs_in_float32_and_says_why(monkeypatch):
    monkeypatch.setattr(binding, "INSTRUCTION_SETS", ())
    with pytest.warns(WhisperSpecWarning, match="C compiler"):
        assert Transcriber("tiny", None, device="cpu").transcribe(sample("hello.wav")).stats.precision == "float32"
    with pytest.raises(WhisperSpecError, match="C compiler"):
        Transcriber("tiny", None, precision="int8")


def test_a_build_that_lacked_pythons_headers_says_so(monkeypatch, tmp_path):
    monkeypatch.setattr(binding, "INSTRUCTION_SETS", ())
    monkeypatch.setattr("sysconfig.get_path", lambda _: str(tmp_path))
    with pytest.raises(WhisperSpecError, match="Python's headers are missing") as refusal:
        Transcriber("tiny", None, precision="int8")
    assert "compiler" not in str(refusal.value)


@pytest.mark.slow
@pytest.mark.parametrize("instruction_set", binding.INSTRUCTION_SETS[1:])
def test_every_instruction_set_hears_the_same_words(monkeypatch, instruction_set):
    monkeypatch.setenv("WHISPER_SPEC_KERNELS", instruction_set)
    found = Transcriber("tiny", None, device="cpu", padding="full").transcribe(sample("hello.wav"))
    assert words(found.text) == words(sample_text("hello.wav"))


@pytest.mark.slow
def test_torchs_settings_stay_as_they_were(tiny):
    program = f"""
import sys, torch
torch.set_num_threads(3)
import whisper_spec
assert whisper_spec.transcribe({str(SAMPLES / "hello.wav")!r}, model="tiny", threads=2).text
assert torch.get_num_threads() == 3 and torch.is_grad_enabled()
assert not {{"silero_vad", "librosa"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
