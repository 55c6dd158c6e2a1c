import subprocess
import sys

import pytest
import torch
import transformers
from torch.nn.functional import scaled_dot_product_attention

from tests.support.layouts import LAYOUTS, inputs_of, layout_folder, processor_of, random_model
from tests.support.speech import RATE, sample
from whisper_spec.backends.hardware import CPU
from whisper_spec.backends.kernels import packing
from whisper_spec.backends.transformers.int8 import KernelAttention
from whisper_spec.backends.transformers.loading import load_model
from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.checkpoints.checkpoint import Checkpoint

GROWTH = """
import sys, torch, transformers, psutil
from whisper_spec.backends.hardware import CPU
from whisper_spec.backends.transformers.loading import load_model
from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.checkpoints.checkpoint import Checkpoint

transformers.MoonshineForConditionalGeneration
before = psutil.Process().memory_info().rss
checkpoint = Checkpoint(parse_model_name(sys.argv[1]))
model = load_model(transformers.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING, checkpoint, "int8", CPU, 1)
model(torch.randn(1, 4000), decoder_input_ids=torch.tensor([[1]]))
with open("/proc/self/status") as status:
    print(next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM")) - before)
"""


def in_int8(folder):
    checkpoint = Checkpoint(parse_model_name(folder))
    return load_model(transformers.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING, checkpoint, "int8", CPU, 1)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("stored_as", [torch.float32, torch.bfloat16])
def test_no_linear_layer_stays_in_float_and_the_logits_stay_near(tmp_path, layout, stored_as):
    model = random_model(layout)
    for weight in model.parameters():
        weight.data *= 0.3 if weight.ndim > 1 else 1  # or the network would be chaotic
    model.to(stored_as).save_pretrained(tmp_path)
    inputs = inputs_of(processor_of(layout, tmp_path), sample("hello.wav")[:RATE])
    inputs.pop("audio_chunk_index", None)
    inputs["decoder_input_ids"] = torch.arange(20, 30)[None]
    quantised = in_int8(tmp_path)

    expected, found = model.float()(**inputs).logits, quantised(**inputs).logits
    assert 0 < (found - expected).std() < 0.1 * expected.std()
    assert not any(isinstance(module, torch.nn.Linear) for module in quantised.modules())
    assert not any(getattr(module, "kernel_size", None) == (1,) for module in quantised.get_encoder().modules())


def test_a_second_load_packs_nothing_and_gives_the_same_bits(tmp_path, monkeypatch):
    folder = layout_folder("canary", tmp_path)
    inputs = {"input_features": torch.randn(1, 50, 128), "decoder_input_ids": torch.tensor([[4, 20]])}
    expected = in_int8(folder)(**inputs).logits
    monkeypatch.delattr(packing, "pack_linear")
    assert torch.equal(in_int8(folder)(**inputs).logits, expected)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's record of peak memory")
def test_loading_takes_little_more_memory_than_the_int8_weights(tmp_path):
    config = transformers.MoonshineConfig(
        vocab_size=99,
        hidden_size=512,
        intermediate_size=1024,
        encoder_num_hidden_layers=72,
        decoder_num_hidden_layers=1,
    )
    with torch.device("meta"):
        model = transformers.MoonshineForConditionalGeneration(config)
    for weight in model.to_empty(device="cpu").parameters():
        weight.data.fill_(0.01)
    model.save_pretrained(tmp_path)
    run = subprocess.run([sys.executable, "-c", GROWTH, tmp_path], capture_output=True, check=True)
    assert int(run.stdout) < 1.9 * model.num_parameters(), "float32 takes 4 bytes a weight"


@pytest.mark.parametrize("options", [{}, {"scale": 0.1}, {"is_causal": True}, {"attn_mask": torch.eye(37) > 0}])
def test_attention_on_the_kernels_equals_torchs_and_leaves_a_mask_to_it(options):
    torch.manual_seed(0)
    queries, keys, values = torch.randn(3, 2, 3, 37, 32)
    expected = scaled_dot_product_attention(queries, keys, values, **options)
    with KernelAttention(1):
        found = scaled_dot_product_attention(queries, keys, values, **options)
    torch.testing.assert_close(found, expected, atol=0.03, rtol=0)
    assert torch.equal(found, expected) == bool(options.keys() - {"scale"})
