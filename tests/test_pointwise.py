"""increment, prelu and fused_prelu: special values, and shapes that reach each kernel."""

import itertools
import os
from math import inf, nan

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, LAYOUTS, NUMBERS, assert_identical, check, relaid, run_python, values
from torch.testing import assert_close

import torch_trt_ops as ops

SPECIAL = [0.0, -0.0, 1.5, -1.0, inf, -inf, nan, 1e-40, -1e-40, -6e-8, -65504.0]


@pytest.mark.parametrize("count", [0, 1, 7, 255, 4097, 262_145, 5_000_011])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32], ids=str)
def test_increment_lengths(count, dtype, device):
    for layout in ("contiguous", "offset", "stepped"):
        check("increment", device, values((count,), dtype), layout=LAYOUTS[layout])


@pytest.mark.parametrize(
    "inc", [True, False, -7, 300, 2**53 + 1, -(2**63), 2**63 + 5, -2.5, 1 - 2j]
)
def test_increment_promotes_and_wraps_as_torch_does(inc, device):
    for dtype in NUMBERS:
        if (dtype, inc) != (torch.bool, 2**63 + 5):  # for which torch has no rule
            check("increment", device, values((50,), dtype), inc)


@pytest.mark.parametrize("default", [torch.float64, torch.float16], ids=str)
def test_increment_follows_the_default_dtype(default, device):
    torch.set_default_dtype(default)
    try:
        assert check("increment", device, values((9,), torch.int32), 0.5).dtype == default
    finally:
        torch.set_default_dtype(torch.float32)


def test_increment_rounds_half_once(device):
    x = torch.tensor([-60000.0], dtype=torch.float16, device=device)
    assert ops.increment(x, 70000.0).item() == 10000


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_prelu_special_values(dtype, device):
    weight = torch.tensor(SPECIAL, dtype=dtype, device=device)
    x = weight.repeat(1, len(SPECIAL), 5)
    assert_identical(ops.prelu(x, weight), F.prelu(x, weight).cpu())
    check("prelu", device, x, weight)
    assert_identical(ops.fused_prelu(x, weight), F.prelu(x, weight).cpu())
    assert_identical(ops.fused_prelu(x, None), x.cpu())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_every_16_bit_value(dtype, device):
    x = torch.arange(2**16).to(torch.int16).view(dtype)
    check("prelu", device, x, torch.tensor([0.3], dtype=dtype))
    check("increment", device, x, 0.3)


def test_prelu_puts_each_slope_in_its_place(device):
    def negated(shape, weight):
        return (-ops.prelu(torch.full(shape, -1.0, device=device), weight.to(device))).flatten()

    assert negated((2, 1, 2, 2), torch.arange(1.0, 5).view(1, 2, 2)).tolist() == [1, 2, 3, 4] * 2
    assert negated((1, 2, 1, 2), torch.tensor([2.0, 3])).tolist() == [2, 2, 3, 3]


@pytest.mark.parametrize(
    "shape",
    [(128, 512, 7, 7), (900, 45, 3, 3), (5, 75, 61, 67), (9, 3, 1), (70, 64), (2, 8, 5, 6, 7)],
)
@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "padded"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_channel_shapes(shape, layout, dtype, device):
    x, weight, scale = values(shape, dtype), values(shape[1:2], dtype), values(shape[1:2])
    check("prelu", device, x, weight, layout=LAYOUTS[layout])
    check("fused_prelu", device, x, weight, scale, scale, x.flip(0), layout=LAYOUTS[layout])


def test_every_broadcast_of_a_slope(device):
    shape = (3, 8, 5, 16)
    for kept in itertools.product([False, True], repeat=4):
        weight = values([n if keep else 1 for n, keep in zip(shape, kept, strict=True)], torch.half)
        check("prelu", device, values(shape, torch.half), weight, "element")


def test_fused_prelu_with_each_subset_of_operands(device):
    x = values((2, 8, 9), torch.half)
    operands = [values((8,), torch.half), values((8,)), values((8,), torch.half), x[:1, :, :1]]
    for given in itertools.product([False, True], repeat=4):
        check(
            "fused_prelu",
            device,
            x,
            *(t if g else None for t, g in zip(operands, given, strict=True)),
        )


def test_fused_prelu_rounds_once(device):
    x = torch.tensor([[60000.0]], dtype=torch.half, device=device)
    scale = torch.tensor([2.0], device=device)
    assert ops.fused_prelu(x, None, scale, residual=-x).item() == 60000


def test_rank_zero_and_high_rank(device):
    check("prelu", device, torch.tensor(-2.0), torch.tensor([0.5]))
    check("increment", device, torch.tensor(3))
    x = values((2,) * 12)
    check("prelu", device, x, values((2, 1) * 6), layout=lambda t: relaid(t, padding=1))


@pytest.mark.parametrize("layout", ["channels_last", "reversed"])
def test_memory_format_is_kept(layout, device):
    x = LAYOUTS[layout](values((2, 3, 4, 5)).to(device))
    assert ops.increment(x).stride() == x.stride()
    assert ops.prelu(x, x[0, :, 0, 0]).stride() == x.stride()
    assert ops.increment(x[..., :3]).stride() == (x[..., :3] + 1).stride()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_autocast(dtype, device):
    x = torch.tensor([[-2.0, 3.0]], dtype=dtype, device=device)
    weight = torch.tensor([0.25], device=device, dtype=torch.promote_types(dtype, torch.float32))
    with torch.autocast(device, torch.bfloat16):
        expected = F.prelu(x, weight)
        assert expected.tolist() == [[-0.5, 3]]
        assert_close(ops.prelu(x, weight), expected)
        assert_close(ops.fused_prelu(x, weight, torch.ones(2, device=device)), expected)
        assert_close(ops.prelu_(x, weight), expected.to(dtype))


def test_cpu_without_avx2():
    tests = [
        f"{__file__}::test_every_16_bit_value",
        "tests/test_contract.py::test_every_misalignment",
    ]
    environment = {**os.environ, "ATEN_CPU_CAPABILITY": "default"}
    assert "passed" in run_python("-m", "pytest", "-m", "not cuda", *tests, env=environment)


@pytest.mark.parametrize("inc", [np.int64(2), np.uint8(2), np.float32(0.5), np.True_], ids=repr)
def test_increment_by_a_numpy_number(inc, device):
    x = torch.arange(3, device=device)
    compiled = torch.compile(ops.increment, backend="aot_eager")
    for result in (ops.increment(x, inc), compiled(x, inc)):
        assert_identical(result, x.cpu() + inc.item())
