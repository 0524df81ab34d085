"""Each way to copy, save, trace, export or compile an optimised model, and the other ways in."""

from __future__ import annotations

import copy
import inspect
import io
import pickle

import pytest
import torch
import torch.nn.functional as F
from optimizing import WIDTH, Parts, assert_same, compare, image, is_fused, network, randomised
from support import ROOT, scripted_if_possible
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

import torch_trt_ops as ops

FREE = [{0: Dim.DYNAMIC, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}]


class Backbone(Parts):
    """From a file with postponed annotations, as all of MONAI's are."""

    def __init__(self):
        super().__init__()
        del self.kept
        self.features = nn.Sequential(
            nn.Conv2d(WIDTH, WIDTH, 1), nn.ReLU(True), nn.GroupNorm(2, WIDTH), nn.MaxPool2d(1)
        )

    def forward_features(self, x: torch.Tensor) -> torch.Tensor:
        a = self.features(self.run(x))
        y = self.joining(torch.cat([a, F.silu(self.second(a))], 1)) * 0.2 + x
        return F.pixel_shuffle(y, 2) + F.interpolate(x[:, :2], scale_factor=2.0)

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        y = self.forward_features(x)
        return y.view(y.size(0), -1), self.features[0](x)


def reloaded(module):
    saved = io.BytesIO()
    torch.jit.save(module, saved)
    saved.seek(0)
    return torch.jit.load(saved)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), ops.optimize]
)
def test_copies_stay_fused_and_stand_alone(duplicate, device):
    model, x = randomised(Backbone()).to(device), image(device)
    fast = compare(model, x)
    twin = duplicate(fast)
    assert type(twin) is Backbone and is_fused(twin, x)
    fast.training = True
    assert is_fused(twin, x)
    assert_same(twin, model, x)
    assert_same(duplicate(twin.features), model.features, x)


def test_methods_and_children_are_fused_when_called_directly(device):
    model, x = randomised(Backbone()).to(device), image(device)
    fast = ops.optimize(model)
    for name in ("forward", "forward_features", "features"):
        assert_same(getattr(fast, name), getattr(model, name), x)
        assert is_fused(getattr(fast, name), x)
    assert inspect.signature(fast.forward) == inspect.signature(model.forward)


def test_each_loads_the_others_state_dict_strictly():
    model, fast = network(), compare(network(), image())
    assert list(fast.state_dict()) == list(model.state_dict())
    fast.load_state_dict(model.state_dict())
    assert_same(fast, model, image())
    model.load_state_dict(fast.state_dict())


def test_data_parallel_replicas_use_their_own_tensors():
    fast = compare(made := nn.Sequential(nn.Sequential(nn.ReLU())).eval(), image())
    replica, inner = fast._replicate_for_data_parallel(), fast[0]._replicate_for_data_parallel()
    replica._modules["0"], inner._modules["0"] = inner, nn.Tanh()
    assert_close(replica(x := image()), x.tanh())
    assert_same(fast, made, x)


@pytest.mark.torchscript
def test_script_keeps_the_runs_of_a_sequential_fused(device):
    model, x = randomised(Backbone()).to(device), image(device)
    fast = ops.optimize(model)
    scripted = reloaded(torch.jit.script(fast))
    scripted.load_state_dict(model.state_dict())
    for form in (scripted, torch.jit.freeze(scripted)):
        for _ in range(3):  # the executor optimises after a few runs
            assert_same(form, model, x)
    assert is_fused(scripted.features, x) and is_fused(fast, x)
    assert_same(scripted.features, model.features, x.contiguous(memory_format=torch.channels_last))


@pytest.mark.torchscript
def test_a_scripted_sequential_follows_train_and_unbatched_inputs():
    model = network()
    scripted = torch.jit.script(ops.optimize(model))
    assert_same(scripted.train(), model.train(), image())
    tail = nn.Sequential(nn.Conv2d(WIDTH, 4, 1), nn.InstanceNorm2d(4), nn.LeakyReLU(0.3)).eval()
    assert_same(torch.jit.script(ops.optimize(tail)), tail, image()[0])


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning:torch_trt_ops")
@pytest.mark.torchscript
def test_trace_is_fused_and_serves_other_sizes(device):
    model = randomised(Backbone()).to(device)
    traced = reloaded(torch.jit.trace(ops.optimize(model), image(device)[:1]))
    x = image(device, (3, WIDTH, 7, 11))
    assert_same(traced, model, x)
    assert is_fused(traced, x)
    traced.load_state_dict(randomised(model).state_dict())
    assert_same(traced, model, x)


@pytest.mark.torchscript
def test_tracing_writes_to_an_input_only_once():
    class Doubling(Parts):
        def forward(self, x):
            return self.run(x.mul_(2))

    x = image()
    torch.jit.trace(ops.optimize(randomised(Doubling())), written := x.clone(), check_trace=False)
    assert_close(written, 2 * x)


def test_export_compile_and_fx_see_the_original(device):
    model, x = randomised(Backbone()).to(device), image(device)
    fast = compare(model, x)
    exported = [torch.export.export(fast, (x,), strict=strict).module() for strict in (False, True)]
    for form in (
        *exported,
        torch.compile(fast, backend="aot_eager", fullgraph=True),
        torch.fx.symbolic_trace(fast),
    ):
        assert_same(form, model, x)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_onnx_graph_is_the_originals():
    pytest.importorskip("onnxscript")
    model, x = network(), image()
    graphs = (
        torch.onnx.export(m, (x,), verbose=False).model_proto.graph
        for m in (compare(model, x), model)
    )
    ours, theirs = ([node.op_type for node in graph.node] for graph in graphs)
    assert ours == theirs


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_a_cuda_graph_sees_later_writes(dtype):
    model, x = randomised(Backbone()).to("cuda", dtype), image("cuda").to(dtype)
    fast, graph = ops.optimize(model), torch.cuda.CUDAGraph()
    with torch.no_grad():
        fast(x)
        with torch.cuda.graph(graph):
            y = fast(x)
        x.normal_()
        fast.load_state_dict(randomised(model).state_dict())
        graph.replay()
        assert_close(y, model(x), rtol=2e-2, atol=2e-2)


@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
def test_the_compile_backend(mode, device):
    model, x = randomised(Backbone()).to(device), image(device)
    compiled = torch.compile(model, backend="torch_trt_ops", fullgraph=True, mode=mode)
    with torch.no_grad(), torch.profiler.profile() as profile:
        for size in (18, 9, 12) if mode is None else (18,) * 3:
            assert_same(compiled, model, x[:, :, :size].contiguous())
    assert "torch_trt_ops::fused_conv" in {event.name for event in profile.events()}


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_scripts_and_saves(strict, device):
    model, x = randomised(Backbone()).to(device), image(device)
    program = torch.export.export(model, (x,), dynamic_shapes=FREE, strict=strict)
    fast = ops.optimize(program)
    assert fast.fusion_report.startswith("5 runs fused, with 5 of the 5 norms and activations")
    scripted = map(reloaded, scripted_if_possible(fast))
    for form in (fast, pickle.loads(pickle.dumps(fast)), *scripted):
        assert_same(form, model, image(device, (3, WIDTH, 7, 11)))
        assert is_fused(form, x)
    assert_close(fast.half()(x.half()), model(x), check_dtype=False, rtol=0.02, atol=0.02)
    assert_same(program.module(), model, x)


@pytest.mark.torchscript
def test_an_exported_program_still_checks_its_sizes():
    scripted = torch.jit.script(ops.optimize(torch.export.export(network(), (image(),))))
    with pytest.raises(torch.jit.Error, match="Guard failed"):
        scripted(image()[:1])


def test_a_model_that_0_1_optimised_opens():
    import saved_models

    saved = torch.load(ROOT / "tests/saved/0.1.0/optimized.pickle", weights_only=False)
    loaded = ops.optimize(saved_models.network())
    loaded.load_state_dict(saved["state_dict"])
    for model in (saved["model"], copy.deepcopy(saved["model"]), loaded):
        assert_close(model(saved["x"]), saved["y"])
        assert (
            is_fused(model, saved["x"]) and model.state_dict().keys() == loaded.state_dict().keys()
        )
