"""The GPU's counting strategies, each forced in turn, and its planner, which needs no GPU."""

import math
import random
from contextlib import contextmanager

import oracles
import pytest
import torch
from support import LAYOUTS, assert_identical, check, draw_ids, values

import torch_trt_ops as ops

STRATEGIES = ["direct", "sparse", "merged", "bytes", "cached", "hashed", "sorted"]
H100, T4 = (132, 232_448, 50 << 20), (40, 65_536, 4 << 20)
force = torch.ops.torch_trt_ops._force_count_strategy


@contextmanager
def forced(strategy):
    force(strategy)
    try:
        yield
    finally:
        force("")


def plan(rows, length, bins, gpu=H100, ids=torch.int64, weights=None, dtype=None, repeats=False):
    dtype = dtype or weights or torch.int64
    item_bytes = ids.itemsize + (weights.itemsize if weights else 0)
    budget = rows * (length * item_bytes + bins * dtype.itemsize) + (12 << 20)
    problem = rows, length, bins, ids, weights, dtype, repeats, budget
    return torch.ops.torch_trt_ops._plan_count(*problem, *gpu) | {
        "budget": budget,
        "strategy": force(""),
    }


@pytest.mark.parametrize(
    ("strategy", "shape", "weights"),
    [
        ("direct", (1, 512, 256), None),
        ("sparse", (512, 20, 30_000), torch.float32),
        ("merged", (1, 2**26, 1024), None),
        ("bytes", (1, 2**22, 128_256), None),
        ("cached", (1, 30_000, 1_000_000), None),
        ("hashed", (1, 40_000, 12_000_000), torch.float32),
        ("sorted", (1, 2**25, 2_449_029), None),
    ],
)
def test_each_strategy_has_its_problems(strategy, shape, weights):
    assert plan(*shape, weights=weights)["strategy"] == strategy


@pytest.mark.parametrize("gpu", [H100, T4, (1, 101_376, 1 << 20)], ids=str)
@pytest.mark.parametrize("strategy", ["", *STRATEGIES])
def test_every_plan_fits_its_kernels(strategy, gpu, seed):
    draw, seen = random.Random(seed), set()
    for _ in range(1500):
        rows = math.ceil(2 ** draw.choice([0, draw.uniform(0, 24)]))
        length, bins = (math.ceil(2 ** draw.uniform(0, 34) / rows) for _ in range(2))
        weights = draw.choice([None, None, torch.float32, torch.float64])
        dtype = draw.choice([None, torch.float32])
        ids = draw.choice([torch.uint8, torch.int16, torch.int32, torch.int64])
        force(strategy)
        p = plan(rows, length, bins, gpu, ids, weights, dtype, draw.random() < 0.2)
        seen.add(p["strategy"])
        assert 0 < p["window_cells"] <= 2**30 and p["shared_bytes"] <= gpu[1]
        assert p["parts"] * 2**31 >= length, "a block's counts have 32 bits"
        if p["strategy"] in ("direct", "merged", "sparse"):
            assert p["lanes"] * p["teams"] in (32, 64, 128, 256, 512, 1024)
            assert p["copies"] <= p["lanes"] and p["slab_bins"] > 0
        if p["strategy"] in ("direct", "merged"):
            cells = p["teams"] * (p["slab_bins"] + 1) * p["copies"]
            assert cells * p["cell_bytes"] <= p["shared_bytes"]
        if p["strategy"] == "sparse":
            assert p["slots"] >= 2 * p["teams"] * length and 8 * p["lanes"] >= length
            assert p["teams"] == 1 or p["slab_bins"] >= bins
        if p["strategy"] == "bytes":
            assert p["shared_bytes"] >= bins and 255 * p["parts"] < 2**16
        if p["strategy"] == "sorted":
            assert p["ranges"] <= 1024 and p["range_bins"] < 2**16
            assert (p["range_bins"] + 1) * p["cell_bytes"] < gpu[1]
            assert p["tiles"] * p["tile_items"] < 2**31 and p["sorting_bytes"] <= p["budget"]
    assert not strategy or strategy in seen


SHAPES = {
    "direct": [(1, 777, 100), (3001, 9, 5), (140, 700, 30_000)],
    "sparse": [(1, 1, 1), (3001, 3, 70), (3, 1500, 300_007)],
    "merged": [(1, 300_001, 19), (3, 50_001, 70_001)],
    "bytes": [(1, 700_001, 5), (1, 400_009, 150_001), (3, 200_003, 50_001)],
    "cached": [(1, 30_001, 100_003)],
    "hashed": [(2, 30_001, 3_000_017)],
    "sorted": [(1, 1_200_007, 6_000_011), (37, 5003, 40_009), (1, 9, 3)],
}


@pytest.mark.cuda
@pytest.mark.parametrize("kind", ["padded", "skewed", "sorted", "constant"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_strategies(strategy, kind):
    ran = set()
    for rows, length, bins in SHAPES[strategy]:
        x = draw_ids(kind, rows, length, bins)
        x = x.sort().values if kind == "sorted" else x
        for ids, weights, dtype, layout in [
            (x, None, None, "offset"),
            (x.int(), None, torch.float32, "stepped"),
            (x.int(), values(x.shape), None, "offset"),
            (x, values(x.shape, torch.float64), None, "contiguous"),
        ]:
            options = {"size": bins, "dtype": dtype, "batch_dims": 1, "layout": LAYOUTS[layout]}
            with forced(strategy):
                check("bincount", "cuda", ids, weights, **options)
                ran.add(force(""))
    assert strategy in ran


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_hashed_sums_are_rounded_once(dtype):
    """Whichever term comes first, and though float32 would lose it or overflow."""
    big, tiny = 3e38, 1e-44
    terms = [[2**24, 1, 1], [big, big, -big], [tiny, tiny, 0], [math.inf, -math.inf, 1], [2, -2, 0]]
    weights = torch.tensor(terms).repeat(2000, 1)
    x = torch.arange(len(weights))[:, None].expand_as(weights) * 97
    order = torch.randperm(x.numel())
    x, weights = x.flatten()[order], weights.flatten()[order]
    with forced("hashed"):
        sums = ops.bincount(x.cuda(), weights.cuda(), size=1_000_000, dtype=dtype)
        assert force("") == "hashed"
    assert_identical(sums, oracles.bincount(x, weights, size=1_000_000, dtype=dtype))


@pytest.mark.cuda
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_strategies_add_and_pair(strategy):
    rows, length, bins = SHAPES[strategy][-1]
    x, ran = draw_ids("skewed", rows, length, bins), set()
    classes = math.isqrt(bins)
    pairs = [values(x.shape, torch.uint8, 0, min(classes + 2, 256)) for _ in range(2)]
    for weights in (None, values(x.shape, torch.int8)):
        expected = ops.bincount(x, weights, size=bins, batch_dims=1) + 1
        counts = torch.ones(rows, bins, dtype=torch.long if weights is None else torch.float).cuda()
        with forced(strategy):
            ops.bincount_add_(counts, x.cuda(), None if weights is None else weights.cuda())
            ran.add(force(strategy))
            check(
                "confusion_matrix", "cuda", *pairs, classes, 1, weights, 1, layout=LAYOUTS["offset"]
            )
        assert torch.equal(counts.cpu().double(), expected.double())
    assert strategy in ran


@pytest.mark.cuda
def test_a_carry_runs_through_full_bytes():
    x = torch.tensor([1] * 255 + [2] * 255 + [3] * 255 + [5] * 255).repeat(1000, 1)
    x = torch.cat([x, torch.tensor([0, 4]).repeat_interleave(300).repeat(1000, 1)], 1).flatten()
    with forced("bytes"):
        check("bincount", "cuda", x, size=6)
        assert force("") == "bytes"


@pytest.mark.cuda
@pytest.mark.parametrize("strategy", ["merged", "cached"])
def test_deterministic_sums(strategy, deterministic):
    for rows, length, bins in (*SHAPES[strategy], (3001, 9, 5)):
        x = draw_ids("padded", rows, length, bins)
        with forced(strategy):
            check("bincount", "cuda", x, values(x.shape), size=bins, batch_dims=1)
            assert force("") == strategy
