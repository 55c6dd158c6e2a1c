import numpy as np
import pytest
import torch

from whisper_spec.backends.kernels import twins
from whisper_spec.backends.kernels.backend import KernelOperations
from whisper_spec.backends.kernels.binding import INSTRUCTION_SETS, TILE_BODIES, Kernels, PackedMemory
from whisper_spec.backends.network.operations import Heads, Padding
from whisper_spec.backends.torch.operations import TorchOperations

KEY_DIMS, HEAD_DIM = [2, 64, 12, 36, 16, 46, 4], 64
KEY_WIDTH, WIDTH = sum(KEY_DIMS), len(KEY_DIMS) * HEAD_DIM


def attend(name, qkv, frames, table=None, log_counts=None, threads=2):
    operations = TorchOperations("float32", torch.device("cpu"))
    if name != "torch":
        operations = KernelOperations(Kernels(name, threads))
    padding = None
    if log_counts is not None:
        padding = Padding(None if table is None else operations.array(table), operations.array(log_counts))
    heads = Heads(KEY_DIMS, HEAD_DIM, operations)
    return torch.as_tensor(operations.attend_frames(operations.array(qkv), heads, frames, padding))


def head_by_head(qkv, table, log_counts):
    queries, keys, values = qkv.split([KEY_WIDTH, KEY_WIDTH, WIDTH], dim=1)
    heads = zip(queries.split(KEY_DIMS, 1), keys.split(KEY_DIMS, 1), values.split(HEAD_DIM, 1), strict=True)
    for head, (query, key, value) in enumerate(heads):
        if table is not None:
            table_key, table_value = table.unflatten(1, (2, -1, HEAD_DIM))[:, :, head].unbind(1)
            key, value = torch.cat([table_key[:, : KEY_DIMS[head]], key]), torch.cat([table_value, value])
        biases = torch.zeros(1, len(key))
        if log_counts is not None:
            biases[0, : log_counts.shape[1]] = log_counts[head]
        scaled = query * (KEY_DIMS[head] / HEAD_DIM) ** 0.5
        yield twins.attend(scaled[None], key[None, None], value[None, None], biases)[0]


@pytest.mark.parametrize(("frames", "padding"), [(1, None), (263, None), (37, "table"), (101, "sampled")])
@pytest.mark.parametrize("name", [*INSTRUCTION_SETS, "torch"])
def test_heads_with_narrow_keys_match_their_twin(name, frames, padding):
    torch.manual_seed(0)
    qkv = torch.randn(frames, 2 * KEY_WIDTH + WIDTH)
    qkv[:, :KEY_WIDTH] *= 3
    table = torch.randn(32, 2 * WIDTH) if padding == "table" else None
    log_counts = torch.rand(len(KEY_DIMS), 32) * 4 if padding else None
    expected = torch.cat(list(head_by_head(qkv, table, log_counts)), dim=1)
    found = attend(name, qkv, frames, table, log_counts)
    torch.testing.assert_close(found, expected, atol=0.05 if name in TILE_BODIES else 6e-3, rtol=0)


@pytest.mark.parametrize("name", INSTRUCTION_SETS)
def test_a_narrow_head_has_the_same_bits_in_any_batch_on_any_threads_and_beside_any_head(name):
    torch.manual_seed(0)
    qkv = torch.randn(3 * 70, 2 * KEY_WIDTH + WIDTH)
    alone = torch.cat([attend(name, window, 70, threads=1) for window in qkv.split(70)])
    assert torch.equal(attend(name, qkv, 70, threads=5), alone)

    qkv[:, KEY_DIMS[0] : KEY_WIDTH] *= 1000
    qkv[:, KEY_WIDTH + KEY_DIMS[0] : 2 * KEY_WIDTH] *= 1000
    assert torch.equal(attend(name, qkv, 70)[:, :HEAD_DIM], alone[:, :HEAD_DIM])


@pytest.mark.parametrize("key_starts", [[0, 8], [0, 8, 16, 24], [2, 8, 16], [0, 0, 16], [0, 3, 16], [0, 18, 20], []])
def test_key_columns_that_do_not_fit_the_heads_are_refused(key_starts):
    kernels, memory = Kernels("portable", 1), PackedMemory(1, 2, 16, 16)
    memory.key_starts = np.array(key_starts, np.int64)
    key_width = max(key_starts, default=0)
    with pytest.raises(ValueError, match="keys"):
        kernels.pack(np.zeros((16, key_width + 32), np.float32), memory, 0)
    with pytest.raises(ValueError, match="keys"):
        kernels.attend(np.zeros((1, key_width), np.float32), memory, np.array([[0, 16, 0, 1]]))


def test_rows_of_another_width_than_the_heads_are_refused():
    kernels, memory = Kernels("portable", 1), PackedMemory(1, 2, 16, 16)
    memory.key_starts = np.array([0, 4, 12], np.int64)
    with pytest.raises(ValueError, match="do not fit"):
        kernels.pack(np.zeros((16, 43), np.float32), memory, 0)
    with pytest.raises(ValueError, match="do not fit"):
        kernels.attend(np.zeros((1, 8), np.float32), memory, np.array([[0, 16, 0, 1]]))
