"""The optimised copy follows the original through any Python, and any later change."""

import copy
import cProfile
import enum
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from optimizing import (
    WIDTH,
    Parts,
    assert_same,
    compare,
    fused_runs,
    image,
    is_fused,
    made_of_parts,
    network,
    randomised,
)
from torch import nn
from torch._dynamo.utils import counters
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torch.testing import assert_close

import torch_trt_ops as ops


class Mode(enum.Enum):
    A, B = 1, 2


def takes_options(m, x, batch=None, mode=Mode.A, *, skip=None):
    y = m.run(x)
    if batch is not None and batch.get("labels") is None:
        y = y * 2
    if skip is not None:
        y = y + skip
    return y if mode is Mode.A else -y


def test_no_branch_is_frozen(device):
    model, x = made_of_parts(takes_options, device), image(device)
    fast = ops.optimize(model)
    for named in ({}, {"batch": {}}, {"batch": {"labels": 1}}, {"mode": Mode.B}, {"skip": x}, {}):
        assert_same(fast, model, x, **named)
    assert is_fused(fast, x)


def counts_its_calls(m, x):
    m.stats["n"] += 1
    return m.run(x) * m.stats["n"]


def remembers(m, x):
    m.kept.append(m.run(x))
    return sum(m.kept)


def turns_autocast_off(m, x):
    with torch.autocast(x.device.type, enabled=False):
        y = m.run(x.float())
    return m.second(y)


@pytest.mark.parametrize(
    "forward",
    [
        counts_its_calls,
        remembers,
        turns_autocast_off,
        lambda m, x: m.run(x) * m.rng.uniform(),
        lambda m, x: m.run(x) / np.sqrt(2),
        lambda m, x: m.run(x) if x.sum() > 0 else x,
        lambda m, x: m.features[:2](x),
        lambda m, *xs: {"y": m.run(xs[-1]), "n": 3},
        torch.no_grad()(Parts.run),
    ],
)
@pytest.mark.parametrize("autocast", [False, True])
def test_no_state_or_chance_is_frozen(forward, autocast, device):
    model = made_of_parts(forward, device)
    model.stats, model.rng = {"n": 0}, np.random.default_rng(0)
    model.features = nn.Sequential(model.conv, model.norm, model.act).eval()
    fast = ops.optimize(model)
    with torch.autocast(device, torch.bfloat16, autocast):
        for x in (image(device), -image(device).abs(), image(device).abs()):
            assert_same(fast, model, x, tolerance=0.15 if autocast else 1e-4)
    assert fast.stats == model.stats and len(fast.kept) == len(model.kept)


def test_a_forward_that_keeps_changing_is_given_up():
    model = made_of_parts(counts_its_calls)
    model.stats = {"n": 0}
    fast, x = ops.optimize(model), image()
    for _ in range(20):
        assert_same(fast, model, x, tolerance=1e-3)
    assert "kept model in Python, with only its submodules fused: it changed" in fast.fusion_report


def test_submodules_of_a_forward_that_dynamo_cannot_follow_are_fused(capsys):
    class Talkative(nn.Sequential):
        def forward(self, x):
            print("called")
            return self[0](x)

    fast = compare(Talkative(network()).eval(), image())
    assert capsys.readouterr().out == "called\n" * 4 and is_fused(fast, image())
    assert fast.fusion_report.startswith("3 runs fused, with 4 of the 4 norms and activations")
    assert 'print("called")' in fast.fusion_report


def fold_batch_norm(m):
    m.conv, m.norm = fuse_conv_bn_eval(m.conv, m.norm), nn.Identity()


def follow_through_data(m):
    for tensor in (*m.parameters(), m.norm.running_var):
        tensor.data.mul_(0.9)


def replace_data(m):
    m.norm.running_var.data = m.norm.running_var * 2
    m.conv.weight.data = m.conv.weight[..., :1].clone()


def patch_forward(m):
    m.act.forward = torch.tanh


CHANGES = {
    "checkpoint": lambda m: m.load_state_dict({"norm.bias": torch.ones(WIDTH)}, strict=False),
    "assigned checkpoint": lambda m: m.load_state_dict(
        {k: v * 2 for k, v in m.state_dict().items()}, assign=True
    ),
    "data": follow_through_data,
    "new data": replace_data,
    "folding": fold_batch_norm,
    "train": lambda m: m.train(),
    "train one": lambda m: m.norm.train(),
    "swap": lambda m: setattr(m, "act", nn.ReLU()),
    "setting": lambda m: setattr(m.conv, "padding", (2, 2)),
    "no bias": lambda m: setattr(m.conv, "bias", None),
    "hook": lambda m: m.norm.register_forward_hook(lambda _, args, y: y * 2),
    "pre-hook": lambda m: m.act.register_forward_pre_hook(lambda _, args: args[0] + 1),
    "root hook": lambda m: m.register_forward_hook(lambda _, args, y: -y),
    "patched forward": patch_forward,
    "patched method": lambda m: setattr(m, "run", m.second),
    "format": lambda m: m.to(memory_format=torch.channels_last),
    "parametrisation": lambda m: nn.utils.parametrize.register_parametrization(
        m.conv, "weight", nn.Tanh()
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_changes_after_the_first_call_are_followed(change, device):
    model, x = made_of_parts(device=device), image(device)
    fast = compare(model, x)
    for module in (fast, model):
        CHANGES[change](module)
    assert_same(fast, model, x)
    assert_close(fast.state_dict(), model.state_dict())


def test_appended_layers_casts_and_moves(device):
    model, x = network(), image()
    fast = compare(model, x)
    for module in (fast, model):
        module.append(nn.ReLU6()).to(device).half()
    assert_same(fast, model, x.to(device).half(), tolerance=2e-2)
    assert is_fused(fast, x.to(device).half())


def test_hooks_see_what_the_original_shows(device):
    model, x, seen = network(device), image(device), []
    fast = compare(model, x)
    for module in (fast, model):
        handle = module[0].body[1].register_forward_hook(lambda _, args, y: seen.append((args, y)))
        module(x)
        handle.remove()
        module(x)
    assert len(seen) == 2
    assert_close(*seen, check_stride=True, rtol=1e-4, atol=1e-4)
    with nn.modules.module.register_module_forward_hook(
        lambda layer, args, y: y + isinstance(layer, nn.PReLU)
    ):
        assert_same(fast, model, x)


SHARED = {}


@pytest.mark.parametrize("store", [{}, SHARED], ids=["closure", "global"])
def test_a_hook_that_feeds_the_forward_feeds_the_copy(store):
    def global_hook(_, args, y):
        SHARED["norm"] = y

    model = made_of_parts(lambda m, x: m.run(x) + m.activations["norm"])
    model.activations = store
    model.norm.register_forward_hook(
        global_hook if store is SHARED else lambda _, args, y: store.update(norm=y)
    )
    fast, x = ops.optimize(model), image()
    result = fast(x)
    assert not store
    assert_close(result, model(x), rtol=1e-4, atol=1e-4)
    store.clear()


def test_a_hook_that_cannot_serve_a_copy_is_named():
    def counting_hook(_, args, y):
        global last
        last = SHARED["y"] = y

    model = made_of_parts()
    model.activations = SHARED
    model.norm.register_forward_hook(counting_hook)
    with pytest.raises(
        ValueError, match="counting_hook reaches the model through the global SHARED"
    ):
        ops.optimize(model)


def test_gradients_are_right_or_refused(device):
    model, x = made_of_parts(device=device), image(device)
    model.conv.requires_grad_(False)
    fast = ops.optimize(model)
    with pytest.raises(RuntimeError, match="inference only"):
        fast(x).sum().backward()
    for module in (fast, model):
        module.train()(x).square().sum().backward()
    assert_close(fast.norm.weight.grad, model.norm.weight.grad)


def test_a_bad_call_raises_what_the_original_does_and_costs_no_fusion():
    model, fast = made_of_parts(), ops.optimize(made_of_parts())
    for module in (model, fast):
        with pytest.raises(RuntimeError, match="to have 8 channels"):
            module(torch.ones(1, 3, 5, 5))
    assert is_fused(fast, image())


def test_training_mode_is_refused():
    model = made_of_parts()
    model.norm.train()
    with pytest.raises(ValueError, match=r"norm is in training mode.*model\.eval\(\)"):
        ops.optimize(model)


def test_20_models_of_one_class_are_all_fused():
    models = [ops.optimize(randomised(Parts())) for _ in range(20)]
    assert all(is_fused(model, image()) for model in models)


def test_30_sizes_take_two_captures(device):
    model = (
        nn.Sequential(
            network(device),
            nn.MaxPool2d(3, 2, 1),
            nn.Conv2d(2, WIDTH, 3, 2, 1),
            nn.GroupNorm(2, WIDTH),
        )
        .eval()
        .to(device)
    )
    fast, before = ops.optimize(model), counters["stats"]["unique_graphs"]
    for step in range(30):
        x = image(device, (1 + step // 2 % 3, WIDTH, 9 + step, 9 + step * 7 % 11))
        assert_same(fast, model, x, tolerance=1e-3)
    assert counters["stats"]["unique_graphs"] - before == 2 and is_fused(fast, x)


def test_threads_optimise_and_serve_at_once(device):
    model, served = network(device), ops.optimize(network(device))
    served.load_state_dict(model.state_dict())

    def work(index):
        x = torch.full((1, WIDTH, 9 + index % 3, 9), index / 9, device=device)
        with torch.no_grad():
            return served(x), ops.optimize(model)(x), model(x)

    with ThreadPoolExecutor(4) as pool:
        for shared, own, expected in pool.map(work, range(8)):
            assert_close((shared, own), (expected, expected), rtol=1e-4, atol=1e-4)
    assert "kept" not in served.fusion_report


def test_profilers_and_dispatch_modes():
    from torch.utils.flop_counter import FlopCounterMode

    model, x, flops = network(), image(), []
    with torch.profiler.profile(with_stack=True), cProfile.Profile():
        fast = compare(model, x)
    for module in (fast, model):
        with FlopCounterMode(display=False) as counter:
            module(x)
        flops.append(counter.get_total_flops())
    assert flops[0] == flops[1] > 0 and is_fused(fast, x)
    assert_close(torch.vmap(fast)(x[None]), model(x)[None])


def test_the_users_dynamo_is_left_alone():
    model, x, graphs = network(), image(), []
    compiled = torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph)
    compiled(x)
    settings = copy.deepcopy(torch._dynamo.config.get_config_copy()["skip_nnmodule_hook_guards"])
    for _ in range(10):
        ops.optimize(model)(x)
    compiled(x)
    assert len(graphs) == 1 and torch._dynamo.config.skip_nnmodule_hook_guards == settings


def test_a_deleted_model_is_freed():
    fast = ops.optimize(network())
    fast(image())
    weight = weakref.ref(fast[1].weight)
    del fast
    gc.collect()
    assert weight() is None


def test_the_report_says_what_is_expected_and_then_what_ran():
    fast = ops.optimize(network())
    assert fast.fusion_report.startswith("0 runs fused so far")
    assert "to be fused model.1 + model.3" in fast.fusion_report
    fast(image())
    assert fused_runs(fast) == ["0.body.0", "0.body.1 + 0.body.2 + add + 0.then", "1 + 3"]
