"""bincount and bincount_add_."""

import contextlib
import math
from math import inf, nan

import numpy as np
import oracles
import pytest
import torch
from PIL import Image
from support import FLOATS, IDS, INTEGERS, LAYOUTS, assert_identical, check, draw_ids, tidy, values
from torch.testing import assert_close

import torch_trt_ops as ops

# (rows, length, bins): between them they reach each GPU strategy and each CPU split.
SHAPES = [
    (1, 1, 1),
    (1, 512, 256),
    (1, 1000, 5_000_011),
    (2, 30_001, 3_000_017),
    (1, 65_536, 128),
    (1, 70_001, 3000),
    (1, 100_003, 300_007),
    (1, 3_000_017, 7),
    (1, 3_000_017, 22_500),
    (1, 3_000_017, 128_256),
    (1, 2_000_003, 9_000_001),
    (3, 700_001, 100),
    (3, 700_001, 200_003),
    (5, 50_001, 70_001),
    (150, 4096, 32_000),
    (700, 1001, 19),
    (30_011, 9, 5),
    (30_011, 1, 70),
]
each_shape = pytest.mark.parametrize(("rows", "length", "bins"), SHAPES)


@each_shape
@pytest.mark.parametrize("kind", ["uniform", "skewed", "constant", "runs", "sorted", "padded"])
def test_counts_and_sums(rows, length, bins, kind, device):
    x = draw_ids(kind, rows, length, bins)
    check("bincount", device, x, size=bins, batch_dims=1)
    check("bincount", device, x.int(), values(x.shape), size=bins, batch_dims=1)


@each_shape
def test_options(rows, length, bins, device):
    x = draw_ids("skewed", rows, length, bins).to(device)
    counts = oracles.bincount(x.cpu(), size=bins, batch_dims=1)
    for dtype in (torch.int32, torch.int64, torch.float32, torch.float64):
        options = {"size": bins, "batch_dims": 1, "dtype": dtype}
        assert_identical(ops.bincount(x, **options), counts.to(dtype))
        assert_identical(ops.bincount(x, **options, binary=True), (counts > 0).to(dtype))
        assert_identical(ops.bincount(x, **options, cumulative=True), counts.cumsum(1).to(dtype))
        running = torch.full(counts.shape, 5, dtype=dtype, device=device)
        assert_identical(ops.bincount_add_(running, x), (counts + 5).to(dtype))
    check("bincount", device, x, size=bins, batch_dims=1, binary=True, dtype=torch.bool)
    check("bincount", device, x, size=bins, batch_dims=1, binary=True, cumulative=True)


@each_shape
def test_weighted_options(rows, length, bins, device):
    x, weights = draw_ids("skewed", rows, length, bins), values((rows, length), torch.float64)
    sums = check("bincount", device, x, weights, size=bins, batch_dims=1)
    check("bincount", device, x, weights.abs().float(), size=bins, batch_dims=1, cumulative=True)
    for dtype in (torch.float32, torch.float64):
        running = torch.ones_like(sums, dtype=dtype)
        assert_close(
            ops.bincount_add_(running, x.to(device), weights.to(device)), (sums + 1).to(dtype)
        )


@each_shape
def test_deterministic_sums_repeat(rows, length, bins, device, deterministic):
    x = draw_ids("skewed", rows, length, bins).to(device)
    weights = values((rows, length), torch.float64).to(device)
    for cumulative in (False, True):
        options = {"size": bins, "batch_dims": 1, "cumulative": cumulative}
        first = check("bincount", device, x, weights, **options)
        assert all(torch.equal(ops.bincount(x, weights, **options), first) for _ in range(3))


@pytest.mark.parametrize("dtype", IDS, ids=str)
@pytest.mark.parametrize("bins", [100, 256, 30_000, 65_536])
@pytest.mark.parametrize("layout", ["contiguous", "offset", "stepped"])
def test_long_rows_of_every_id_dtype(dtype, bins, layout, device):
    x = values((2, 600_001), dtype, -500, 70_000)
    check("bincount", device, x, size=bins, batch_dims=1, layout=LAYOUTS[layout])


@pytest.mark.parametrize("dtype", FLOATS + IDS, ids=str)
def test_every_weight_dtype(dtype, device):
    x, weights = values((999,), torch.int32, 0, 9), values((999,), dtype, 0, 100)
    for result in (None, *FLOATS):
        check("bincount", device, x, weights, size=9, dtype=result)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("length", [0, 1, 33, 1_000_003])
def test_without_size_is_torch_bincount(dtype, length, device):
    for position in {0, length // 2, length - 1}:
        x = LAYOUTS["offset"](values((length,), dtype, 0, 50).to(device))
        x[position : position + 1] = 99
        for minlength in (0, 7, 200):
            assert_close(
                ops.bincount(x, minlength=minlength), torch.bincount(x, minlength=minlength)
            )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_without_size_in_batches(layout, device):
    check(
        "bincount",
        device,
        values((5, 7, 99), torch.int16, 0, 9999),
        batch_dims=1,
        layout=LAYOUTS[layout],
    )


@pytest.mark.parametrize(
    ("ids", "dtype", "options", "expected"),
    [
        ([-1, 0, 3, 4, 3], torch.int64, {"size": 4}, [1, 0, 0, 2]),
        ([2**32 + 1, 1], torch.int64, {"size": 4}, [0, 1, 0, 0]),
        ([0, 255, 255], torch.uint8, {"size": 256}, [1, *[0] * 254, 2]),
        ([-1, -128, 127], torch.int8, {"size": 256}, [*[0] * 127, 1, *[0] * 128]),
        (range(65536), torch.int32, {"size": 65536}, [1] * 65536),
        ([[0, 1, 1], [2, 2, 3]], torch.int64, {"size": 3, "batch_dims": 1}, [[1, 2, 0], [0, 0, 2]]),
        ([1, 0], torch.int64, {"size": 2, "batch_dims": 1}, [[0, 1], [1, 0]]),
        ([[], []], torch.int64, {"size": 1, "batch_dims": 1}, [[0], [0]]),
        ([1, 2], torch.int64, {"size": 0}, []),
        (2, torch.int64, {}, [0, 0, 1]),
    ],
)
def test_known_counts(ids, dtype, options, expected, device):
    assert (
        ops.bincount(torch.tensor(ids, dtype=dtype, device=device), **options).tolist() == expected
    )


@pytest.fixture(params=["default", "deterministic"])
def both_modes(request):
    if request.param == "deterministic":
        request.getfixturevalue("deterministic")


@contextlib.contextmanager
def cpu_threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def test_short_rows_with_little_scratch_for_each_thread():
    x = torch.randint(2000, (4, 3))
    with cpu_threads(512):
        sums = ops.bincount(x, torch.ones(4, 3), size=2000, dtype=torch.half, batch_dims=1)
    assert_identical(sums, oracles.bincount(x, size=2000, batch_dims=1).half())


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize("kind", ["uniform", "skewed", "constant", "padded"])
def test_threads_share_rows_of_sorted_ids(kind, dtype):
    x = draw_ids(kind, 2, 200_003, 150_001).sort().values.to(dtype)
    options = {"size": 150_001, "batch_dims": 1}
    with cpu_threads(3):
        counts = check("bincount", "cpu", x, **options)
        check("bincount", "cpu", x, **options, binary=True, dtype=torch.bool)
        check("bincount", "cpu", x, values(x.shape), **options)
        assert_identical(ops.bincount_add_(torch.ones_like(counts), x), counts + 1)


@pytest.mark.parametrize("row", [0, 1])
@pytest.mark.parametrize("place", [1, 511, 512, 513, 32_767, 32_768, 32_769, 200_002])
def test_ids_that_fall_only_once(row, place):
    x = torch.arange(200_003).repeat(2, 1)
    x[row] = x[row].roll(place)
    with cpu_threads(3):
        assert ops.bincount(x, size=200_003, batch_dims=1).eq(1).all()


def test_running_sums_of_sorted_ids_over_several_pieces():
    ids = draw_ids("sorted", 1, 3_000_000, 9_000_000)
    with cpu_threads(2):
        check("bincount", "cpu", ids, values(ids.shape), size=9_000_000, cumulative=True)


def test_sparse_sums_do_not_stall(device):
    weights = torch.tensor([2.0**24, *[1] * 8], device=device)
    sums = ops.bincount(torch.full((9,), 7, device=device), weights, size=1000)
    assert sums[7] == 2**24 + 8 and sums.count_nonzero() == 1


def crowded_among_many_bins(kind, length, bins):
    """Fewer ids than bins, of which a few take most."""
    if kind == "alternating":
        return torch.arange(length) % 3 * (bins // 3)
    return draw_ids(kind, 1, length, bins)[0]


@pytest.mark.parametrize("kind", ["alternating", "skewed", "constant", "runs"])
@pytest.mark.parametrize(("rows", "length"), [(1, 300), (1, 200_003), (300, 41)])
def test_sums_over_many_bins_do_not_stall(kind, rows, length, device):
    """Bins that are hit start at 2^24, where float32 cannot add 1."""
    x = crowded_among_many_bins(kind, length, 2 * length)
    x = torch.cat([x.unique(), x]).repeat(rows, 1)
    weights = torch.ones(x.shape)
    weights[:, :-length] = 2**24
    options = {"size": 2 * length, "batch_dims": 1}
    sums = ops.bincount(x.to(device), weights.to(device), **options).cpu()
    assert_close(sums, oracles.bincount(x, weights, **options), rtol=2**-22, atol=0)


@pytest.mark.parametrize("kind", ["alternating", "skewed", "constant", "runs", "padded"])
@pytest.mark.parametrize("weighting", ["signed", "equal", "mostly_zero", "any_magnitude"])
def test_sums_over_many_bins_keep_the_documented_bound(kind, weighting, device):
    length, bins = 1_000_003, 2_000_000
    x, noise = crowded_among_many_bins(kind, length, bins), values((length,))
    weights = {
        "signed": noise,
        "equal": torch.full((length,), 0.1),
        "mostly_zero": (noise - 1).relu(),
        "any_magnitude": noise * 10 ** (30 * torch.rand(length) - 15),
    }[weighting]
    exact, mass = (oracles.bincount(x, w.double(), size=bins) for w in (weights, weights.abs()))
    x, weights = x.to(device), weights.to(device)
    bound = 1e-4 if device == "cpu" else torch.finfo(torch.float32).eps
    assert ((ops.bincount(x, weights, size=bins).cpu() - exact).abs() <= bound * mass).all()
    wide = ops.bincount(x, weights, size=bins, dtype=torch.float64)
    assert ((wide.cpu() - exact).abs() <= 1e-10 * mass).all()


def test_sparse_sums_add_to_any_bits(device):
    """While the CPU counts, a cell holds a small integer, which is also a denormal float."""
    counts = (torch.arange(100, dtype=torch.int32) % 4).view(torch.float32)
    x, weights = torch.tensor([9, 5, 2, 3, 5, 9, 1]), values((7,))
    expected = counts.index_add(0, x, weights)
    assert_close(ops.bincount_add_(*(t.to(device) for t in (counts, x, weights))).cpu(), expected)


@pytest.mark.parametrize("bins", [1, 1_000_000])
def test_sums_do_not_stall(bins, device, both_modes):
    x = torch.zeros(2**24 + 8, dtype=torch.int32, device=device)
    assert (
        ops.bincount(x, torch.ones_like(x, dtype=torch.float32), size=bins)[0].item() == 2**24 + 8
    )


@pytest.mark.parametrize("bins", [8, 100_000, 1_000_000])
@pytest.mark.parametrize("shuffled", [False, True])
def test_inf_and_nan_reach_only_their_own_bin(bins, shuffled, device, both_modes):
    x = torch.arange(8).repeat_interleave(20_000)
    weights = torch.ones(x.shape)
    weights[[20_000, 40_001, 60_002, 80_003, 80_500]] = torch.tensor([inf, -inf, nan, inf, -inf])
    order = torch.randperm(len(x)) if shuffled else slice(None)
    result = check("bincount", device, x[order], weights[order], size=bins)
    assert_identical(result[:6], torch.tensor([20_000, inf, -inf, nan, nan, 20_000]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_weights_of_any_magnitude_sum_accurately(dtype, device, both_modes):
    x = torch.randint(32, (100_000,))
    # Each bin has its own scale, and spans 30 orders of magnitude below it.
    weights = (torch.randn(x.shape).double() * 10.0 ** (x - 30 * torch.rand(x.shape))).to(dtype)
    exact = torch.tensor(
        [math.fsum(weights[x == b].tolist()) for b in range(32)], dtype=torch.float64
    )
    mass = torch.bincount(x, weights.double().abs())
    error = (ops.bincount(x.to(device), weights.to(device), size=32).cpu() - exact).abs() / mass
    assert error.max() <= (1 if dtype == torch.float32 else 8) * torch.finfo(dtype).eps


def test_extreme_float64_weights(device, both_modes):
    weights = torch.tensor([5e-324, 1e-323, 8e307, 8e307, 1e308, 1e308], dtype=torch.float64)
    sums = ops.bincount(torch.arange(6, device=device) // 2, weights.to(device))
    assert sums.tolist() == [1.5e-323, 1.6e308, inf]


@pytest.mark.cuda
@pytest.mark.parametrize("length", [1000, 200_000, 8_000_000])
@pytest.mark.parametrize(
    "options",
    [{}, {"dtype": torch.float32, "cumulative": True}, {"dtype": torch.bool, "binary": True}],
    ids=str,
)
def test_scratch_is_bounded(length, options, both_modes):
    x = torch.randint(10**7, (length,), device="cuda", dtype=torch.int32)
    for weights in [None] if "binary" in options else [None, torch.rand(length, device="cuda")]:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        out = ops.bincount(x, weights, size=10**7, **options).nbytes
        scratch = torch.cuda.max_memory_allocated() - before - out
        assert scratch <= x.nbytes * (1 if weights is None else 2) + out + 2**24
        assert length > 1000 or weights is not None or scratch < out


@pytest.mark.parametrize("layout", ["offset", "stepped", "reversed"])
def test_adding_to_strided_counts(layout, device):
    x = torch.randint(-1, 70_001, (2, 200_000))
    counts = LAYOUTS[layout](torch.ones(2, 70_000, dtype=torch.int32, device=device))
    assert ops.bincount_add_(counts, x.to(device)) is counts
    assert_identical(counts, oracles.bincount(x, size=70_000, batch_dims=1, dtype=torch.int32) + 1)


def test_opcheck_adding(device):
    x = torch.randint(5, (2, 9), device=device)
    operator = torch.ops.torch_trt_ops.bincount_add_.default
    torch.library.opcheck(operator, (torch.ones(2, 4, dtype=torch.int32, device=device), x))
    torch.library.opcheck(
        operator, (torch.ones(4, device=device), x, torch.rand(2, 9, device=device))
    )


@pytest.mark.parametrize("length", [3, 5000, 3_000_001])
@pytest.mark.parametrize("size", [None, 1, 2, 3, 300])
def test_any_byte_but_0_is_true(length, size, device):
    mask = values((length,), torch.bool)
    check("bincount", device, mask, size=size)
    check("bincount", device, mask, mask.roll(1), size=size)
    check("confusion_matrix", device, mask, values((length,), torch.bool), size or 2)
    counts = torch.zeros(size or 2, dtype=torch.int64, device=device)
    assert_identical(
        ops.bincount_add_(counts, mask.to(device)), oracles.bincount(tidy(mask), size=size or 2)
    )


def test_a_mask_from_pillow(device):
    image = Image.new("1", (3, 1), 1)
    image.putpixel((0, 0), 0)
    mask = torch.from_numpy(np.array(image)).to(device)
    assert ops.confusion_matrix(mask, mask, 2).tolist() == [[1, 0], [0, 2]]
    assert ops.increment(mask).tolist() == [[1, 2, 2]]


@pytest.mark.parametrize("size", [2, 5_000_000])
def test_sums_are_not_rounded_before_the_running_sum(size, device):
    ids = torch.tensor([[0, size - 1]] * 2, device=device)
    weights = torch.tensor([[7e4, -6e4], [2049, -2048]], device=device)
    sums = ops.bincount(ids, weights, size=size, dtype=torch.half, batch_dims=1, cumulative=True)
    assert sums[:, -2:].tolist() == [[inf, 10000], [2048, 1]]


@pytest.mark.parametrize(("rows", "length", "size"), [(1, 900_000, 9_000_000), (90_000, 3, 70)])
def test_running_sums_over_several_pieces(rows, length, size, device):
    ids, weights = torch.randint(-1, size + 1, (rows, length)), values((rows, length))
    check("bincount", device, ids, weights, size=size, batch_dims=1, cumulative=True)
