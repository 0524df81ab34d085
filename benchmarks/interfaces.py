"""Times each way of calling an operator against the same way of calling stock PyTorch."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import torch_trt_ops as ops

from . import peers, problems, timing
from .problems import Function, Problem, Row
from .results import Result

INTERFACES = ["function", "torch.ops", "layer", "TorchScript", "compiled"]
if not peers.HAS_TORCHSCRIPT:
    INTERFACES.remove("TorchScript")
ROWS = [
    *("increment-tiny-f32", "prelu-tiny-f32", "slice-tiny-f16", "bincount-moe-decode"),
    *("diag-128-f32", "diag_part-4096-f32", "prelu-face-stem-f16", "slice-qkv-bf16"),
    *("bincount-confusion-19", "diag-batched-f32"),
]
FUSED_ROWS = [
    {"name": f"{op}-{size}", "op": op, "shape": shape}
    for op in ("fused_norm", "fused_conv")
    for size, shape in (("small", [1, 40, 20, 30]), ("large", [12, 56, 150, 200]))
]


class Wrapper(nn.Module):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


def rows(workloads: list[Row]) -> Iterator[Row]:
    for row in [*(row for row in workloads if row["name"] in ROWS), *FUSED_ROWS]:
        for interface in INTERFACES:
            yield {**row, "name": f"{row['name']} {interface}", "interface": interface}


def aten_spelling(row: Row) -> Function:
    aten = torch.ops.aten
    if row["op"] == "slice":
        bounds = row["axes"][0], row["starts"][0], row["ends"][0]
        return lambda x: aten.slice_copy(x, *bounds)
    spellings: dict[str, Function] = {
        "increment": lambda x: aten.add(x, 1),
        "prelu": aten.prelu,
        "bincount": lambda x: aten.bincount(x, None, row["size"]),
        "diag": aten.diag_embed,
        "diag_part": aten.diagonal_copy,
    }
    return spellings[row["op"]]


def stock_layer(problem: Problem, stock: Function) -> nn.Module:
    if stock is not F.prelu:
        return Wrapper(stock)
    layer = nn.PReLU()
    layer.weight = problem.layer.get_parameter("weight")
    return layer


def contenders(problem: Problem) -> Iterator[tuple[str, Function]]:
    row, (x, *_) = problem.row, problem.inputs
    interface = row["interface"]
    if interface == "function":
        yield from {"ours": peers.ours(problem).function, **problem.eager}.items()
        return
    if interface == "torch.ops":
        yield "ours", problem.bound(getattr(torch.ops.torch_trt_ops, row["op"]))
        yield "aten", aten_spelling(row)
        return
    stock = {name: stock_layer(problem, function) for name, function in problem.eager.items()}
    yield from layers_through(interface, {"ours": problem.layer, **stock}, x)


def layers_through(
    interface: str, layers: dict[str, nn.Module], x: Tensor
) -> Iterator[tuple[str, Function]]:
    torch.compiler.reset()
    for place, (name, layer) in enumerate(layers.items()):
        if interface == "layer":
            yield name, layer
        elif interface == "TorchScript":
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield name, torch.jit.trace(layer, x, check_trace=False)
        elif place < 2:  # compiled, the stock spellings are all alike
            yield name, torch.compile(layer, dynamic=False)


def fused_contenders(row: Row, x: Tensor) -> Iterator[tuple[str, Function]]:
    """A BatchNorm and a PReLU, with or without a convolution before them."""
    width, convolves = x.size(1), row["op"] == "fused_conv"
    conv = nn.Conv2d(width, width, 3, padding=1, bias=False)
    norm, prelu = nn.BatchNorm2d(width), nn.PReLU(width)
    stock = nn.Sequential(*[conv] * convolves, norm, prelu).to(x).eval()
    if row["interface"] not in ("function", "torch.ops"):
        ours = ops.FusedConv(conv, norm, prelu) if convolves else ops.FusedNorm(norm, prelu)
        yield from layers_through(row["interface"], {"ours": ours, "eager": stock}, x)
        return
    weight, slopes = conv.weight, prelu.weight
    mean, var, scale, shift = norm.running_mean, norm.running_var, norm.weight, norm.bias
    home: Any = ops if row["interface"] == "function" else torch.ops.torch_trt_ops
    aten: Any = torch if row["interface"] == "function" else torch.ops.aten
    window = {"weight": weight, "padding": [1]} if convolves else {}
    steps = {"mean": mean, "var": var, "scale": scale, "shift": shift, "slopes": slopes}
    yield "ours", partial(getattr(home, row["op"]), **window, **steps, activation="prelu")

    def eager(x: Tensor) -> Tensor:
        y = aten.conv2d(x, weight, None, [1, 1], [1, 1]) if convolves else x
        return aten.prelu(aten.batch_norm(y, scale, shift, mean, var, False, 0, 1e-5, True), slopes)

    yield "eager", eager


def measure(row: Row, device: str, peer_names: list[str], clocks: list[str]) -> Result:
    tolerance: dict[str, Any] = {}
    if row["op"].startswith("fused_"):
        x = torch.randn(row["shape"], device=device, dtype=torch.half if device == "cuda" else None)
        inputs = [x.contiguous(memory_format=torch.channels_last)]
        functions = dict(fused_contenders(row, inputs[0]))
        expected, tolerance = functions["eager"](*inputs), {"atol": 0.01, "rtol": 0.01}
    else:
        problem = problems.build(row, device)
        inputs = [*problem.inputs][: None if row["interface"] in ("function", "torch.ops") else 1]
        functions = dict(contenders(problem))
        expected = next(iter(problem.eager.values()))(*problem.inputs)
    loops = {}
    for name, function in functions.items():
        for _ in range(3):  # TorchScript optimises during its first calls
            torch.testing.assert_close(function(*inputs), expected, check_dtype=False, **tolerance)
        loops[name] = timing.Loop([partial(function, *inputs)], peers.wait_for_torch)
    return {"row": row, "eager": [*loops][1:], "call": timing.call_times(loops)}
