"""The AMX body: on a C model of the tile instructions everywhere, and on the hardware where there is some."""

from pathlib import Path

import numpy as np
import pytest
import torch

from whisper_spec import WhisperSpecWarning
from whisper_spec.backends.kernels import binding, instruction_set, twins
from whisper_spec.backends.kernels.binding import TILE_BODIES, Kernels, Linear, PackedMemory
from whisper_spec.backends.kernels.packing import pack_linear


@pytest.fixture(params=TILE_BODIES)
def body(request):
    if request.param not in binding.INSTRUCTION_SETS:
        pytest.skip("needs a processor with AMX")
    torch.manual_seed(0)
    return request.param


def test_a_processor_that_has_tiles_uses_them():
    cpuinfo = Path("/proc/cpuinfo")
    if not cpuinfo.is_file() or not {"amx_int8", "amx_bf16", "avx512_bf16"} <= set(cpuinfo.read_text().split()):
        pytest.skip("needs a processor with AMX")
    if "amx" not in binding.INSTRUCTION_SETS:
        pytest.skip("the system does not allow the tiles")
    assert instruction_set._checked("amx") == binding.INSTRUCTION_SETS[0] == "amx"


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"),
    [(1, 3, 1), (16, 256, 32), (17, 240, 70), (33, 384, 95), (129, 520, 64), (300, 1280, 33), (5, 5120, 64)],
)
def test_products_have_the_bits_of_the_vector_body(body, rows, inputs, outputs, threads):
    x, residual = torch.randn(rows, inputs).numpy(), torch.randn(rows, outputs).numpy()
    layer = Linear(pack_linear(torch.randn(outputs, inputs), torch.randn(outputs)), outputs, torch.randn(2, inputs))
    on_tiles, on_vectors = (
        Kernels(name, threads).linear(x, layer, True, residual) for name in (body, TILE_BODIES[body])
    )
    np.testing.assert_array_equal(on_tiles, on_vectors)


def test_feed_forward_has_the_bits_of_the_vector_body(body):
    x = torch.randn(600, 40).numpy()
    widen = Linear(pack_linear(torch.randn(300, 40), None), 300, None)
    narrow = Linear(pack_linear(torch.randn(40, 300), None), 40, None)
    on_tiles, on_vectors = (Kernels(name, 2).feed_forward(x, widen, narrow) for name in (body, TILE_BODIES[body]))
    np.testing.assert_array_equal(on_tiles, on_vectors)


def attend(kernels, queries, keys_values, log_counts):
    heads, n_counted = log_counts.shape
    memory = PackedMemory(2, heads, queries.shape[1] // heads, len(keys_values) - n_counted, n_counted)
    memory.is_encoders = True
    memory.packed[:] = -1  # as bfloat16, not a number
    memory.log_counts[1] = log_counts.numpy()
    kernels.pack(keys_values.numpy(), memory, 1)
    return torch.from_numpy(kernels.attend(queries.numpy(), memory, np.array([[1, len(keys_values), 0, len(queries)]])))


@pytest.mark.parametrize(
    ("count", "n_keys", "n_counted", "heads", "head_dim"),
    [(1, 1, 0, 1, 16), (33, 17, 16, 3, 48), (70, 1500, 96, 2, 64), (263, 112, 64, 2, 64), (7, 333, 0, 1, 128)],
)
def test_the_encoders_attention_matches_its_twin(body, count, n_keys, n_counted, heads, head_dim):
    queries, keys_values = torch.randn(count, heads * head_dim) * 2, torch.randn(n_keys, 2 * heads * head_dim)
    log_counts = torch.randint(1, 200, (heads, n_counted)).log()
    log_counts[:, ::5] = -1e4
    found = attend(Kernels(body, 2), queries, keys_values, log_counts)

    keys, values = keys_values.unflatten(1, (2, heads, -1)).permute(1, 2, 0, 3)
    biases = torch.cat([log_counts, torch.zeros(heads, n_keys - n_counted)], dim=1)[None, :, None]
    expected = twins.attend(queries[None], keys[None], values[None], biases)[0]
    torch.testing.assert_close(found, expected, atol=0.04, rtol=0)
    assert (found - expected).norm() / expected.norm() < 0.01


def test_the_encoders_attention_has_the_same_bits_alone_or_in_a_crowd(body):
    queries, memory = torch.randn(70, 128), (torch.randn(150, 256), torch.rand(2, 64) * 5)
    one_by_one = torch.cat([attend(Kernels(body, 1), row, *memory) for row in queries.split(1)])
    assert torch.equal(attend(Kernels(body, 7), queries, *memory), one_by_one)


@pytest.mark.parametrize("broken", [None, "linear", "attend"])
def test_a_body_that_fails_its_self_check_gives_way_to_the_vectors(body, monkeypatch, broken):
    def with_wrong_tiles(kernels, *arguments):
        return original(kernels, *arguments) * (1.5 if kernels._setup[0] == body else 1)

    monkeypatch.setenv("WHISPER_SPEC_KERNELS", body)
    monkeypatch.setattr(instruction_set, "_checked", instruction_set._checked.__wrapped__)
    if not broken:
        assert instruction_set.chosen_instruction_set() == body
        return
    original = getattr(Kernels, broken)
    monkeypatch.setattr(Kernels, broken, with_wrong_tiles)
    with pytest.warns(WhisperSpecWarning, match="self-check"):
        assert instruction_set.chosen_instruction_set() == TILE_BODIES[body]
