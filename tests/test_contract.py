"""What is true of every operator."""

import os
from pathlib import Path

import pytest
import torch
from samples import IN_PLACE, ONE_OF_EACH, SAMPLES, each
from support import LAYOUTS, check, map_tensors, relaid, tensors, values
from torch.autograd import forward_ad
from torch.testing import assert_close

import torch_trt_ops as ops
from torch_trt_ops._schemas import PUBLIC_OPERATORS

DIFFERENTIABLE = [
    s for s in SAMPLES if tensors(s.function(*s.arguments("cpu")))[0].is_floating_point()
]


def test_every_operator_has_samples():
    """They also show whether the default rules for vmap and DTensor are right for it."""
    pure = {name for name in PUBLIC_OPERATORS if not name.endswith("_")}
    assert {sample.name for sample in SAMPLES} == pure


@each(SAMPLES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_matches_the_oracle(sample, layout, device):
    for dtype in sample.dtypes:
        check(sample.name, device, *sample.build(dtype), layout=LAYOUTS[layout])


@each(SAMPLES)
def test_every_misalignment(sample, device):
    dtype = torch.bfloat16 if torch.bfloat16 in sample.dtypes else torch.int16
    for offset in range(1, 8):
        check(sample.name, device, *sample.build(dtype), layout=lambda t: relaid(t, offset=offset))  # noqa: B023


@each(SAMPLES)
def test_empty_input(sample, device):
    x, *rest = sample.arguments("cpu")
    ranks = (x.dim(), x.dim() + (sample.name == "confusion_matrix"))  # scores have one more
    rest = map_tensors(lambda t: t[:0] if t.dim() in ranks and len(t) == len(x) else t, rest)
    check(sample.name, device, x[:0, :, :0] if sample.label == "diag_part-rank4" else x[:0], *rest)


@each(SAMPLES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_meta_agrees_on_shape_dtype_and_strides(sample, layout, device):
    def described(place):
        results = sample.function(*map_tensors(LAYOUTS[layout], sample.arguments(place)))
        return [(t.shape, t.dtype, t.stride()) for t in tensors(results)]

    assert described(device) == described("meta")


@each(SAMPLES)
def test_function_and_operator_agree_and_leave_inputs_alone(sample, device):
    args = sample.arguments(device)
    before = [t.clone() for t in tensors(args)]
    result = sample.function(*args)
    assert_close(sample.operator(*args), result)
    map_tensors(torch.Tensor.zero_, result)
    assert_close(tensors(args), before, rtol=0, atol=0)


@each(SAMPLES)
def test_opcheck(sample, device):
    torch.library.opcheck(sample.operator, sample.arguments(device))


@each(IN_PLACE)
def test_opcheck_in_place(sample, device):
    operator = getattr(torch.ops.torch_trt_ops, sample.name + "_").default
    torch.library.opcheck(operator, sample.arguments(device))


@each(DIFFERENTIABLE)
def test_lazy_negation(sample, device):
    args = sample.arguments(device)
    lazy = map_tensors(lambda t: torch._neg_view(-t) if t.is_floating_point() else t, args)
    assert_close(sample.function(*lazy), sample.function(*args))


def test_lazy_conjugation(device):
    x = values((4, 4), torch.complex64).to(device).conj()
    assert_close(ops.increment(x, 1j), x + 1j)
    assert_close(ops.slice(x, [1], [3]), x[1:3])
    assert_close(ops.diag_part(x), x.diagonal())
    assert_close(ops.diag(x[0]), x[0].diag())
    expected = x + 1j
    assert_close(ops.increment_(x, 1j), expected)


@each(DIFFERENTIABLE)
def test_backward_raises_for_each_input(sample, device):
    args = sample.arguments(device)
    expected = sample.function(*args)
    for tensor in filter(torch.is_floating_point, tensors(args)):
        tensor.requires_grad_()
        result = sample.function(*args)
        assert_close(result, expected)
        with pytest.raises(RuntimeError, match=f"{sample.name}: .*inference only"):
            result.sum().backward()
        with torch.no_grad():
            assert not sample.function(*args).requires_grad
        tensor.requires_grad_(False)


def test_forward_mode_raises():
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="inference only"):
        ops.increment(forward_ad.make_dual(torch.ones(2), torch.ones(2)))


@each(IN_PLACE)
@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "expanded"])
def test_in_place_writes_only_its_own_elements(sample, layout, device):
    for dtype in (torch.float16, torch.float32):
        x, *rest = map_tensors(lambda t: LAYOUTS[layout](t.to(device)), sample.build(dtype))
        buffer = x.as_strided([x.untyped_storage().nbytes() // x.itemsize], [1], 0)
        expected = buffer.clone()
        expected.as_strided(x.shape, x.stride(), x.storage_offset()).copy_(
            sample.function(x, *rest)
        )
        version = x._version
        assert getattr(ops, sample.name + "_")(x, *rest) is x
        assert x._version > version
        assert_close(buffer, expected, rtol=0, atol=0)


@each(IN_PLACE)
def test_in_place_and_autograd(sample, device):
    in_place = getattr(ops, sample.name + "_")
    leaf, *rest = sample.arguments(device)
    before = leaf.clone()
    with pytest.raises(RuntimeError, match="leaf Variable"):
        in_place(leaf.requires_grad_(), *rest)
    assert torch.equal(leaf, before)
    base = leaf * 2
    in_place(base[:], *rest)
    with pytest.raises(RuntimeError, match="inference only"):
        base.sum().backward()


@each(IN_PLACE)
def test_in_place_and_inference_mode(sample, device):
    in_place = getattr(ops, sample.name + "_")
    with torch.inference_mode():
        x, *rest = sample.arguments(device)
        expected = sample.function(x, *rest)
        assert torch.equal(in_place(x, *rest), expected)
    with pytest.raises(RuntimeError, match="inference tensor"):
        in_place(x, *rest)
    assert torch.equal(x, expected)


@each(ONE_OF_EACH)
def test_100_000_calls_leak_nothing(sample, device):
    args = sample.arguments(device)

    def memory_after(calls):
        for _ in range(calls):
            sample.function(*args)
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        return resident, torch.cuda.memory_allocated()

    before, after = memory_after(5000), memory_after(100_000)
    assert after[0] - before[0] < 1 << 20 and after[1] <= before[1]


def test_subclasses_and_modes_see_the_operator():
    class Tagged(torch.Tensor):
        pass

    class Recorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **(kwargs or {}))

    x, seen = torch.ones(2), []
    assert type(ops.increment(x.as_subclass(Tagged))) is Tagged
    with Recorder():
        ops.increment(x)
    assert seen == [torch.ops.torch_trt_ops.increment]
