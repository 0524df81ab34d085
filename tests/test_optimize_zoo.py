import copy

import pytest
import torch
from optimizing import stock_calls
from torch.utils._pytree import tree_leaves
from zoo import ZOO, timm

import torch_trt_ops as ops
from benchmarks.weights import calibrated

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", ZOO)
@torch.no_grad()
def test_the_answer_is_the_models_and_few_layers_are_left(name, device):
    build, shape = ZOO[name]
    x, dtype = (
        torch.randn(shape, device=device),
        torch.float16 if device == "cuda" else torch.float32,
    )
    if (name, device) == ("span", "cuda"):  # it folds its own weights, which then overflow float16
        dtype = torch.bfloat16
    model = calibrated(build().to(device), x).to(dtype)
    x = x.to(dtype)
    exact = tree_leaves(copy.deepcopy(model).double()(x.double()))
    fast = ops.optimize(model)
    ours, theirs = fast(x), model(x)
    assert type(ours) is type(theirs) and exact
    # A deep random network amplifies rounding, so the original's own error is the measure.
    for a, b, c in zip(tree_leaves(ours), tree_leaves(theirs), exact, strict=True):
        assert (a.shape, a.dtype, a.stride()) == (b.shape, b.dtype, b.stride())
        assert (a - c).norm() <= 3 * (b - c).norm() + 20 * torch.finfo(dtype).eps * c.norm()
    fast(x)  # a model that changes itself in its first call is captured again in its second
    assert stock_calls(lambda: fast(x)) <= stock_calls(lambda: model(x)) / 10


@torch.no_grad()
def test_timm_models_can_be_changed_as_usual():
    fast, x = ops.optimize(timm.create_model("resnet10t").eval()), torch.randn(1, 3, 64, 64)
    assert fast(x).shape == (1, 1000)
    fast.reset_classifier(7)
    assert fast(x).shape == (1, 7)
    fast.forward_features(x)
    assert stock_calls(lambda: fast.forward_features(x)) == 0
