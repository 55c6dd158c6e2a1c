"""Models as people bring them."""

import copy
import json
import random
import shutil
import warnings
from functools import cache
from pathlib import PurePosixPath

import pytest
import torch
from huggingface_hub import constants
from transformers import WhisperConfig, WhisperForConditionalGeneration

from tests.support.checkpoints import copy_checkpoint, edit_json, original
from tests.support.forms import save_ctranslate2, save_openai, save_whole, stock_model, tuned_model
from tests.support.speech import SAMPLES, sample, tokens
from whisper_spec import Transcriber, WhisperSpecError, WhisperSpecWarning
from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.checkpoints.conversion import ctranslate2
from whisper_spec.checkpoints.conversion.ctranslate2 import ModelFile
from whisper_spec.compat import faster_whisper, whisper
from whisper_spec.families.family import family_of

pytestmark = pytest.mark.slow

HELLO = SAMPLES / "hello.wav"
_tuned_once = cache(tuned_model)


def a_tuned_model():
    return copy.deepcopy(_tuned_once())


def heard(model):
    return Transcriber(model, None, precision="float32", device="cpu").transcribe(
        HELLO, language="en", vad=False, fallback=False
    )


def assert_holds(model, expected):
    """The same tensors as that model of transformers."""
    tensors = Checkpoint(parse_model_name(model)).tensors
    for name, tensor in expected.named_parameters():
        torch.testing.assert_close(
            tensors[name.removeprefix("model.")].float(), tensor.data, rtol=1e-6, atol=0, msg=name
        )


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    return save_whole(a_tuned_model(), tmp_path_factory.mktemp("tuned"))


@pytest.fixture(scope="module")
def expected(tuned):
    transcript = heard(tuned)
    assert "giant" in transcript.text
    return tokens(transcript)


@pytest.fixture(scope="module")
def converted(tuned, tmp_path_factory):
    return save_ctranslate2(tuned, tmp_path_factory.mktemp("converted") / "model", "float32")


def trainer_checkpoint(tuned, folder, best=None):
    folder.mkdir(parents=True)
    for name in ("config.json", "generation_config.json", "model.safetensors"):
        (folder / name).symlink_to(tuned / name)
    (folder / "trainer_state.json").write_text(json.dumps({"best_model_checkpoint": best}))
    return folder


def test_the_trainers_own_output_runs_with_the_stock_tokeniser(expected, tmp_path):
    from transformers import Trainer, TrainingArguments

    row = {"input_features": torch.zeros(80, 3000), "labels": torch.tensor([50259, 50257])}
    settings = TrainingArguments(tmp_path, max_steps=1, learning_rate=0, save_only_model=True, use_cpu=True)
    model = a_tuned_model().requires_grad_(False)
    model.get_decoder().layer_norm.requires_grad_(True)  # the shortest backward pass
    Trainer(model, settings, train_dataset=[row]).train()
    assert not list(tmp_path.rglob("*token*"))
    with pytest.warns(WhisperSpecWarning, match="latest checkpoint.*checkpoint-1"):
        assert tokens(heard(tmp_path)) == expected


@pytest.mark.parametrize(
    ("best", "chosen"),
    [
        ("/content/out/checkpoint-90", "90"),
        ("C:\\out\\checkpoint-90", "90"),
        ("out/checkpoint-5", "100"),
        (None, "100"),
    ],
)
def test_an_output_folder_means_its_best_checkpoint_or_its_latest_whole_one(tuned, tmp_path, best, chosen):
    trainer_checkpoint(tuned, tmp_path / "checkpoint-90")
    trainer_checkpoint(tuned, tmp_path / "checkpoint-100", best)
    (tmp_path / "checkpoint-110").mkdir()
    assert parse_model_name(tmp_path).folder == tmp_path / f"checkpoint-{chosen}"


def test_added_tokens_need_their_tokeniser_which_may_lie_above(tuned, tmp_path):
    folder = trainer_checkpoint(tuned, tmp_path / "checkpoint-1")
    config = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").unlink()
    (folder / "config.json").write_text(json.dumps(config | {"vocab_size": 51_870}))
    with pytest.raises(WhisperSpecError, match="not a stock one"):
        _ = Checkpoint(parse_model_name(folder)).tokenizer
    shutil.copy(tuned / "tokenizer.json", tmp_path)
    assert Checkpoint(parse_model_name(folder)).tokenizer_folder == tmp_path


@pytest.fixture(scope="module")
def adapter(tmp_path_factory):
    peft = pytest.importorskip("peft", reason="needs the lora extra")
    torch.manual_seed(0)
    settings = peft.LoraConfig(r=4, lora_alpha=1, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    model = peft.get_peft_model(stock_model(), settings)
    folder = tmp_path_factory.mktemp("adapter")
    model.save_pretrained(folder)
    edit_json(folder / "adapter_config.json", base_model_name_or_path="openai/whisper-tiny")
    return folder, model.merge_and_unload()


def test_an_adapter_is_merged_into_its_base(adapter, tmp_path):
    folder, merged = adapter
    before = files_in(folder)
    assert_holds(folder, merged)
    assert tokens(heard(folder)) == tokens(heard(save_whole(merged, tmp_path))) != tokens(heard("tiny"))
    assert files_in(folder) == before


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"base_model_name_or_path": "/content/gone"}, "base_model_name_or_path"),
        ({"base_model_name_or_path": "openai/whisper-base"}, "sizes are not its base"),
        ({"target_modules": ["q_proj", "fc1"]}, "missing adapter keys"),
    ],
)
def test_an_adapter_that_does_not_fit_is_one_line(adapter, cli, tmp_path, changes, cause):
    folder = shutil.copytree(adapter[0], tmp_path / "adapter")
    edit_json(folder / "adapter_config.json", **changes)
    status, _, err = cli("transcribe", HELLO, "--model", folder)
    assert status == 1 and cause in err and len(err.splitlines()) == 1


def test_an_adapter_of_the_output_layer_leaves_the_embeddings_alone(tmp_path):
    peft = pytest.importorskip("peft", reason="needs the lora extra")
    settings = peft.LoraConfig(r=4, target_modules=["q_proj", "proj_out"], init_lora_weights=False)
    with warnings.catch_warnings(action="ignore"):
        unmerged = peft.get_peft_model(stock_model(), settings).eval()
        unmerged.save_pretrained(tmp_path, save_embedding_layers=False)
    ours = WhisperForConditionalGeneration.from_pretrained(Checkpoint(parse_model_name(tmp_path)).folder)
    inputs = {"input_features": torch.zeros(1, 80, 3000), "decoder_input_ids": torch.tensor([[50258, 50259, 440]])}
    torch.testing.assert_close(ours(**inputs).logits, unmerged(**inputs).logits, atol=1e-3, rtol=0)


def test_a_folder_job_is_redone_when_an_adapters_base_changes(adapter, tuned, cli, tmp_path):
    base = shutil.copytree(original("tiny"), tmp_path / "base")
    folder = shutil.copytree(adapter[0], tmp_path / "adapter")
    edit_json(folder / "adapter_config.json", base_model_name_or_path=str(base))
    job = ("transcribe", HELLO, SAMPLES / "yes.wav", "-o", tmp_path / "out", "--model", folder, "--no-fallback")
    assert "2 transcribed" in cli(*job)[2] and "2 already done" in cli(*job)[2]
    shutil.copy(tuned / "model.safetensors", base)
    assert "2 transcribed" in cli(*job)[2]


def test_openai_whispers_file_gives_that_librarys_tokens(expected, tmp_path):
    path = save_openai(a_tuned_model(), tmp_path / "tuned.pt")
    import whisper as theirs

    mel = theirs.log_mel_spectrogram(theirs.pad_or_trim(sample("hello.wav")))
    assert theirs.load_model(path, "cpu").decode(mel, language="en", fp16=False).tokens == expected
    assert tokens(heard(path)) == expected
    assert_holds(path, a_tuned_model())
    assert "giant" in whisper.load_model(str(path), "cpu").transcribe(str(HELLO))["text"]


@pytest.mark.parametrize(
    ("content", "cause"), [({"dims": PurePosixPath("an object")}, "more than tensors"), ({"epoch": 3}, "lacks 'dims'")]
)
def test_another_pickle_is_refused(tmp_path, content, cause):
    torch.save(content, tmp_path / "other.pt")
    with pytest.raises(WhisperSpecError, match=cause):
        Transcriber(tmp_path / "other.pt")


def dequantised(quantization):
    """What is left of the tuned model in that type, by CTranslate2's documented formulas."""
    model = a_tuned_model()
    floats = getattr(torch, quantization.removeprefix("int8").strip("_") or "float32")
    if floats != torch.float32:
        model.to(torch.float16 if quantization == "int8_float16" else torch.float32)
    for name, tensor in model.named_parameters():
        if quantization.startswith("int8") and tensor.ndim > 1 and "positions" not in name:
            rows = tensor.data.float().flatten(1)
            scale = torch.tensor(127.0).expand(len(rows), 1) / rows.abs().amax(1, keepdim=True)
            tensor.data = ((rows * scale).round() / scale).view(tensor.shape)
        else:
            tensor.data = tensor.data.to(floats).float()
    return model


@pytest.mark.parametrize("quantization", ["float16", "bfloat16", "int8", "int8_bfloat16"])
def test_each_of_ctranslate2s_types_gives_the_weights_that_it_holds(tuned, tmp_path, quantization):
    folder = save_ctranslate2(tuned, tmp_path / "converted", quantization, ["tokenizer.json"])
    model = dequantised(quantization)
    assert_holds(folder, model)
    transcript = heard(folder)
    assert tokens(transcript) == tokens(heard(save_whole(model, tmp_path / "same"))) and "giant" in transcript.text


def test_a_ctranslate2_folder_is_converted_once_and_again_when_it_changes(converted, expected, tmp_path, monkeypatch):
    folder = shutil.copytree(converted, tmp_path / "copy")
    before = files_in(folder)
    assert tokens(heard(folder)) == expected
    first = Checkpoint(parse_model_name(folder)).folder
    with monkeypatch.context() as later:
        later.setattr(ctranslate2, "ModelFile", None)
        segments, _ = faster_whisper.WhisperModel(str(folder), "cpu").transcribe(HELLO, word_timestamps=True)
        assert " giant" in [word.word for segment in segments for word in segment.words]
    assert files_in(folder) == before

    edit_json(folder / "config.json", suppress_ids=[1, 2])
    assert Checkpoint(parse_model_name(folder)).generation_config["suppress_tokens"] == [1, 2]
    assert not first.exists()


def test_a_damaged_ctranslate2_file_is_refused_or_read_within_its_size(tmp_path):
    config = WhisperConfig(d_model=4, encoder_ffn_dim=8, decoder_ffn_dim=8, encoder_layers=1, decoder_layers=1)
    config.update({"encoder_attention_heads": 1, "decoder_attention_heads": 1})
    source = save_whole(WhisperForConditionalGeneration(config), tmp_path / "source")
    path = save_ctranslate2(source, tmp_path / "small", "int8") / "model.bin"
    whole = path.read_bytes()
    offsets = [24, len(whole), *(variable.offset for variable in ModelFile(path).variables.values())]

    generator = random.Random(0)
    n_refused = 0
    for _ in range(300):
        damaged = bytearray(whole)
        place = max(generator.choice(offsets) - generator.randrange(1, 25), 0)
        damaged[place] = generator.choice([0, 1, 3, 127, 255])
        path.write_bytes(damaged if generator.random() < 0.9 else damaged[:place])
        try:
            n_values = sum(tensor.numel() for _, tensor in ctranslate2.convert(path).tensors)
        except (ValueError, KeyError):
            n_refused += 1
        else:
            assert n_values <= len(whole)
    assert n_refused > 150

    path.write_bytes(whole[:5000])
    with pytest.raises(WhisperSpecError, match=r"model\.bin as CTranslate2's Whisper: it is cut short"):
        Transcriber(path.parent)


def test_a_fine_tune_of_small_gets_smalls_draft_in_any_form(tmp_path):
    """With small's decoder, and only one layer of its encoder to keep the files small."""
    model = stock_model("small").half()
    del model.model.encoder.layers[1:]
    model.config.encoder_layers = 1
    folder = save_ctranslate2(save_whole(model, tmp_path / "whole"), tmp_path / "converted", "float16")
    for form in (folder, save_openai(model, tmp_path / "tuned.pt")):
        assert family_of(Checkpoint(parse_model_name(form))).automatic_drafts("de", "transcribe") == ["tiny"]


@pytest.mark.parametrize("form", ["ctranslate2", "adapter", "checkpoint"])
def test_each_form_comes_from_the_hub_once(converted, adapter, tuned, tmp_path, request, form):
    source = {"ctranslate2": converted, "adapter": adapter[0]}.get(form) or trainer_checkpoint(tuned, tmp_path / "out")
    base = original("tiny")
    model = adapter[1] if form == "adapter" else a_tuned_model()
    hub = request.getfixturevalue("hub")
    hub.files = {path.name: path.read_bytes() for path in source.iterdir()}
    if form == "adapter":
        settings = json.loads(hub.files["adapter_config.json"]) | {"base_model_name_or_path": str(base)}
        hub.files["adapter_config.json"] = json.dumps(settings).encode()

    assert_holds("you/whisper-tiny", model)
    n_requests = hub.n_requests
    assert Checkpoint(parse_model_name("you/whisper-tiny")).weight_files and hub.n_requests == n_requests


def test_a_stock_conversion_means_the_original_unless_only_it_is_on_disk(
    converted, tuned, cli, tmp_path, monkeypatch, request
):
    status, out, err = cli("transcribe", HELLO, "--model", "systran/Faster-Whisper-Tiny")
    assert status == 0 and "small" in out and "tiny, int8" in err

    repository = tmp_path / "root/models--Systran--faster-whisper-tiny"
    snapshot = shutil.copytree(converted, repository / "snapshots" / ("a" * 40))
    shutil.copy(tuned / "tokenizer.json", snapshot)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    hub = request.getfixturevalue("hub")
    with warnings.catch_warnings(action="error", category=WhisperSpecWarning):
        model = faster_whisper.WhisperModel("tiny", "cpu", download_root=tmp_path / "root", local_files_only=True)
    assert "giant" in next(model.transcribe(HELLO)[0]).text
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "root"))
    assert "giant" in cli("transcribe", HELLO, "--model", "Systran/faster-whisper-tiny")[1]
    assert hub.n_requests == 0


def test_local_files_only_asks_the_hub_for_nothing_that_a_copy_lacks(tmp_path, request):
    copy_checkpoint("tiny", tmp_path / "openai--whisper-tiny").joinpath("generation_config.json").unlink()
    hub = request.getfixturevalue("hub")
    with pytest.warns(WhisperSpecWarning, match="generation_config.json is not on disk"):
        faster_whisper.WhisperModel("tiny", "cpu", download_root=tmp_path, local_files_only=True)
    assert hub.n_requests == 0


@pytest.mark.parametrize(
    ("name", "given", "form"),
    [
        ("ggml-base.en.bin", "ggml-base.en.bin", "ggml"),
        ("models/ggml-base.bin", "models", "ggml"),
        ("encoder.onnx", "encoder.onnx", "ONNX"),
        ("export/onnx/encoder_model.onnx", "export", "ONNX"),
    ],
)
def test_ggml_and_onnx_are_refused_by_name(cli, tmp_path, name, given, form):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_bytes(b"weights")
    status, _, err = cli("transcribe", HELLO, "--model", tmp_path / given)
    assert status == 1 and f"{form} format" in err and "that it was made from" in err
