"""The fewest calls that reach every kernel, on both sides of each threshold that chooses one.

The sanitizers run these. Most thresholds are those of csrc/kernels/cuda/tuning.h.
"""

import pytest
import torch
from support import LAYOUTS, ONE_OF_EACH_SIZE, check, relaid, values

import torch_trt_ops as ops

SINGLE_ELEMENTS, RUNS, TRANSPOSED = 2**17, 2**21, 2**19
FOUR_VECTOR_BYTES, PREFETCHING_BYTES, DIAG_STAGE_BYTES = (3_000_000, 32_000_000), 4_400_000, 2**24
CPU_REPEATS = 32
SCANNED_BINS, SCANNED_ITEMS, REALIGNED_ROW = 2048, 2**16, 2**15
each_side = pytest.mark.parametrize("side", [-1, 0, 1])


@each_side
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32], ids=str)
def test_map_thresholds(dtype, side, device):
    for size in FOUR_VECTOR_BYTES:
        x = values((size // dtype.itemsize + side,), dtype)
        expected = check("increment", device, x)
        assert torch.equal(ops.increment_(x.to(device)), expected)
    for count in (SINGLE_ELEMENTS, RUNS):
        check("increment", device, values((count + side,), dtype), layout=LAYOUTS["offset"])


@each_side
def test_prefetching_threshold(side, device):
    x, slope = values((PREFETCHING_BYTES // 2 + side,), torch.half), values((1,), torch.half)
    expected = check("prelu", device, x, slope)
    assert torch.equal(ops.prelu_(x.to(device), slope.to(device)), expected)


@pytest.mark.parametrize("first", [0, 1], ids=["aligned", "misaligned"])
def test_in_place_on_columns(first, device):
    whole = values((9001, 48), torch.half)
    written = whole.to(device, copy=True)
    ops.increment_(written[:, first : first + 32])
    whole[:, first : first + 32] += 1
    assert torch.equal(written.cpu(), whole)


@pytest.mark.parametrize("length", [2, 5, 1001])
def test_diag_in_several_stages(length, device):
    batches = 2 * DIAG_STAGE_BYTES // length**2 + 1
    check("diag", device, values((batches, length), torch.uint8), 0, 1)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16], ids=str)
@pytest.mark.parametrize("run", [7, 8, 15, 16, 17, 301])
def test_misaligned_runs(dtype, run, device):
    x = values((RUNS // run + 1, run + 4), dtype)
    for step, first in ((1, 0), (-1, -1)):
        check("slice", device, x, [first, 3], [step * len(x) * 2, 3 + run], None, [step, 1])


@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "padded", "stepped"])
@pytest.mark.parametrize("shape", [(3, 16, 5, 8), (5, 7, 3, 3), (9, 45, 75, 71)])
def test_map_operands(shape, layout, device):
    x, slopes = values(shape, torch.half), values(shape[1:2], torch.half)
    check("prelu", device, x, slopes, layout=LAYOUTS[layout])
    expected = check(
        "fused_prelu", device, x, slopes, slopes.float(), None, x, layout=LAYOUTS[layout]
    )
    x, slopes = x.to(device), slopes.to(device)
    written = LAYOUTS[layout](x.clone())
    assert torch.equal(ops.fused_prelu_(written, slopes, slopes.float(), None, x), expected)


@each_side
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_planes_around_the_shortest_unstaged_one(dtype, side, device):
    x, slopes = values((37, 45, CPU_REPEATS + side), dtype), values((45,), dtype)
    check("prelu", device, x, slopes)
    fused = check("fused_prelu", device, x, slopes, slopes, slopes)
    staged = check(
        "fused_prelu", device, x, slopes, slopes, slopes, layout=LAYOUTS["channels_last"]
    )
    assert torch.equal(fused, staged)


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE, ids=str)
def test_gathers_and_diag(dtype, device):
    for words in (SINGLE_ELEMENTS, SINGLE_ELEMENTS + 1):
        for step in (-1, 17):
            check(
                "slice",
                device,
                values((words * abs(step),), dtype),
                [0 if step > 0 else -1],
                [step * 2**40],
                [0],
                [step],
            )
    for rows in (511, 513):
        x = values((rows, TRANSPOSED // 512), dtype)
        check("slice", device, x, [], [], layout=LAYOUTS["reversed"])
    check("slice", device, values((2,) * 8, dtype), [], [], layout=lambda t: relaid(t, padding=1))
    for length in (1, 2, 3, 7, 8, 131):
        check("diag_part", device, check("diag", device, values((37, length), dtype), 0, 1), 0, 1)


@each_side
def test_counting_thresholds(side, device):
    x = values((SCANNED_ITEMS + side,), torch.int16, -1, SCANNED_BINS + 2)
    check("bincount", device, x, size=100, cumulative=True)
    check("bincount", device, x[:999], size=SCANNED_BINS + side, cumulative=True)
    ids = values((3, REALIGNED_ROW + side), torch.int32, -1, 60)
    check("bincount", device, ids, values(ids.shape), 0, 50, None, 1, layout=LAYOUTS["offset"])


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize("layout", ["offset", "stepped"])
def test_without_size_and_pairs(dtype, layout, device):
    x = values((400_003,), dtype, 0, 100)
    check("bincount", device, x, layout=LAYOUTS[layout])
    check("confusion_matrix", device, x, x.flip(0), 90, layout=LAYOUTS[layout])
