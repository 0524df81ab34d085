"""Inputs in every dtype and layout, and the comparison with an oracle."""

import math
import subprocess
import sys
from functools import partial
from pathlib import Path

import oracles
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import torch_trt_ops

ROOT = Path(__file__).parent.parent
HAS_TORCHSCRIPT = hasattr(torch.jit, "script")
INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
IDS = [*INTEGERS, torch.bool, torch.uint16, torch.uint32, torch.uint64]
NUMBERS = [*FLOATS, *IDS, torch.complex32, torch.complex64, torch.complex128]
EVERY_DTYPE = [*NUMBERS, torch.float8_e4m3fn]
ONE_OF_EACH_SIZE = [torch.uint8, torch.float16, torch.float32, torch.int64, torch.complex128]


def scripted_if_possible(original):
    """A list of its TorchScript form, or an empty one."""
    return [torch.jit.script(original)] if HAS_TORCHSCRIPT else []


def values(shape, dtype=torch.float32, low=-100, high=100):
    if dtype.is_complex:
        return torch.randn(shape, dtype=torch.complex128).to(dtype)
    if dtype.is_floating_point:
        return torch.randn(shape, dtype=torch.float64).to(dtype)
    if dtype == torch.bool:  # any byte but 0 is true
        return (torch.randint(2, shape) * torch.randint(1, 256, shape)).byte().view(dtype)
    return torch.randint(low, high, shape).to(dtype)


def draw_ids(kind, rows, length, bins):
    uniform = torch.randint(bins, (rows, length))
    if kind == "skewed":
        return (bins ** torch.rand(rows, length, dtype=torch.float64)).long() - 1
    if kind == "constant":
        return torch.full_like(uniform, bins - 1)
    if kind == "runs":
        return uniform[:, torch.arange(length) // 37]
    if kind == "sorted":
        return uniform.sort().values
    if kind == "padded":
        return torch.randint(-bins, 2 * bins, (rows, length))
    return uniform


def awkward_scores(shape, dtype):
    """About half the pixels have a tie for the top, -0 with 0 among them, an inf, or a NaN."""
    scores = values(shape, dtype)
    pixels = torch.rand(shape[0], 1, *shape[2:])
    scores = scores.where(pixels > 0.2, scores.round()).where(pixels > 0.1, scores * 0)
    for special in (math.inf, -math.inf, math.nan, -math.nan):
        scores.masked_fill_((pixels > 0.6) & (torch.rand(shape) < 0.5 / shape[1]), special)
    return scores.masked_fill_(pixels > 0.98, -math.inf)


def bytewise(function, x):
    """Moves a bool tensor as bytes: PyTorch's own copies may turn each true into a 1."""
    return function(x.view(torch.uint8)).view(x.dtype) if x.dtype == torch.bool else function(x)


def relaid(x, order=None, steps=None, padding=0, offset=0):
    """`x`'s values in other memory: dimensions in `order`, with gaps, at a storage offset."""
    strides, extent = [0] * x.dim(), 1
    for dim in reversed(range(x.dim()) if order is None else order):
        strides[dim] = extent * (steps[dim] if steps else 1)
        extent = strides[dim] * max(x.shape[dim], 1) + padding
    # The buffer ends with the last element, so that a sanitizer sees any read past it.
    last = sum((size - 1) * stride for size, stride in zip(x.shape, strides, strict=True))
    size = offset + (last + 1 if x.numel() else 0)
    buffer = torch.ones(size * x.itemsize, dtype=torch.uint8, device=x.device).view(x.dtype)
    return buffer.as_strided(x.shape, strides, offset).copy_(x)


LAYOUTS = {
    "contiguous": lambda x: x,
    "offset": lambda x: relaid(x, offset=3),
    "padded": lambda x: relaid(x, padding=5, offset=1),
    "stepped": lambda x: relaid(x, steps=[2] * x.dim()),
    "reversed": lambda x: relaid(x, order=range(x.dim())[::-1]),
    "channels_last": lambda x: relaid(x, order=[0, *range(2, x.dim()), 1]) if x.dim() > 1 else x,
    "expanded": lambda x: x[:1].expand(x.shape) if x.dim() else x,
}


def tidy(x):
    return x.view(torch.uint8) != 0 if x.dtype == torch.bool else x


def map_tensors(function, arguments):
    return tree_map_only(torch.Tensor, function, arguments)


def tensors(values):
    """Those among some arguments, or the one or more that an operator returned."""
    return [value for value in tree_leaves(values) if torch.is_tensor(value)]


def poison_next_allocation(like, device):
    """Both allocators hand out the block freed last, so an unwritten result shows as garbage."""
    [torch.full((t.nbytes,), 0x7B, dtype=torch.uint8, device=device) for t in tensors(like)]


def assert_identical(actual, expected):
    """Bit for bit, apart from the payload of a NaN or a true."""
    actual, expected = tidy(actual.cpu()), tidy(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.dtype in FLOATS:
        assert torch.equal(actual.isnan(), expected.isnan())
        actual, expected = (t.masked_fill(t.isnan(), 0) for t in (actual, expected))
    dense = (t.flatten().clone(memory_format=torch.contiguous_format) for t in (actual, expected))
    assert torch.equal(*(t.view(torch.uint8) for t in dense)), (actual, expected)


def float32_slack(name, args, kwargs, result):
    """What the manual allows each sum, where the CPU may add float32 weights to the result."""
    ids, *_, weights = tensors((args, kwargs))
    in_float32 = result.is_cpu and weights.dtype == result.dtype == torch.float32
    if not in_float32 or ids.numel() >= 3 * result.numel():
        return None
    args, kwargs = map_tensors(lambda t: t.abs() if t is weights else t, (args, kwargs))
    return 1e-4 * getattr(oracles, name)(*args, **kwargs)


def check(name, device, *args, layout=LAYOUTS["contiguous"], **kwargs):
    """Runs an operator on `device` and compares it with its oracle."""
    args, kwargs = map_tensors(partial(bytewise, lambda t: layout(t.to(device))), (args, kwargs))
    cpu_args, cpu_kwargs = map_tensors(lambda t: tidy(t.cpu()), (args, kwargs))
    expected = getattr(oracles, name)(*cpu_args, **cpu_kwargs)
    poison_next_allocation(expected, device)
    actual = getattr(torch_trt_ops, name)(*args, **kwargs)
    assert all(result.device.type == device for result in tensors(actual))
    weighted = (name, len(tensors((args, kwargs)))) in [("bincount", 2), ("confusion_matrix", 3)]
    if name == "fused_conv":  # PyTorch's convolution rounds its result before the other steps
        slack = (
            16
            * torch.finfo(actual.dtype).eps
            * (1 + float(expected.abs().sum() / max(expected.numel(), 1)))
        )
        torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=slack)
    elif weighted and (slack := float32_slack(name, cpu_args, cpu_kwargs, actual)) is not None:
        explained = (actual - expected).abs() <= slack.nan_to_num(posinf=0)
        torch.testing.assert_close(actual.where(~explained, expected), expected, equal_nan=True)
    elif weighted or name in ("fused_prelu", "fused_norm"):
        torch.testing.assert_close(actual.cpu(), expected, equal_nan=True)
    else:
        for pair in zip(tensors(actual), tensors(expected), strict=True):
            assert_identical(*pair)
    return actual


def run_python(*arguments, **options):
    """Runs a fresh interpreter that sees the same package, and returns what it printed."""
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
