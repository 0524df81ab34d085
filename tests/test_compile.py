"""torch.compile, torch.export, AOTInductor, and the way back to stock operators."""

import copy
import re

import pytest
import torch
from layer_cases import each_case
from samples import SAMPLES, each
from support import INT64_MAX, INT64_MIN, LAYOUTS, map_tensors, run_python, tidy, values
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor.utils import run_and_get_code
from torch.testing import assert_close

import torch_trt_ops as ops


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    # The caches' keys do not cover our decompositions, so they would hide a change to them.
    with (
        torch._functorch.config.patch(enable_autograd_cache=False),
        torch._inductor.config.patch(fx_graph_cache=False),
    ):
        yield


def ours_in(program):
    return [n for n in program.graph.nodes if "torch_trt_ops" in str(n.target)]


@each(SAMPLES)
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_decompositions_match_the_kernels(sample, layout, device):
    args = map_tensors(LAYOUTS[layout], sample.arguments(device))
    assert_close(
        ops.decompositions()[sample.operator](*args), sample.function(*args), check_stride=True
    )


@each_case
def test_one_compilation_serves_every_size_in_grad_mode(case, device):
    layer = case.layer().to(device)
    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(copy.deepcopy(layer), backend=counter, fullgraph=True, dynamic=True)
    counts = set()
    for size in (11, 9, 10, 5):
        inputs = case.inputs(size, device)
        assert_close(compiled(*inputs), layer(*inputs))
        # PyTorch compiles anew for a slice that keeps a whole axis, and for its own convolution.
        if (size, case.label) != (5, "slice") and case.label != "optimized":
            counts.add(counter.frame_count)
    assert len(counts) <= 1
    # As for a stock norm, Dynamo starts over once to make eps a constant.
    has_eps = case.label in ("fused_norm", "fused_group_norm", "fused_conv")
    assert counts <= ({1, 2} if has_eps else {1})


class Everything(nn.Module):
    def __init__(self):
        super().__init__()
        self.prelu = ops.PReLU(3)

    def forward(self, x):
        y = ops.increment_(self.prelu(x), 2)
        y = ops.fused_prelu_(ops.slice(y, [-1], [INT64_MIN], [2], [-2]), self.prelu.weight)
        ids = ops.diag_part(ops.diag(y, 1, -1), 1, -2).long()
        counts = ops.bincount_add_(ops.bincount(ids, size=4), ids)
        offsets = ops.bincount(ids, size=4, dtype=torch.int32, cumulative=True)
        from_scores = ops.confusion_matrix(ids[:, 0], y, 3, weights=y[:, 1], batch_dims=1)
        sorts = *ops.counting_sort(ids, 4), *ops.counting_sort(ids, 3, torch.int32)
        return y, counts, offsets, ops.confusion_matrix(ids, ids.flip(0), 3), from_scores, *sorts


def test_inductor_fuses_all_but_the_counting(device):
    model, x = Everything().to(device), torch.randn(2, 3, 9, device=device)
    with torch.no_grad():
        result, (code,) = run_and_get_code(torch.compile(model, fullgraph=True), x)
    assert_close(result, model(x))
    assert set(re.findall(r"= torch\.ops\.torch_trt_ops\.(\w+)\.default\(", code)) == {
        "bincount",
        "confusion_matrix",
        "counting_sort",
    }


@pytest.mark.parametrize("cpp_wrapper", [False, True])
def test_a_compiled_sort_writes_int32_itself(cpp_wrapper, device):
    layer, x = ops.CountingSort(4, torch.int32), torch.randint(5, (9,), device=device)
    compiled = torch.compile(layer, fullgraph=True, options={"cpp_wrapper": cpp_wrapper})
    results, (code,) = run_and_get_code(compiled, x)
    assert_close(results, layer(x))
    assert "fused__to_copy" not in code


def test_compiled_bools_are_0_or_1(device):
    def model(m):
        counts = ops.bincount(m, m, size=2, dtype=torch.float32)
        return ops.increment(m), ops.increment(m, 0.5), counts, ops.confusion_matrix(m, m, 2)

    class Model(nn.Module):
        def forward(self, m):
            return model(m)

    mask = values((100,), torch.bool).to(device)
    stock = torch.export.export(Model(), (mask,)).run_decompositions(ops.decompositions()).module()
    for form in (torch.compile(model, fullgraph=True), stock):
        assert_close(form(mask), model(tidy(mask)))


def test_compiled_backward_raises(device):
    result = torch.compile(ops.PReLU().to(device), fullgraph=True)(torch.randn(4, device=device))
    with pytest.raises(RuntimeError, match="inference only"):
        result.sum().backward()


def test_compiled_arguments_are_still_checked():
    with pytest.raises(RuntimeError, match=r"weight has shape \[4\]; expected \[3\]"):
        torch.compile(ops.prelu, fullgraph=True)(torch.ones(2, 3, 4), torch.ones(4))


def test_compiled_weighted_counts_keep_their_dtype(device):
    ids = torch.tensor([0, 2, 2, 3, 1, 0, 3, 3], device=device)
    weights = torch.tensor([1.0, -2, 3, 0, 4, -5, 6, 7], device=device)
    sums = torch.compile(lambda: ops.bincount(ids, weights, size=6) * 1, fullgraph=True)()
    assert_close(sums.cpu(), torch.tensor([-4.0, 4, 1, 13, 0, 0]))


@pytest.mark.parametrize("fullgraph", [False, True])
def test_compiled_bincount_without_size(fullgraph, device):
    compiled = torch.compile(lambda x: ops.bincount(x, minlength=3) + 1, fullgraph=fullgraph)
    for ids in ([0, 0], [7, 1]):
        x = torch.tensor(ids, device=device)
        assert_close(compiled(x), torch.bincount(x, minlength=3) + 1)


def test_sizes_and_bounds_may_be_symbolic():
    def model(x):
        inner, size = ops.slice(x, [1], [x.size(0) - 2]), x.size(0)
        from_scores = ops.confusion_matrix(x, (x[:, None] * x % 5).float(), size)
        return ops.bincount(inner, size=size), ops.counting_sort(inner, size), from_scores

    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(model, backend=counter, fullgraph=True, dynamic=True)
    for length in (9, 14):
        assert_close(compiled(torch.arange(length)), model(torch.arange(length)))
    assert counter.frame_count == 1


@pytest.mark.cuda
def test_reduce_overhead():
    model = Everything().cuda()
    compiled = torch.compile(model, fullgraph=True, mode="reduce-overhead")
    with torch.no_grad():
        for x in torch.randn(4, 2, 3, 9, device="cuda"):
            assert_close(compiled(x), model(x))
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


@each_case
def test_export_save_load_and_decompose(case, device, tmp_path):
    layer = case.layer().to(device)
    program = torch.export.export(
        copy.deepcopy(layer), case.inputs(5, device), dynamic_shapes=case.dynamic_shapes()
    )
    torch.export.save(program, tmp_path / "model.pt2")
    loaded = torch.export.load(tmp_path / "model.pt2")
    kept, stock = loaded.run_decompositions({}), loaded.run_decompositions(ops.decompositions())
    assert bool(ours_in(loaded) and ours_in(kept)) == (case.label != "optimized")
    assert not ours_in(stock)
    for size in (4, 11):
        inputs = case.inputs(size, device)
        for form in (loaded, kept, stock):
            assert_close(copy.deepcopy(form.module())(*inputs), copy.deepcopy(layer)(*inputs))


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [(0, 8, 1), (-1, INT64_MAX, -1), (-20, INT64_MIN, -1), (-2, 0, -1), (1, 5, INT64_MAX)],
)
def test_no_bound_is_baked_in_at_export(start, end, step):
    model = ops.Slice([start], [end], [0], [step])
    program = torch.export.export(
        model, (torch.arange(9),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]
    )
    for form in (program, program.run_decompositions(ops.decompositions())):
        for length in (5, 10, 19):
            assert form.module()(torch.arange(length)).tolist() == [*range(length)][start:end:step]


def test_a_decomposed_program_runs_without_this_package(tmp_path):
    model, x = nn.Sequential(Everything()), torch.randn(2, 3, 9)
    program = torch.export.export(model, (x,)).run_decompositions(ops.decompositions())
    torch.export.save(program, tmp_path / "model.pt2")
    torch.save((x, model(x)), tmp_path / "io.pt")
    script = f"""
import sys, torch
x, expected = torch.load("{tmp_path}/io.pt")
torch.testing.assert_close(torch.export.load("{tmp_path}/model.pt2").module()(x), expected)
print("torch_trt_ops" in sys.modules)
"""
    assert run_python("-c", script) == "False\n"


def test_exported_bincount_without_size():
    program = torch.export.export(ops.Bincount(None, minlength=3), (torch.tensor([0, 1]),))
    for form in (program, program.run_decompositions(ops.decompositions())):
        assert form.module()(torch.tensor([4, 1])).tolist() == [0, 1, 0, 0, 1]


def test_aot_inductor(device, tmp_path):
    model, free = Everything().to(device), torch.export.Dim.DYNAMIC
    with torch.no_grad():
        example = (torch.randn(2, 3, 9, device=device),)
        program = torch.export.export(model, example, dynamic_shapes=[{0: free, 2: free}])
        path = torch._inductor.aoti_compile_and_package(
            program, package_path=str(tmp_path / "m.pt2")
        )
        x = torch.randn(4, 3, 12, device=device)
        assert_close(tuple(torch._inductor.aoti_load_package(path)(x)), model(x))
