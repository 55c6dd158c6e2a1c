import numpy as np
import pytest
import torch

from whisper_spec.backends.kernels import binding, twins
from whisper_spec.backends.kernels.binding import Linear, PackedMemory
from whisper_spec.backends.kernels.packing import GROUP_LIMIT, group_peaks, pack_linear
from whisper_spec.backends.kernels.sketch import SketchedOutput, prepare_sketch


class Kernels:
    """The binding, over tensors, as the twins are."""

    def __init__(self, instruction_set, threads):
        self._kernels = binding.Kernels(instruction_set, threads)

    def __getattr__(self, name):
        def call(*arguments, **keywords):
            arrays = [a.numpy() if torch.is_tensor(a) else a for a in arguments]
            result = getattr(self._kernels, name)(*arrays, **{key: a.numpy() for key, a in keywords.items()})
            return (
                torch.from_numpy(result) if isinstance(result, np.ndarray) else tuple(map(torch.tensor, result or ()))
            )

        return call


@pytest.fixture(params=binding.INSTRUCTION_SETS)
def instruction_set(request):
    torch.manual_seed(0)
    return request.param


@pytest.fixture
def kernels(instruction_set):
    return Kernels(instruction_set, 2)


def test_the_kernels_are_built():
    assert "portable" in binding.INSTRUCTION_SETS


def assert_linear_matches(kernels, x, weight, norm=None, gelu=False, residual=None):
    packed, outputs = pack_linear(weight, torch.randn(len(weight))), len(weight)
    found = kernels.linear(x, Linear(packed, outputs, norm), gelu, residual)
    expected = twins.linear(x, packed, outputs, norm, gelu, residual)
    scale = expected.abs().amax(1, keepdim=True).clamp(min=1)
    row_errors = ((found - expected).abs() / scale).amax(1)
    # An input within rounding of half a level may go to either side, which shifts its row a little.
    assert row_errors.max() < 5e-3
    assert row_errors.median() < 5e-5


@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"),
    [(1, 3, 1), (3, 17, 33), (7, 240, 384), (49, 64, 95), (13, 5120, 70), (101, 1280, 64)],
)
@pytest.mark.parametrize("fused", [False, True])
def test_linear_matches_its_twin(kernels, rows, inputs, outputs, fused):
    extras = (torch.randn(2, inputs), True, torch.randn(rows, outputs)) if fused else ()
    assert_linear_matches(
        kernels, torch.randn(rows, inputs) * 3 + 1, torch.randn(outputs, inputs) / inputs**0.5, *extras
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_linear_does_not_overflow_with_every_input_and_weight_at_its_limit(kernels, sign):
    weight = torch.cat([torch.ones(8, 5120), torch.eye(5120)[:16], (torch.rand(8, 5120) < 0.3).float()]) * sign
    assert_linear_matches(kernels, torch.ones(5, 5120), weight)


def test_linear_takes_zero_tiny_huge_and_outlying_rows(kernels):
    x = torch.randn(6, 96) * torch.tensor([0, 1e-35, 1e-8, 1e30, 1, 1])[:, None]
    x[4, 7], x[5] = 1e4, -x[5].abs()
    weight = torch.randn(40, 96)
    weight[3] = 0
    assert_linear_matches(kernels, x, weight, gelu=True)


def test_linear_is_close_to_the_float_product(kernels):
    x, weight = torch.randn(20, 768), torch.randn(256, 768)
    found = kernels.linear(x, Linear(pack_linear(weight, None), 256, None))
    assert (found - x @ weight.T).norm() / (x @ weight.T).norm() < 0.025


@pytest.mark.parametrize("rows", [5, 401])
def test_feed_forward_gives_the_bits_of_its_two_products(kernels, rows):
    x = torch.randn(rows, 40)
    widen = Linear(pack_linear(torch.randn(150, 40), torch.randn(150)), 150, torch.randn(2, 40))
    narrow = Linear(pack_linear(torch.randn(40, 150), torch.randn(40)), 40, None)
    apart = kernels.linear(kernels.linear(x, widen, True), narrow, False, x)
    assert torch.equal(kernels.feed_forward(x, widen, narrow), apart)


@pytest.mark.parametrize("width", [96, 128])  # with VNNI, only a multiple of 64 has the direct product
def test_a_sketched_output_layer_gives_its_best_logits_exactly_and_the_rest_roughly(instruction_set, width):
    kernels = binding.Kernels(instruction_set, 2)
    weight = torch.randn(6001, width) * 0.2 + torch.randn(width)
    layer = Linear(pack_linear(weight, None), 6001, torch.stack([torch.rand(width) + 0.5, torch.randn(width) * 0.1]))
    states = (torch.randn(3, width) + 5 * (weight[[5, 2000, 4000]] - weight.mean(0))).numpy()
    exact, rough = kernels.linear(states, layer), SketchedOutput(kernels, layer, prepare_sketch(layer))(states)
    assert rough.argmax(1).tolist() == [5, 2000, 4000]
    assert (rough.max(1) == exact.max(1)).all() and (rough[:, -1501:] == exact[:, -1501:]).all()
    assert 0.1 < np.sqrt(((rough - exact) ** 2).mean()) / exact.std(1).mean() < 0.4


def test_packed_groups_stay_within_int16():
    torch.manual_seed(0)
    weight = torch.distributions.StudentT(2.0).sample((300, 200))
    integers = torch.from_numpy(binding.untiled(pack_linear(weight, None).weights))
    assert group_peaks(integers.float()).max() <= GROUP_LIMIT


def test_linear_reads_overlapping_rows(kernels):
    x = torch.randn(12, 10).as_strided((5, 30), (20, 1))
    layer = Linear(pack_linear(torch.randn(9, 30), None), 9, None)
    assert torch.equal(kernels.linear(x, layer), kernels.linear(x.contiguous(), layer))


def attend(kernels, queries, keys_values, heads):
    frames, memory = len(keys_values), PackedMemory(2, heads, queries.shape[1] // heads, len(keys_values) + 5)
    memory.packed[:] = 12345  # what an earlier window left
    kernels.pack(keys_values, memory, 1)
    return kernels.attend(queries, memory, np.array([[1, frames, 0, len(queries)]]))


def float_attend(queries, keys_values, heads, biases=None):
    keys, values = keys_values.unflatten(1, (2, heads, -1)).permute(1, 2, 0, 3)
    return twins.attend(queries[None], keys[None], values[None], biases)[0]


@pytest.mark.parametrize(
    ("count", "frames", "heads", "head_dim"),
    [(1, 1, 1, 16), (5, 17, 3, 48), (13, 1500, 20, 64), (263, 99, 2, 64), (7, 333, 1, 128)],
)
def test_attention_matches_its_twin(kernels, count, frames, heads, head_dim):
    queries, keys_values = torch.randn(count, heads * head_dim) * 2, torch.randn(frames, 2 * heads * head_dim)
    found = attend(kernels, queries, keys_values, heads)
    torch.testing.assert_close(found, float_attend(queries, keys_values, heads), atol=6e-3, rtol=0)


@pytest.mark.parametrize(("query", "value"), [(0, 0), (0, 1), (1e4, -1e4), (-1e4, 1e-20)])
def test_attention_does_not_overflow_with_everything_at_its_limit(kernels, query, value):
    found = attend(kernels, torch.full((3, 128), float(query)), torch.full((1500, 256), float(value)), 1)
    torch.testing.assert_close(found, torch.full_like(found, value), rtol=2e-3, atol=0)


def test_attention_follows_one_dominant_key(kernels):
    keys_values = torch.randn(100, 128)
    found = attend(kernels, keys_values[[99, 0], :64] * 1000, keys_values, 1)
    torch.testing.assert_close(found, keys_values[[99, 0], 64:], atol=2e-3, rtol=0)


def attend_with_merged(kernels, queries, keys_values, merged, log_counts):
    heads, n_merged = log_counts.shape
    memory = PackedMemory(2, heads, queries.shape[1] // heads, len(keys_values), n_merged)
    memory.packed[:] = 12345
    memory.log_counts[0] = 50  # another row's
    memory.log_counts[1] = log_counts.numpy()
    kernels.pack(keys_values, memory, 1, merged)
    return kernels.attend(queries, memory, np.array([[1, n_merged + len(keys_values), 0, len(queries)]]))


@pytest.mark.parametrize("merged_gain", [0.1, 10])
@pytest.mark.parametrize(("n_merged", "frames"), [(16, 1), (64, 37), (32, 48)])
def test_merged_keys_are_packed_as_if_they_were_the_first_frames(kernels, n_merged, frames, merged_gain):
    merged = torch.randn(n_merged, 192) * merged_gain
    keys_values = torch.randn(frames, 288)[:, 96:]  # with gaps, as beside the queries
    apart, together = PackedMemory(1, 3, 32, frames, n_merged), PackedMemory(1, 3, 32, n_merged + frames)
    kernels.pack(keys_values, apart, 0, merged)
    kernels.pack(torch.cat([merged, keys_values]), together, 0)
    np.testing.assert_array_equal(apart.packed, together.packed)
    np.testing.assert_array_equal(apart.scales, together.scales)


@pytest.mark.parametrize(
    ("count", "frames", "n_merged", "heads", "head_dim"),
    [(1, 1, 16, 1, 16), (5, 17, 64, 3, 48), (13, 1500, 64, 20, 64), (263, 96, 32, 2, 64), (7, 333, 64, 1, 128)],
)
def test_attention_with_counts_matches_its_twin(kernels, count, frames, n_merged, heads, head_dim):
    queries = torch.randn(count, heads * head_dim) * 2
    merged, keys_values = torch.randn(n_merged + frames, 2 * heads * head_dim).split([n_merged, frames])
    log_counts = torch.randint(1, 200, (heads, n_merged)).log()
    log_counts[:, ::5] = -1e4  # a count of none
    found = attend_with_merged(kernels, queries, keys_values, merged, log_counts)
    biases = torch.cat([log_counts, torch.zeros(heads, frames)], dim=1)[None, :, None]
    expected = float_attend(queries, torch.cat([merged, keys_values]), heads, biases)
    torch.testing.assert_close(found, expected, atol=6e-3, rtol=0)


@pytest.mark.parametrize(("log_count", "expected"), [(7.3, 1.0), (-1e4, -1.0)])
def test_a_dominant_merged_key_takes_all_the_attention_unless_its_count_is_none(kernels, log_count, expected):
    queries, log_counts = torch.full((3, 64), 20.0), torch.full((1, 16), log_count)
    found = attend_with_merged(kernels, queries, -torch.ones(37, 128), torch.ones(16, 128), log_counts)
    torch.testing.assert_close(found, torch.full_like(found, expected), atol=2e-3, rtol=0)


@pytest.mark.parametrize(("query", "value"), [(0, 1), (1e4, -1e4), (1e4, 1e4), (-1e4, 1e-20)])
def test_attention_with_counts_does_not_overflow_with_everything_at_its_limit(kernels, query, value):
    merged, keys_values = torch.full((1564, 256), float(value)).split([64, 1500])
    queries, log_counts = torch.full((3, 128), float(query)), torch.full((1, 64), 3.0)
    found = attend_with_merged(kernels, queries, keys_values, merged, log_counts)
    torch.testing.assert_close(found, torch.full_like(found, value), rtol=2e-3, atol=0)


def test_attention_with_counts_has_the_same_bits_alone_or_in_a_crowd(instruction_set):
    alone, crowd = Kernels(instruction_set, 1), Kernels(instruction_set, 5)
    queries = torch.randn(61, 128)
    memory = (torch.randn(150, 256), torch.randn(64, 256), torch.rand(2, 64) * 5)
    one_by_one = torch.cat([attend_with_merged(alone, row, *memory) for row in queries.split(1)])
    assert torch.equal(attend_with_merged(crowd, queries, *memory), one_by_one)


@pytest.mark.parametrize(
    ("merged", "message"),
    [
        (torch.zeros(16, 64), "do not fit"),
        (torch.zeros(17, 32), "no room"),
        (torch.zeros(16, 64)[:, :32], None),
        (torch.zeros(16, 32).double(), None),
        (torch.zeros(16 * 32), None),
    ],
    ids=["too wide", "too many", "with gaps", "float64", "flat"],
)
def test_merged_keys_of_a_wrong_shape_are_refused(kernels, merged, message):
    with pytest.raises(ValueError, match=message):
        kernels.pack(torch.randn(16, 32), PackedMemory(1, 1, 16, 16, 16), 0, merged)


@pytest.mark.parametrize(
    ("counts_shape", "n_keys", "message"),
    [
        ((1, 2, 16), 32, "counts do not fit"),
        ((2, 1, 16), 32, "counts do not fit"),
        ((2, 2, 8), 32, "counts do not fit"),
        ((2, 32), 32, None),
        ((2, 2, 16), 16, "out of range"),
        ((2, 2, 48), 32, "out of range"),
        ((2, 2, 16), 33, "out of range"),
    ],
)
def test_counts_that_do_not_fit_the_memory_or_the_span_are_refused(kernels, counts_shape, n_keys, message):
    memory = PackedMemory(2, 2, 16, 16, 16)
    memory.log_counts = np.zeros(counts_shape, np.float32)
    with pytest.raises(ValueError, match=message):
        kernels.attend(torch.randn(2, 32), memory, np.array([[1, n_keys, 0, 2]]))


@pytest.mark.parametrize(("heads", "head_dim", "width", "gain"), [(1, 16, 4, 1), (3, 64, 37, 1), (20, 64, 448, 30)])
def test_self_attention_matches_its_twin(kernels, heads, head_dim, width, gain):
    rows, slots = np.array([0, 0, 2]), np.array([width - 2, width - 1, 1])
    qkv, cache = torch.randn(3, 3 * heads * head_dim) * gain, torch.randn(2, 3, heads, width, head_dim)
    visible = (torch.rand(3, width) < 0.7).numpy() | (np.arange(width) == slots[:, None])
    keys, values = cache.clone()
    found = kernels.self_attend(qkv, *cache, rows, slots, visible)

    queries = twins.store(qkv, keys, values, torch.tensor(rows), torch.tensor(slots))
    expected = twins.attend(queries[:, None], keys[rows], values[rows], torch.tensor(visible)[:, None, None])
    torch.testing.assert_close(found, expected[:, 0], atol=2e-4 * gain, rtol=0)
    assert torch.equal(cache, torch.stack([keys, values]))


@pytest.mark.parametrize("vocab", [23, 1001, 51_866])
@pytest.mark.parametrize(("gain", "sampled"), [(3, False), (3, True), (3e4, False), (0, False)])
def test_pick_matches_its_twin(kernels, vocab, gain, sampled):
    cut = vocab - vocab // 4
    ranges = [
        (0, vocab, vocab, vocab),
        (0, 0, cut, cut + 3),
        (0, cut - 1, cut, vocab),
        (0, cut, vocab - 2, vocab),
        (cut - 4, cut, cut, vocab),
    ]
    allowed = torch.tensor([(bias, *bounds) for bounds in ranges for bias in (0, 1)] * 3)
    logits, biases = torch.randn(len(allowed), vocab) * gain, torch.zeros(2, vocab)
    biases[1, ::3] = -torch.inf
    noise = torch.randn_like(logits) * 3 if sampled else None
    tokens, logprobs = kernels.pick(logits, biases, allowed, noise)
    expected_tokens, expected_logprobs = twins.pick(logits, biases, allowed, noise)
    assert torch.equal(tokens, expected_tokens)
    torch.testing.assert_close(logprobs, expected_logprobs, atol=1e-4, rtol=0)


@pytest.mark.parametrize("sampled", [False, True])
def test_pick_counts_the_bias_in_the_log_probability(kernels, sampled):
    logits, biases = torch.randn(4, 100), torch.randn(1, 100) * 3
    allowed = torch.tensor([(0, 0, 100, 100, 100)] * 4)
    noise = torch.randn_like(logits) if sampled else None
    tokens, logprobs = kernels.pick(logits, biases, allowed, noise)
    expected = (logits + biases).log_softmax(1)[range(4), tokens]
    torch.testing.assert_close(logprobs, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("threads", [1, 2, 5, 64])
def test_a_row_has_the_same_bits_alone_or_in_a_crowd_on_any_number_of_threads(instruction_set, threads):
    alone, crowd = Kernels(instruction_set, 1), Kernels(instruction_set, threads)
    x, keys_values = torch.randn(61, 128), torch.randn(150, 256)
    layer = Linear(pack_linear(torch.randn(200, 128), torch.randn(200)), 200, torch.randn(2, 128))
    assert torch.equal(crowd.linear(x, layer, True), torch.cat([alone.linear(row, layer, True) for row in x.split(1)]))
    one_by_one = torch.cat([attend(alone, row, keys_values, 2) for row in x.split(1)])
    assert torch.equal(attend(crowd, x, keys_values, 2), one_by_one)


def test_wrong_shapes_and_indices_are_refused(kernels):
    layer, memory = Linear(pack_linear(torch.randn(8, 32), None), 8, None), PackedMemory(1, 1, 16, 16)
    cache, one = torch.zeros(2, 1, 1, 4, 16), np.array([0])
    for call in (
        lambda: kernels.linear(torch.randn(2, 64), layer),
        lambda: kernels.linear(torch.randn(2, 32).double(), layer),
        lambda: kernels.linear(torch.randn(32, 2).T, layer),
        lambda: kernels.linear(torch.randn(2, 32), layer, residual=torch.randn(1, 8)),
        lambda: kernels.pack(torch.randn(17, 32), memory, 0),
        lambda: kernels.pack(torch.randn(16, 32), memory, 1),
        lambda: kernels.attend(torch.randn(2, 16), memory, np.array([[0, 16, 0, 3]])),
        lambda: kernels.attend(torch.randn(2, 16), memory, np.array([[0, 17, 0, 2]])),
        lambda: kernels.self_attend(torch.randn(1, 48), *cache, one, one + 4, np.ones((1, 4), bool)),
        lambda: kernels.self_attend(torch.randn(1, 48), *cache, one, one, np.ones((1, 5), bool)),
        lambda: kernels.pick(torch.randn(1, 9), torch.zeros(1, 9), torch.tensor([[0, 0, 9, 9, 10]]), None),
        lambda: Kernels("no-such-set", 1).linear(torch.randn(2, 32), layer),
    ):
        with pytest.raises(ValueError):
            call()


def test_keys_that_each_count_once_give_the_bits_of_keys_with_no_counts(kernels):
    queries, keys_values = torch.randn(9, 128), torch.randn(150, 256)
    counted = attend_with_merged(kernels, queries, keys_values[32:], keys_values[:32], torch.zeros(2, 32))
    assert torch.equal(counted, attend(kernels, queries, keys_values, 2))


def test_self_attention_has_the_same_bits_when_threads_share_a_head(instruction_set):
    rows, slots = np.array([0, 0, 1, 2, 2, 4]), np.array([3, 4, 0, 1, 2, 5])
    qkv, cache = torch.randn(6, 3 * 128), torch.randn(2, 5, 2, 6, 64)
    visible = np.arange(6) <= slots[:, None]
    one, many = (Kernels(instruction_set, n).self_attend(qkv, *cache.clone(), rows, slots, visible) for n in (1, 8))
    assert torch.equal(one, many)
