"""The layers as modules, and through TorchScript."""

import copy
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from layer_cases import CASES, each_case
from support import INT64_MAX, INT64_MIN, run_python, scripted_if_possible
from torch import nn
from torch.testing import assert_close

import torch_trt_ops as ops


@each_case
def test_matches_stock_pytorch(case, device):
    layer, inputs = case.layer().to(device), case.inputs(5, device)
    assert_close(layer(*inputs), case.stock(layer, *inputs))
    assert type(layer).__name__ in repr(layer)


@each_case
def test_copies_and_casts(case, device):
    layer, inputs = case.layer().to(device), case.inputs(5, device)
    restored = case.layer().to(device)
    restored.load_state_dict(layer.state_dict())
    twins = [copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), restored]
    halved = copy.deepcopy(layer).half()
    expected = layer(*inputs)
    for twin in twins:
        assert_close(twin(*inputs), expected)
    halves = [x.half() if x.is_floating_point() else x for x in inputs]
    assert_close(halved(*halves), expected, check_dtype=False, atol=0.02, rtol=0.01)


@pytest.mark.parametrize("case", CASES[:-1], ids=lambda case: case.label)
def test_fx_traces_the_operator(case):
    layer, inputs = case.layer(), case.inputs(5, "cpu")
    assert "torch.ops.torch_trt_ops" in torch.fx.symbolic_trace(copy.deepcopy(layer)).code
    assert_close(torch.fx.symbolic_trace(copy.deepcopy(layer))(*inputs), layer(*inputs))


LOAD_AND_COMPARE = """
import pathlib, sys, torch, torch_trt_ops
paths = sorted(pathlib.Path(sys.argv[1]).glob("*.pt"))
for path in paths:
    inputs, expected = torch.load(path.with_suffix(".io"))
    for _ in range(2):
        torch.testing.assert_close(torch.jit.load(path)(*inputs), expected, msg=path.name)
print(len(paths))
"""


@pytest.mark.torchscript
def test_torchscript_files_run_in_a_fresh_process_at_other_sizes(device, tmp_path):
    for case in CASES:
        layer, example = case.layer().to(device).eval(), case.inputs(5, device)
        scripted = torch.jit.script(copy.deepcopy(layer))
        traced = torch.jit.trace(copy.deepcopy(layer), example, check_trace=False)
        traced.load_state_dict(layer.state_dict())
        forms = {"script": scripted, "trace": traced, "freeze": torch.jit.freeze(scripted)}
        inputs = case.inputs(11, device)
        expected = layer(*inputs)
        for form, module in forms.items():
            module.save(tmp_path / f"{case.label}-{form}.pt")
            torch.save((inputs, expected), tmp_path / f"{case.label}-{form}.io")
    assert int(run_python("-c", LOAD_AND_COMPARE, tmp_path)) == 3 * len(CASES)


@pytest.mark.torchscript
def test_a_scripted_model_of_all_six(device, tmp_path):
    model = nn.Sequential(
        nn.Conv1d(2, 4, 1),
        ops.PReLU(4),
        ops.Slice([-1], [INT64_MIN], [2], [-2]),
        ops.Diag(1, batch_dims=-1),
        ops.DiagPart(1, batch_dims=-2),
        ops.Increment(2),
        Quantise(),
        ops.Bincount(6, batch_dims=1),
    ).to(device)
    torch.jit.script(model).save(tmp_path / "model.pt")
    loaded = torch.jit.load(tmp_path / "model.pt")
    x = torch.randn(3, 2, 20, device=device)
    ids = (F.prelu(model[0](x), model[1].weight).flip(2)[..., ::2] + 2).long().flatten(1)
    expected = (ids[..., None] == torch.arange(6, device=device)).sum(1)
    for _ in range(3):  # the executor optimises after a few runs
        assert torch.equal(loaded(x), expected)


class Quantise(nn.Module):
    def forward(self, x):
        return x.long()


@pytest.mark.torchscript
def test_in_place_functions_script():
    @torch.jit.script
    def run(x, weight, counts):
        ops.fused_prelu_(ops.prelu_(ops.increment_(x, -2), weight), None, residual=weight)
        ops.bincount_add_(counts, ops.slice(x, [0], [x.size(0) - 1]).long())

    x, counts = torch.tensor([0.0, 3, 9]), torch.ones(3, dtype=torch.int64)
    run(x, torch.tensor([0.5]), counts)
    assert (x.tolist(), counts.tolist()) == ([-0.5, 1.5, 7.5], [2, 2, 1])


def test_prelu_replaces_the_stock_layer():
    stock, ours = nn.PReLU(3, 0.1, dtype=torch.float64), ops.PReLU(3, 0.1, dtype=torch.float64)
    assert isinstance(ours, nn.PReLU)
    assert (ours.num_parameters, ours.init) == (3, 0.1)
    x = torch.randn(2, 3, 4, dtype=torch.float64)
    for source, target in ((stock, ours), (ours, stock)):
        nn.init.normal_(source.weight)
        target.load_state_dict(source.state_dict())
        assert torch.equal(ours(input=x), stock(input=x))


def test_confusion_matrix_accumulates_until_reset(device):
    layer = ops.ConfusionMatrix(2).to(device)
    labels = torch.tensor([0, 1, 1, INT64_MAX], device=device)
    for module in (copy.deepcopy(layer), *scripted_if_possible(layer)):
        first = module(labels, labels)
        module(labels, 1 - labels)
        assert module.state_dict()["matrix"].tolist() == [[1, 1], [2, 2]]
        module.reset()
        assert not module.matrix.any()
        assert first.tolist() == [[1, 0], [0, 2]]


def test_layers_take_numpy_numbers():
    one, x = np.int64(1), torch.arange(3)
    model = nn.Sequential(
        ops.Increment(one),
        ops.Slice(np.array([1]), [np.int32(3)]),
        ops.Diag(one),
        ops.Bincount(np.uint8(4), cumulative=np.True_),
    )
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    for form in (model, *scripted_if_possible(model), compiled):
        assert form(x).tolist() == [7, 7, 8, 9]
