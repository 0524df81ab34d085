from math import inf, nan

import oracles
import pytest
import torch
import torch.nn.functional as F
from samples import batch_norm
from support import FLOATS, LAYOUTS, check, values
from torch import nn
from torch.testing import assert_close

import torch_trt_ops as ops

ACTIVATIONS = ["prelu", "leaky_relu", "relu", "relu6", "silu", "hardswish"]
ORDERS = ["norm_add_act", "norm_act_add", "act_norm_add"]
# Whole vectors or not, along either axis; several tiles; short rows; one channel.
SHAPES = [
    (2, 64, 24, 24),
    (3, 90, 8, 6),
    (1, 3, 40, 50),
    (2, 520, 7, 7),
    (5, 7, 1, 1),
    (2, 1, 33, 65),
    (2, 6, 3, 8, 9),
    (1, 4, 20_001),
]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("activation", [None, *ACTIVATIONS])
def test_every_activation_in_every_order(activation, order, device):
    for dtype in FLOATS:
        for layout in ("contiguous", "channels_last"):
            steps = batch_norm(dtype, activation, order, (2, 16, 8, 9))
            check(
                "fused_norm", device, values((2, 16, 8, 9), dtype), *steps, layout=LAYOUTS[layout]
            )


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "offset"])
def test_every_tiling(shape, layout, device):
    for dtype in (torch.float16, torch.float32, torch.float64):
        x, options = values(shape, dtype), {"layout": LAYOUTS[layout]}
        check("fused_norm", device, x, *batch_norm(dtype, shape=shape), **options)
        check("fused_norm", device, x, activation="silu", residual=x[:1], **options)
        for groups in {1, shape[1]}:
            bias = values(shape[1:2], dtype)
            check("fused_norm", device, x, bias, eps=0.01, num_groups=groups, **options)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_activations_treat_extremes_as_pytorch_does(activation, dtype, device):
    special = [inf, -inf, nan, 0.0, -0.0, 6.0, -3.0, 3.0, 88.0, -88.0, 89.0, -89.0, 6e4, -6e4]
    slope = torch.tensor([0.0], dtype=dtype, device=device)
    for repeats in (1, 8):  # scalars and vectors
        x = torch.tensor([special * repeats], dtype=dtype, device=device)
        named = {"slopes": slope} if activation == "prelu" else {}
        expected = getattr(F, activation)(x, *named.values())
        assert_close(ops.fused_norm(x, activation=activation, **named), expected, equal_nan=True)


def test_silu_is_accurate_everywhere(device):
    x = torch.linspace(-80, 80, 100_001, device=device)[None]
    assert_close(
        ops.fused_norm(x, activation="silu"), F.silu(x.double()).float(), rtol=1e-5, atol=0
    )


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize(("dtype", "mean"), [(torch.float32, 1e4), (torch.float64, 1e11)], ids=str)
def test_statistics_survive_a_large_mean_and_an_outlier(dtype, mean, layout, device):
    x = values((2, 8, 300, 300), dtype) + mean
    x[1, :, 0, 0] = 0
    y = ops.fused_norm(LAYOUTS[layout](x.to(device)), num_groups=4)
    assert_close(y.cpu(), oracles.fused_norm(x, num_groups=4), rtol=1e-4, atol=2e-3)
    assert torch.equal(y, ops.fused_norm(LAYOUTS[layout](x.to(device)), num_groups=4))


def test_a_nan_spoils_only_its_own_group(device):
    x = values((2, 4, 50)).to(device)
    x[1, 2, 7] = nan
    assert ops.fused_norm(x, num_groups=2).isnan().all(-1).tolist() == [
        [False] * 4,
        [False, False, True, True],
    ]


def test_a_constant_channel_in_float16(device):
    norm = nn.BatchNorm1d(1).eval()
    norm.running_mean.fill_(255), norm.running_var.zero_(), nn.init.constant_(norm.bias, 0.5)
    x = torch.full((3, 1), 255.0, device=device, dtype=torch.float16)
    assert ops.FusedNorm(norm).to(device).half()(x).unique().tolist() == [0.5]


def test_layers_read_live_tensors_even_in_a_graph(device):
    norm, x = nn.BatchNorm2d(4).eval().to(device), torch.randn(2, 4, 3, 3, device=device)
    layer = ops.FusedNorm(norm, nn.ReLU())
    with torch.no_grad():
        y = layer(x)
        if device == "cuda":
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                y = layer(x)
        norm.running_var.data.fill_(9)
        graph.replay() if device == "cuda" else y.copy_(layer(x))
        assert_close(y, norm(x).relu())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bias": torch.ones(3)}, r"bias has shape \[3\]; expected one value, or one for each"),
        ({"scale": torch.ones(4, 5)}, "expected one that varies only by sample and channel"),
        ({"shift": torch.ones(4, dtype=torch.float64)}, "shift has dtype float64"),
        ({"mean": torch.ones(4)}, "only one of mean and var"),
        ({"mean": torch.ones(4), "var": torch.ones(4), "num_groups": 1}, "num_groups with mean"),
        ({"num_groups": 3}, "expected a divisor of the 4 channels"),
        ({"num_groups": 0}, "num_groups is 0"),
        ({"activation": "gelu"}, "activation is 'gelu'"),
        ({"activation": "prelu"}, "only one of slopes and activation"),
        ({"residual": torch.ones(3)}, "residual has shape"),
        ({"alpha": 2.0}, "expected a residual too"),
        ({"order": "add_norm_act"}, "order is 'add_norm_act'"),
    ],
)
def test_bad_steps_are_refused_before_any_write(arguments, message, device):
    x = torch.ones(2, 4, 5, device=device)
    arguments = {k: v.to(device) if torch.is_tensor(v) else v for k, v in arguments.items()}
    with pytest.raises(RuntimeError, match=f"fused_norm_: .*{message}"):
        ops.fused_norm_(x, **{"shift": x[0, :, 0].clone(), **arguments})
    assert x.eq(1).all()


def test_layers_refuse_what_they_cannot_compute():
    with pytest.raises(ValueError, match="expected a BatchNorm with running statistics"):
        ops.FusedNorm(nn.BatchNorm2d(3, track_running_stats=False))
    with pytest.raises(ValueError, match="expected one of PReLU"):
        ops.FusedNorm(activation=nn.GELU())
    with pytest.raises(ValueError, match="pads both sides alike"):
        ops.FusedConv(nn.Conv1d(1, 1, 2, padding="same"))
