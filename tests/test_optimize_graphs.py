"""What the pass fuses, and that it leaves each forward's meaning alone."""

import copy
import random

import pytest
import torch
import torch.nn.functional as F
from optimizing import (
    WIDTH,
    assert_same,
    compare,
    fused_runs,
    image,
    is_fused,
    made_of_parts,
    randomised,
)
from torch import nn
from torch.nn.utils import parametrizations

import torch_trt_ops as ops


@pytest.fixture(autouse=True)
def tensor_cores_allowed_to_want_channels_last(monkeypatch):
    """These tests turn TF32 off for exactness, which would keep a GPU's float32 as it is."""
    monkeypatch.setattr("torch_trt_ops._graph.layout._uses_tensor_cores", lambda dtype: True)
    with torch.no_grad():
        yield


def two_readers(m, x):
    y = m.norm(m.conv(x))
    return m.act(y), y


def changes_its_input(m, x):
    x += m.norm(m.conv(x))
    return m.act(x)


def changes_a_norms_input_later(m, x):
    y = m.norm(x)
    return m.act(y + x.relu_())


def changes_the_residual_later(m, x):
    y = m.conv(x) + x
    x.neg_()
    return m.act(y)


def changes_a_weight_between(m, x):
    y = m.norm(x)
    m.norm.bias.neg_()
    y = m.act(y)
    m.norm.bias.neg_()
    return y


def statement_in_place(m, x):
    y = m.conv(x)
    y.relu_()
    return y


def writes_through_a_view(m, x):
    y = m.run(x)
    y[:, :2].zero_()
    y.flatten(2)[0, 1, 5] = 7
    return m.second(y), y[0]


def frozen_by_hand(m, x):
    weight, bias, mean, var = (
        t.reshape(1, -1, 1, 1)
        for t in (m.norm.weight, m.norm.bias, m.norm.running_mean, m.norm.running_var)
    )
    scale = weight * (var + 1e-3).rsqrt()
    return F.relu6(m.conv(x) * scale + (bias - mean * scale))


def squeezes(m, x):
    y = m.conv(x)
    return F.relu(y * y.mean((2, 3), keepdim=True).sigmoid() + x)


def reshapes_in_place(m, x):
    return m.run(x).transpose_(1, 3)


GRAPHS = [
    (lambda m, x: m.act(m.norm(m.conv(x)) + x), ["conv + norm + add + act"]),
    (lambda m, x: F.silu(torch.add(x, m.conv(x), alpha=3)), ["conv + add + silu"]),
    (lambda m, x: F.hardswish(m.conv(x), True).add_(x), ["conv + hardswish + add"]),
    (lambda m, x: m.conv(x) * 0.2 + 0.5 * x, ["conv + add"]),
    (lambda m, x: m.group(m.act(m.conv(x))) + x, ["conv + act + group + add"]),
    (
        lambda m, x: F.leaky_relu(m.dropout(m.instance(m.conv(x))), 0.2),
        ["conv + instance + leaky_relu"],
    ),
    (lambda m, x: m.conv(m.norm(x).relu()), ["norm + relu", "conv"]),
    (lambda m, x: m.act(x + x.flip(0)), ["add + act"]),
    (lambda m, x: m.act(m.norm(x[:, :, 1:]) + x[:, :, :-1]), ["norm + add + act"]),
    (lambda m, x: m.act(m.norm(m.conv(x)) + x.mean(2, True)), ["conv + norm + add + act"]),
    (lambda m, x: m.act(m.conv(x[:1, :, :1]) + x), ["conv", "add + act"]),
    (lambda m, x: m.act(x.mT.contiguous().mT + m.conv(x)), ["conv", "add + act"]),
    (lambda m, x: m.norm(m.conv(x)) + x.double(), ["conv + norm"]),
    (lambda m, x: m.act(m.other(m.conv(m.run(x)))), ["conv + norm + act", "conv + other + act"]),
    (lambda m, x: m.other(m.norm(x)).relu().relu(), ["norm", "other + relu", "relu"]),
    (lambda m, x: m.conv(x[0]).relu(), ["relu"]),
    (lambda m, x: m.run(x).reshape(x.size(0), -1), ["conv + norm + act"]),
    (two_readers, ["conv + norm", "act"]),
    (changes_its_input, ["conv + norm", "act"]),
    (changes_a_norms_input_later, ["norm", "add + act"]),
    (changes_the_residual_later, ["conv + add", "act"]),
    (changes_a_weight_between, ["norm", "act"]),
    (statement_in_place, ["conv + relu"]),
    (writes_through_a_view, ["conv + norm + act", "second"]),
    (frozen_by_hand, ["conv + batch_norm + relu6"]),
    (squeezes, ["conv", "mul + add + relu"]),
    (reshapes_in_place, []),
]


@pytest.mark.parametrize(("forward", "runs"), GRAPHS)
def test_graphs(forward, runs, device):
    model, x = made_of_parts(forward, device), image(device)
    assert fused_runs(compare(model, x)) == runs
    compare(model, x.contiguous(memory_format=torch.channels_last))


@pytest.mark.parametrize("order", [(0, 1, 3, 2), (0, 3, 2, 1), (2, 1, 0, 3), (1, 0, 2, 3)], ids=str)
@pytest.mark.parametrize("norm", ["norm", "group", "instance"])
def test_norms_of_permuted_tensors_keep_the_stock_strides(norm, order, device):
    model = made_of_parts(lambda m, x: m.act(getattr(m, norm)(x.permute(order))), device)
    compare(model, image(device, (WIDTH,) * 4))


def test_an_idle_pad_goes_unless_its_copy_matters(device):
    def forward(m, x):
        y = m.act(F.pad(m.conv(x), [0, 0, 0, 0], "replicate"))
        return y, F.pad(y, [0, 0]).add_(1), F.pad(x, [0, 0]).add_(1)

    assert fused_runs(compare(made_of_parts(forward, device), image(device))) == ["conv + act"]


def dense_block(m, x):
    a = m.run(x)
    b = m.second(a).relu()
    c = m.joining(torch.cat([a, b], 1))
    return F.avg_pool2d(torch.cat((a, b, c), dim=1), 2) + 1


def one_cat(m, x):
    return m.joining(torch.cat([m.conv(x), m.second(x)], 1))


def nested_cats(m, x):
    y = torch.cat([x * 2, m.conv(x)], 1)
    y = torch.cat([y, m.joining(y)], 1)
    return y.mean((2, 3))


def writes_to_a_part(m, x):
    a, b = m.conv(x), m.second(x)
    joined = torch.cat([a, b], 1)
    a += 1
    return m.joining(joined) + a


def writes_between_cats(m, x):
    a, b = x * 2, m.conv(x)
    c = m.joining(torch.cat([a, b], 1))
    a += 1
    return torch.cat([a, b, c], 1).mean((2, 3))


def half_passes_by(m, x):
    passing, working = torch.cat([x, x * 2], 1).chunk(2, 1)
    return m.joining(torch.cat([passing, m.run(working)], 1))


def skip_connection(m, x):
    skip = m.group(m.conv(x)).relu()
    small = m.second(F.max_pool2d(skip, 3, 1))
    return m.joining(torch.cat([skip, F.conv_transpose2d(small, m.conv.weight)], 1))


def pads_to_fit(m, x):
    """As MONAI's BasicUNet does."""
    skip = m.run(x)
    large = F.conv_transpose2d(F.max_pool2d(skip, (2, 1)), m.conv.weight[..., 1:, 2:], None, (2, 1))
    if torch.jit.isinstance(skip, torch.Tensor):
        large = F.pad(large, [0, 0, 0, int(skip.size(2) != large.size(2))], "replicate")
    return m.joining(torch.cat([skip, large], 1))


def transposed_first(m, x):
    large = F.conv_transpose2d(x, m.conv.weight, None, (2, 3), (1, 0), (1, 2), dilation=(1, 2))
    return m.joining(torch.cat([large, large.sigmoid()], 1))


@pytest.mark.parametrize(
    ("forward", "shared"),
    [
        (dense_block, (2, 0)),
        (nested_cats, (2, 0)),
        (one_cat, (1, 1)),
        (writes_to_a_part, (1, 1)),
        (writes_between_cats, (2, 2)),
        (half_passes_by, (1, 1)),
        (skip_connection, (1, 1)),
        (pads_to_fit, (1, 1)),
        (transposed_first, (1, 1)),
    ],
)
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float16, 2e-2)], ids=str
)
def test_cats_become_ranges_of_one_buffer(forward, shared, dtype, tolerance, device):
    model, x = made_of_parts(forward, device).to(dtype), image(device).to(dtype)
    with torch.enable_grad():
        fast = compare(model, x, tolerance=tolerance)
    assert fast.fusion_report.count("shared a buffer") == shared[dtype == torch.float32]
    assert_same(fast, model, x[:1, :, 3:], tolerance=tolerance)


@pytest.mark.parametrize("settings", [(3, 2, 0), (2, 2, 1)], ids=str)
def test_max_pooling_that_rounds_up_follows_the_size(settings, device):
    def forward(m, x):
        return m.second(F.max_pool2d(m.run(x), *settings, ceil_mode=True))

    model, x = made_of_parts(forward, device), image(device)
    fast = compare(model, x)
    for cut in (1, 2, 3):
        assert_same(fast, model, x[..., cut:, cut // 2 :].contiguous())


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_an_upscaler_adds_its_skip_while_it_shuffles(mode, device):
    def forward(m, x):
        y = F.pixel_shuffle(m.run(x), 2)
        y += F.interpolate(x[:, :2], scale_factor=2, mode=mode)
        return y

    for layout in (torch.contiguous_format, torch.channels_last):
        fast = compare(
            made_of_parts(forward, device), image(device).contiguous(memory_format=layout)
        )
        assert ("upsampled skip" in fast.fusion_report) == (mode == "nearest")


@pytest.mark.parametrize(
    ("conv", "norm"),
    [
        (nn.Conv1d(4, 8, 3, padding="same", dilation=2), nn.BatchNorm1d),
        (nn.Conv1d(4, 8, 2, padding="same"), nn.InstanceNorm1d),
        (nn.Conv2d(4, 8, 3, 2, groups=2, bias=False), nn.SyncBatchNorm),
        (nn.Conv2d(4, 8, 3, padding=1, padding_mode="reflect"), nn.BatchNorm2d),
        (nn.Conv3d(4, 8, 2), nn.InstanceNorm3d),
        (nn.ConvTranspose1d(4, 8, 3, 2, 1, 1), nn.BatchNorm1d),
        (nn.ConvTranspose2d(4, 8, 3, 3, groups=2, dilation=2), nn.BatchNorm2d),
        (nn.ConvTranspose3d(4, 8, 2, 2), nn.BatchNorm3d),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_every_kind_of_convolution(conv, norm, device):
    model = randomised(nn.Sequential(copy.deepcopy(conv), norm(8), nn.PReLU(8)))
    for dtype, tolerance in ((torch.float32, 1e-4), (torch.float64, 1e-12)):
        x = torch.randn(2, 4, *[5] * len(conv.stride), device=device, dtype=dtype)
        assert is_fused(compare(model.to(device, dtype), x, tolerance=tolerance), x)


class DoubledConv(nn.Conv2d):
    def forward(self, x):
        return 2 * super().forward(x)


class ShiftedPReLU(nn.PReLU):
    def forward(self, x):
        return super().forward(x - 1)


@pytest.mark.filterwarnings("ignore:.*weight_norm.* is deprecated")
@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("conv", lambda: parametrizations.weight_norm(nn.Conv2d(WIDTH, WIDTH, 1))),
        ("conv", lambda: nn.utils.weight_norm(nn.Conv2d(WIDTH, WIDTH, 1))),
        ("conv", lambda: DoubledConv(WIDTH, WIDTH, 1)),
        ("act", ShiftedPReLU),
        ("act", lambda: ops.PReLU(WIDTH)),
        ("act", lambda: ops.PReLU(17, dim=-1)),
        ("norm", lambda: nn.BatchNorm2d(WIDTH, track_running_stats=False)),
        ("norm", lambda: nn.InstanceNorm2d(WIDTH, track_running_stats=True)),
    ],
)
def test_unusual_layers(name, build, device):
    model = made_of_parts()
    setattr(model, name, build())
    assert fused_runs(compare(randomised(model).to(device), image(device)))


def test_a_complex_convolution_is_kept(device):
    model = nn.Sequential(nn.Conv2d(2, 2, 1, dtype=torch.complex64)).eval().to(device)
    fast = compare(model, torch.randn(1, 2, 3, 3, dtype=torch.complex64, device=device))
    assert "kept model.0: it does not work on plain floating tensors" in fast.fusion_report


@pytest.mark.parametrize("forward", [*(forward for forward, _ in GRAPHS[:8]), dense_block])
def test_autocast(forward, device):
    with torch.autocast(device, torch.bfloat16):
        assert fused_runs(compare(made_of_parts(forward, device), image(device), tolerance=0.08))


def written_in_place(y):
    y[:, :3] *= 2
    return y


OPERATIONS = [
    *(lambda m, a, b: m.conv(a), lambda m, a, b: m.second(a)) * 2,
    lambda m, a, b: m.joining(torch.cat([a, b], 1)),
    *(lambda m, a, b: m.norm(a), lambda m, a, b: m.group(a), lambda m, a, b: m.instance(a)),
    *(lambda m, a, b: m.act(a), lambda m, a, b: F.relu(a, True), lambda m, a, b: F.silu(a)),
    *(lambda m, a, b: a + b, lambda m, a, b: a.add_(b * 1), lambda m, a, b: a * 0.5 + b),
    lambda m, a, b: a * b.mean((2, 3), True).sigmoid(),
    lambda m, a, b: m.dropout(a),
    lambda m, a, b: F.max_pool2d(a, 3, 1, 1),
    lambda m, a, b: torch.cat(a.chunk(2, 1)[::-1], 1),
    lambda m, a, b: a.permute(0, 1, 3, 2),
    lambda m, a, b: a.contiguous().view(a.shape),
    lambda m, a, b: written_in_place(a),
    lambda m, a, b: a + torch.rand_like(a),
]
CHANGES = [
    lambda m: m.norm.running_mean.data.add_(0.5),
    lambda m: setattr(m.norm, "eps", 0.3),
    lambda m: setattr(m, "act", nn.Hardswish()),
    lambda m: m.conv.register_forward_hook(lambda _, args, y: y.flip(1)),
    lambda m: m.norm.register_forward_pre_hook(lambda _, args: args[0].neg_()),
    lambda m: m.to(memory_format=torch.channels_last),
    lambda m: m.norm.train(),
    lambda m: m.dropout.train(),
]


@pytest.mark.parametrize("case", range(30))
def test_random_forwards_and_changes(case, seed, device):
    draw = random.Random(seed * 1000 + case)
    program = [
        (draw.choice(OPERATIONS), draw.choice([i, i, i, draw.randint(0, i)]), draw.randint(0, i))
        for i in range(10)
    ]
    outputs = [-1, *draw.sample(range(10), draw.randint(0, 2))]

    def forward(m, x):
        tensors = [x]
        for operation, a, b in program:
            tensors.append(operation(m, tensors[a], tensors[b]))
        return [tensors[i] for i in outputs]

    model = made_of_parts(forward, device)
    fast, x = ops.optimize(model), image(device, (2, WIDTH, 17, 17))
    for change in [lambda m: None, *draw.sample(CHANGES, 2)]:
        change(model), change(fast)
        assert_same(fast, model, x, tolerance=2e-3)
    assert "in Python" not in fast.fusion_report
