"""Small models for the tests of `optimize`, and the comparison with the original."""

import copy

import torch
from saved_models import Residual
from torch import nn
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import torch_trt_ops as ops
from benchmarks.weights import calibrated

WIDTH = 8  # enough channels to be moved to channels_last
STOCK_LAYERS = (
    "batch_norm",
    "group_norm",
    "instance_norm",
    "prelu",
    "leaky_relu",
    "relu",
    "relu6",
    "hardtanh",
    "silu",
    "hardswish",
)


class Parts(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.second = (nn.Conv2d(WIDTH, WIDTH, 3, 1, 1) for _ in range(2))
        self.joining = nn.Conv2d(2 * WIDTH, WIDTH, 1)
        self.norm, self.other = nn.BatchNorm2d(WIDTH), nn.BatchNorm2d(WIDTH, affine=False)
        self.group, self.instance = nn.GroupNorm(2, WIDTH), nn.InstanceNorm2d(WIDTH)
        self.act, self.dropout = nn.PReLU(WIDTH), nn.Dropout()
        self.kept = []

    def run(self, x):
        return self.act(self.norm(self.conv(x)))

    def forward(self, x):
        return self.run(x)


def randomised(model):
    for name, tensor in model.state_dict().items():
        if tensor.dim() == 1 and tensor.is_floating_point():
            tensor.uniform_(*((0.5, 1.5) if name.endswith("var") else (-0.9, 0.9)))
    return model.eval()


def made_of_parts(forward=Parts.forward, device="cpu"):
    return randomised(type("Model", (Parts,), {"forward": forward})()).to(device)


def image(device="cpu", shape=(2, WIDTH, 18, 17)):
    return torch.randn(shape, device=device)


def assert_same(fast, model, *inputs, tolerance=1e-4, **named):
    """The same results, strides and writes to the inputs, also from the same random numbers."""
    results = []
    for module in (fast, model):
        torch.manual_seed(0)
        own = copy.deepcopy(inputs)
        results.append((module(*own, **named), own))
    assert type(results[0][0]) is type(results[1][0])
    assert_close(*map(tree_leaves, results), check_stride=True, rtol=tolerance, atol=tolerance)


def compare(model, *inputs, tolerance=1e-4):
    """Returns the optimised model, having checked it twice and found the original untouched."""
    state, text = copy.deepcopy(model.state_dict()), repr(model)
    fast = ops.optimize(model)
    assert type(fast) is type(model) and repr(fast) == repr(model) == text
    for _ in range(2):
        assert_same(fast, model, *inputs, tolerance=tolerance)
    assert_close([fast.state_dict(), model.state_dict()], [state, state], rtol=0, atol=0)
    return fast


def fused_runs(fast):
    lines = fast.fusion_report.replace(" in model", "").replace("model.", "").splitlines()
    return [line.removeprefix("fused ") for line in lines if line.startswith("fused ")]


def stock_calls(call):
    """How many norms and activations PyTorch's own operators compute."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        call()
    names = {f"aten::{name}{suffix}" for name in STOCK_LAYERS for suffix in ("", "_")}
    events = [event for event in profile.events() if event.name in names]
    return sum(event.cpu_parent is None or event.cpu_parent.name not in names for event in events)


def is_fused(module, *inputs):
    module(*inputs)
    return stock_calls(lambda: module(*inputs)) == 0


def network(device="cpu"):
    body = [nn.BatchNorm2d(WIDTH), nn.Conv2d(WIDTH, WIDTH, 3, 1, 1), nn.BatchNorm2d(WIDTH)]
    layers = Residual(body, then=nn.PReLU(WIDTH)), nn.Conv2d(WIDTH, 2, 1), nn.Dropout(), nn.SiLU()
    return calibrated(nn.Sequential(*layers), image()).to(device)
