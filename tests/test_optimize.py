import copy
import io
import pickle

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations
from torch.testing import assert_close

import torch_trt_ops as ops
from benchmarks.networks import NETWORKS, Residual, randomised


@pytest.fixture(autouse=True)
def exact_convolutions():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def compare(model, *inputs, **tolerance):
    """Returns the optimised model, having checked its result and what it did to its inputs."""
    state, text = copy.deepcopy(model.state_dict()), repr(model)
    fast = ops.optimize(model)
    assert repr(model) == text
    assert_close(model.state_dict(), state, rtol=0, atol=0)
    tolerance = tolerance or {"rtol": 1e-4, "atol": 1e-4}
    for _ in range(2):
        ours, theirs = copy.deepcopy(inputs), copy.deepcopy(inputs)
        assert_close(fast(*ours), model(*theirs), check_stride=True, **tolerance)
        assert_close(ours, theirs, **tolerance)
    return fast


def fused_runs(fast):
    lines = fast.fusion_report.replace("model.", "").splitlines()
    return [line.removeprefix("fused ") for line in lines if line.startswith("fused ")]


class Parts(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.act = nn.Conv2d(4, 4, 3, 1, 1), nn.BatchNorm2d(4), nn.PReLU(4)
        self.other = nn.BatchNorm2d(4, affine=False)
        self.kept = []

    def run(self, x):
        return self.act(self.norm(self.conv(x)))


def made_of_parts(forward, device="cpu"):
    return randomised(type("Model", (Parts,), {"forward": forward})()).to(device)


def image(device="cpu"):
    return torch.randn(2, 4, 5, 6, device=device)


@pytest.mark.parametrize("name", NETWORKS)
def test_networks(name, device):
    build, _, shape = NETWORKS[name]
    model, x = randomised(build()).to(device), torch.randn(shape, device=device)
    with torch.no_grad():
        fast = compare(model, x, rtol=1e-3, atol=1e-3)
        assert fused_runs(fast) and "kept the forward" not in fast.fusion_report
        if len(shape) == 4:
            compare(model, x.to(memory_format=torch.channels_last), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("conv", "norm"),
    [
        (nn.Conv1d(4, 6, 3, padding="same", dilation=2), nn.BatchNorm1d),
        (nn.Conv2d(4, 6, 3, 2, groups=2, bias=False), nn.BatchNorm2d),
        (nn.Conv2d(4, 6, 3, padding=1, padding_mode="reflect"), nn.BatchNorm2d),
        (nn.Conv3d(4, 6, 2), nn.BatchNorm3d),
        (nn.ConvTranspose1d(4, 6, 3, 2, 1, 1), nn.BatchNorm1d),
        (nn.ConvTranspose2d(4, 6, 3, 3, groups=2, dilation=2), nn.BatchNorm2d),
        (nn.ConvTranspose3d(4, 6, 2, 2), nn.BatchNorm3d),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_every_kind_of_convolution(conv, norm, dtype, device):
    model = randomised(nn.Sequential(copy.deepcopy(conv), norm(6), nn.PReLU(6))).to(device, dtype)
    x = torch.randn(2, 4, *[5] * len(conv.stride), device=device, dtype=dtype)
    tolerance = {"rtol": 1e-12, "atol": 1e-12} if dtype == torch.float64 else {}
    assert fused_runs(compare(model, x, **tolerance)) == ["0 + 1 + 2"]


def two_readers(self, x):
    y = self.norm(self.conv(x))
    return self.act(y), y


def changes_its_input(self, x):
    x += self.norm(self.conv(x))
    return self.act(x)


def changes_a_norms_input_later(self, x):
    y = self.norm(x)
    return self.act(y + x.relu_())


def changes_the_residual_later(self, x):
    y = self.conv(x) + x
    x.neg_()
    return self.act(y)


def adds_to_a_size(self, x):
    rows = taller = x.size(2)
    taller += 1
    return self.act(self.conv(x) + rows) * taller


GRAPHS = [
    (lambda m, x: m.act(m.norm(m.conv(x)) + x), ["conv + norm + add + act"]),
    (lambda m, x: m.act(torch.add(x, m.conv(x))), ["conv + add + act"]),
    (lambda m, x: m.act(m.conv(x).add_(x)), ["conv + add + act"]),
    (lambda m, x: m.act(x + x.flip(0)), ["add + act"]),
    (lambda m, x: m.act(m.norm(x) + x), ["norm + add + act"]),
    (lambda m, x: m.act(m.norm(m.conv(x)) + x.mean((2, 3), True)), ["conv + norm + add + act"]),
    (lambda m, x: m.act(m.conv(x[:1, :, :1]) + x), ["conv + add + act"]),
    (lambda m, x: m.act(x.mT.contiguous().mT + m.conv(x)), ["conv + add + act"]),
    (lambda m, x: m.norm(m.conv(x)) + x.double(), ["conv + norm + add"]),
    (lambda m, x: m.norm(m.conv(x)).add(x, alpha=2), ["conv + norm"]),
    (lambda m, x: m.act(m.other(m.conv(m.run(x)))), ["conv + norm + act", "conv + other + act"]),
    (lambda m, x: m.act(m.conv(x[0, :, :4])), ["conv + act"]),
    (two_readers, ["conv + norm (its result has 2 readers)"]),
    (changes_its_input, ["conv + norm"]),
    (changes_a_norms_input_later, ["norm", "add + act"]),
    (changes_the_residual_later, ["conv + add + act"]),
]


@pytest.mark.parametrize(("forward", "runs"), GRAPHS)
def test_graphs(forward, runs, device):
    with torch.no_grad():
        assert fused_runs(compare(made_of_parts(forward, device), image(device))) == runs


def test_arithmetic_on_sizes_is_not_a_residual(device):
    fast = compare(made_of_parts(adds_to_a_size, device), image(device))
    assert "add" not in "".join(fused_runs(fast))


def branches_on_values(self, x):
    return self.run(x) if x.sum() > 0 else x


def takes_a_mask(self, x, mask=None):
    return self.run(x) if mask is None else mask


def checks_a_type(self, x):
    return self.run(x) if isinstance(x, torch.Tensor) else x


def turns_autocast_off(self, x):
    with torch.autocast("cpu", enabled=False):
        return self.run(x)


def counts_its_calls(self, x):
    self.calls = getattr(self, "calls", 0) + 1
    return self.run(x) * self.calls


def remembers_its_inputs(self, x):
    self.kept.append(x)
    return self.run(x) * len(self.kept)


def sums_into_a_new_tensor(self, x):
    return torch.zeros(2, 4, 5, 6).add_(self.run(x))


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        (branches_on_values, "control flow"),
        (takes_a_mask, "tests whether mask is None"),
        (checks_a_type, "uses isinstance"),
        (turns_autocast_off, "has a with or try block"),
        (counts_its_calls, "assigns to calls"),
        (remembers_its_inputs, "keeps values"),
        (sums_into_a_new_tensor, "no input, parameter or buffer"),
        (torch.no_grad()(Parts.run), "is wrapped"),
        (lambda m, *xs: m.run(xs[-1]), "takes *xs"),
    ],
)
def test_a_forward_that_a_graph_would_change_is_kept(forward, reason):
    inner = made_of_parts(forward)
    assert reason in compare(copy.deepcopy(inner), image()).fusion_report
    model = randomised(nn.Sequential(nn.Conv2d(4, 4, 1), nn.PReLU(), inner))
    fast = compare(model, image())
    assert type(fast[2].act) is ops.PReLU
    assert fused_runs(fast)[0] == "0 + 1"


class Untraceable(nn.Module):
    width = 4

    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([nn.Sequential(nn.Conv2d(4, 4, 1), nn.PReLU(4))])

    def forward(self, x):
        return self.blocks[0](x) + self.first_layer(x) if x.numel() else x

    def first_layer(self, x):
        return self.blocks[0][0](x)


def test_submodules_are_optimised_and_the_parent_is_kept():
    model = randomised(Untraceable())
    fast = compare(model, image())
    assert fused_runs(fast) == ["blocks.0.0 + blocks.0.1"]
    assert type(fast) is Untraceable and isinstance(fast.blocks[0], nn.Sequential)


def test_hooks_still_run():
    model = made_of_parts(Parts.run)
    model.conv.register_forward_hook(lambda m, args, y: y * 2)
    model.act.register_forward_pre_hook(lambda m, args: args[0] + 1)
    model.register_forward_hook(lambda m, args, y: -y)
    fast = compare(model, image())
    assert fused_runs(fast) == ["norm"] and "kept model.conv: it has hooks" in fast.fusion_report


class DoubledConv(nn.Conv2d):
    def forward(self, x):
        return 2 * super().forward(x)


class ShiftedPReLU(nn.PReLU):
    def forward(self, x):
        return super().forward(x - 1)


class NormThenRelu(nn.BatchNorm2d):
    def forward(self, x):
        return super().forward(x).relu()


@pytest.mark.filterwarnings("ignore:.*weight_norm.* is deprecated")
@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("conv", lambda: parametrizations.weight_norm(nn.Conv2d(4, 4, 1))),
        ("conv", lambda: nn.utils.weight_norm(nn.Conv2d(4, 4, 1))),
        ("conv", lambda: DoubledConv(4, 4, 1)),
        ("act", lambda: parametrizations.weight_norm(nn.PReLU(4))),
        ("act", ShiftedPReLU),
        ("act", lambda: ops.PReLU(6, dim=-1)),
        ("norm", lambda: NormThenRelu(4)),
        ("norm", lambda: nn.BatchNorm2d(4, track_running_stats=False)),
    ],
)
def test_unusual_layers_are_left_alone(name, build, device):
    model = made_of_parts(Parts.run)
    setattr(model, name, build())
    fast = compare(randomised(model).to(device), image(device))
    assert name not in "".join(fused_runs(fast))


@pytest.mark.parametrize(
    "forward", [forward for forward, _ in GRAPHS[:5]] + [lambda m, x: m.norm(x)]
)
def test_autocast(forward, device):
    with torch.autocast(device, torch.bfloat16):
        compare(made_of_parts(forward, device), image(device), rtol=0.03, atol=0.03)


def test_training_mode_is_refused():
    model = made_of_parts(Parts.run)
    model.norm.train()
    with pytest.raises(ValueError, match=r"norm is in training mode.*model\.eval\(\)"):
        ops.optimize(model)


def block():
    body = [nn.BatchNorm2d(4), nn.Conv2d(4, 4, 3, 1, 1), nn.BatchNorm2d(4)]
    return randomised(
        nn.Sequential(Residual(body, then=nn.PReLU(4)), nn.Conv2d(4, 2, 1), nn.PReLU())
    )


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
def test_the_result_is_an_ordinary_module(device):
    model, x = block().to(device), image(device)
    fast = ops.optimize(model)
    saved = io.BytesIO()
    torch.jit.save(torch.jit.freeze(torch.jit.script(fast)), saved)
    saved.seek(0)
    restored = ops.optimize(block().to(device))
    restored.load_state_dict(fast.state_dict())
    twins = [ops.optimize(fast), copy.deepcopy(fast), pickle.loads(pickle.dumps(fast)), restored]
    for twin in [*twins, torch.jit.load(saved), torch.jit.trace(fast, x[:1])]:
        assert_close(twin(x), model(x))
    assert_close(fast.half()(x.half()).float(), model(x), rtol=0.01, atol=0.01)
    with pytest.raises(RuntimeError, match="Missing key"):  # which would leave stale statistics
        fast.load_state_dict(model.state_dict())


@pytest.mark.cuda
def test_the_result_can_be_captured():
    model, x = block().cuda(), image("cuda")
    fast, graph = ops.optimize(model), torch.cuda.CUDAGraph()
    with torch.no_grad():
        fast(x)
        with torch.cuda.graph(graph):
            y = fast(x)
        x.normal_()
        graph.replay()
        assert_close(y, model(x))
