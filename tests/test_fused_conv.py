"""fused_conv. On a Hopper GPU each test runs every one of our kernels that fits its shape."""

import random
from contextlib import contextmanager
from math import inf, nan

import oracles
import pytest
import torch
import torch.nn.functional as F
from support import (
    LAYOUTS,
    assert_identical,
    check,
    map_tensors,
    run_python,
    scripted_if_possible,
    values,
)
from torch.testing import assert_close

import torch_trt_ops as ops
from benchmarks.convolutions import KERNELS
from torch_trt_ops._loader import build_facts

HALVES = [torch.float16, torch.bfloat16]
force = torch.ops.torch_trt_ops._force_conv_kernel


def has_kernels(device):
    built = build_facts.HOPPER_KERNELS
    return device == "cuda" and built and torch.cuda.get_device_capability() == (9, 0)


@contextmanager
def forced(kernel):
    force(kernel)
    try:
        yield
    finally:
        force("")


def each_result(device, call, kernels=KERNELS):
    """Yields the name and result of each kernel that takes the call."""
    for kernel in kernels if has_kernels(device) else ["stock"]:
        with forced(kernel):
            result = call()
            ran = force("")
        if ran == kernel:
            yield kernel, result


def integers(shape, dtype, reach=2):
    return torch.randint(-reach, reach + 1, shape).to(dtype)


def check_exactly(
    device,
    x_shape,
    weight_shape,
    dtype=torch.float16,
    layout="channels_last",
    kernels=KERNELS,
    **options,
):
    """With small integers every sum is exact. Returns the kernels that ran."""
    x, weight = integers(x_shape, dtype), integers(weight_shape, dtype, 1)
    x = LAYOUTS[layout](x)
    plain = oracles.fused_conv(x.double(), weight, **options)
    steps = {
        "bias": LAYOUTS[layout](integers(weight_shape[:1], dtype)),
        "residual": LAYOUTS[layout](integers(plain.shape, dtype)),
        "activation": "leaky_relu",
        "negative_slope": 0.5,
    }
    once, twice = (oracles.fused_norm(y, **steps).to(dtype) for y in (plain, plain.to(dtype)))
    x, steps = map_tensors(lambda t: LAYOUTS[layout](t.to(device)), (x, steps))
    weight, ran = weight.to(device), []
    for kernel, y in each_result(
        device, lambda: ops.fused_conv(x, weight, **options, **steps), kernels
    ):
        # cuDNN may take a way that is not exact, such as Winograd's.
        if kernel == "stock":
            assert_close(
                y.cpu(),
                twice,
                rtol=0.02,
                atol=0.5,
                msg=str((x_shape, weight_shape, dtype, layout, options)),
            )
        else:
            assert torch.equal(y.cpu(), once), (kernel, x_shape, weight_shape, options, layout)
        ran.append(kernel)
    return ran


SHAPES = {
    "one_tile": ((1, 64, 16, 16), (64, 64, 3, 3), {"padding": [1]}),
    "ragged": ((3, 72, 19, 37), (104, 72, 3, 3), {"padding": [1]}),
    "many_tiles": ((5, 24, 120, 131), (24, 24, 3, 3), {"padding": [1]}),
    "odd_widths": ((2, 90, 17, 9), (90, 90, 3, 3), {"padding": [1]}),
    "wide": ((9, 256, 7, 7), (264, 256, 3, 3), {"padding": [1]}),
    "stride": ((2, 48, 33, 30), (64, 48, 3, 3), {"stride": [2], "padding": [1]}),
    "pointwise": ((4, 200, 14, 14), (160, 200, 1, 1), {}),
    "pointwise_stride": ((3, 64, 15, 14), (128, 64, 1, 1), {"stride": [2]}),
    "dilated": ((1, 32, 20, 21), (32, 32, 3, 3), {"padding": [2], "dilation": [2]}),
    "first_layer": ((2, 3, 35, 41), (64, 3, 3, 3), {"padding": [1]}),
    "stem": ((2, 3, 45, 38), (64, 3, 7, 7), {"stride": [2], "padding": [3]}),
    "last_layer": ((1, 64, 18, 25), (3, 64, 3, 3), {"padding": [1]}),
    "depthwise": ((3, 136, 13, 18), (136, 1, 3, 3), {"padding": [1], "groups": 136}),
    "depthwise_stride": (
        (2, 24, 21, 19),
        (24, 1, 5, 5),
        {"stride": [2], "padding": [2], "groups": 24},
    ),
}


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize(
    ("dtype", "layout"), [(torch.float16, "channels_last"), (torch.bfloat16, "contiguous")], ids=str
)
def test_small_integers_match_exactly(name, dtype, layout, device):
    x_shape, weight_shape, options = SHAPES[name]
    ran = check_exactly(device, x_shape, weight_shape, dtype, layout, **options)
    assert len(ran) > has_kernels(device)
    assert name != "one_tile" or not has_kernels(device) or len(ran) >= len(KERNELS) - 3


@pytest.mark.cuda
@pytest.mark.parametrize("family", ["depthwise", "direct", "resident", "streamed"])
def test_one_family_alone(family):
    """For the sanitizers, which must not meet cuDNN's kernels."""
    kernels = [kernel for kernel in KERNELS if kernel.startswith(family)]
    ran = [check_exactly("cuda", x, w, kernels=kernels, **rest) for x, w, rest in SHAPES.values()]
    assert any(ran)


def test_random_shapes_match_exactly(device, seed):
    draw = random.Random(seed)
    edges = [1, 2, 7, 8, 9, 15, 16, 17, 31, 32, 33]
    widths = [1, 3, 4, 8, 15, 16, 24, 32, 33, 48, 56, 64, 65, 72, 96, 128, 136]
    for _ in range(150 if has_kernels(device) else 20):
        inputs, outputs = draw.choices(widths, k=2)
        taps, groups = draw.choices([1, 2, 3, 3, 3, 5, 7], k=2), 1
        if draw.random() < 0.2:
            outputs = groups = inputs = draw.choice([8, 24, 136])
            taps = [draw.choice([3, 5, 7])] * 2
        stride, dilation = draw.choices([1, 1, 1, 2, 2, 3], k=2), draw.choices([1] * 5 + [2], k=2)
        padding = [draw.choice([0, k // 2, k]) for k in taps]
        sizes = [
            max(1, (draw.choice(edges) - 1) * s + d * (k - 1) + 1 - 2 * p + draw.randrange(s))
            for k, s, d, p in zip(taps, stride, dilation, padding, strict=True)
        ]
        options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        options["channels_last"] = draw.choice([None, False, True])
        shapes = (draw.choice([1, 2, 5]), inputs, *sizes), (outputs, inputs // groups, *taps)
        kernels = ["depthwise", *draw.sample(KERNELS[2:], 5), "stock"][: 7 if groups > 1 else 6]
        check_exactly(
            device, *shapes, draw.choice(HALVES), draw.choice([*LAYOUTS]), kernels, **options
        )


@pytest.mark.parametrize("length", [130, 1024, 2051])
@pytest.mark.parametrize(("taps", "dilation"), [(3, 1), (3, 128), (31, 1), (2, 3)])
def test_depthwise_lines_match_exactly(length, taps, dilation, device):
    options = {"padding": [dilation * (taps // 2)], "dilation": [dilation], "groups": 5}
    for dtype, layout in zip(HALVES, ("contiguous", "padded"), strict=True):
        kernels = ["depthwise 1-D"]
        assert check_exactly(
            device, (3, 5, length), (5, 1, taps), dtype, layout, kernels, **options
        )


@pytest.mark.parametrize(("inputs", "outputs"), [(2, 2), (1, 4), (4, 3)])
@pytest.mark.parametrize(
    "options", [{"padding": [1]}, {"stride": [2, 1, 3], "dilation": [1, 2, 1]}]
)
def test_thin_volumes_match_exactly(inputs, outputs, options, device):
    shapes = (2, inputs, 13, 9, 37), (outputs, inputs, 3, 2, 3)
    for dtype, layout in zip(HALVES, ("channels_last", "padded"), strict=True):
        assert check_exactly(device, *shapes, dtype, layout, ["thin 3-D"], **options)


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["many_tiles", "wide", "stride", "first_layer", "depthwise"])
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_as_accurate_as_eager_and_repeatable(name, dtype):
    x_shape, weight_shape, options = SHAPES[name]
    x, weight = values(x_shape, dtype).cuda(), values(weight_shape, dtype).cuda() / 16
    mean, scale, shift, slopes = values((4, weight_shape[0]), dtype).cuda()
    norm = (mean, scale.abs() + 0.5, scale, shift)
    steps = dict(
        zip(("mean", "var", "scale", "shift"), norm, strict=True), activation="prelu", slopes=slopes
    )
    exact = oracles.fused_conv(x.double(), weight, **options, **steps)
    window = {key: value * 2 if key != "groups" else value for key, value in options.items()}
    eager = F.prelu(F.batch_norm(F.conv2d(x, weight, **window), *norm), slopes)

    def twice():
        return [ops.fused_conv(x, weight, **options, **steps) for _ in range(2)]

    for kernel, (first, second) in each_result("cuda", twice):
        assert (first - exact).norm() <= (eager - exact).norm(), kernel
        assert torch.equal(first, second), kernel


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["odd_widths", "stride", "first_layer", "stem", "depthwise"])
def test_inf_and_nan_reach_only_their_own_outputs(name):
    x_shape, weight_shape, options = SHAPES[name]
    x, weight = integers(x_shape, torch.float16), torch.ones(weight_shape, dtype=torch.float16)
    x[0, -1, 0, 0], x[0, 0, -1, -1], x[1, 1, 8, 7], x[1, 0, 0, -1] = inf, nan, -inf, nan
    expected = oracles.fused_conv(x, weight, **options)
    for _, y in each_result(
        "cuda", lambda: ops.fused_conv(x.cuda(), weight.cuda(), **options), KERNELS[1:]
    ):
        assert_identical(y + 0.0, expected + 0.0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_ranges_of_one_buffer(dtype, device):
    buffer = integers((2, 11, 19, 96), dtype).to(device).permute(0, 3, 1, 2)
    weight, expected = integers((32, 40, 3, 3), dtype, 1).to(device), buffer.clone()
    x, out, residual = buffer[:, :40], buffer[:, 40:72], buffer[:, 8:40]
    expected[:, 40:72] = oracles.fused_conv(x, weight, padding=[1], residual=residual)
    for _ in each_result(
        device, lambda: ops.fused_conv_into_(out, x, weight, padding=[1], residual=residual)
    ):
        assert_close(buffer, expected, rtol=0, atol=0.01)
        out.zero_()


def test_out_may_not_be_an_input(device):
    x, weight = torch.ones(1, 2, 3, 3, device=device), torch.ones(2, 2, 1, 1, device=device)
    with pytest.raises(RuntimeError, match="x overlaps the tensor being written"):
        ops.fused_conv_into_(x, x, weight)
    with pytest.raises(RuntimeError, match=r"out has shape \[1, 2, 3, 2\]"):
        ops.fused_conv_into_(x[..., :2].clone(), x, weight)


def test_writing_into_takes_every_route(device):
    def write(out, x, weight):
        return ops.fused_conv_into_(out, x, weight, padding=[1], activation="relu")

    out, x, weight = (torch.randn(2, 2, 2, 3, 3, device=device) for _ in range(3))
    expected = torch.stack(
        [F.conv2d(a, w, padding=1).relu() for a, w in zip(x, weight, strict=True)]
    )
    assert_close(torch.vmap(write)(out.clone(), x, weight), expected)
    for form in (
        *scripted_if_possible(write),
        torch.compile(write, backend="aot_eager", fullgraph=True),
    ):
        form(written := out[0].clone(), x[0], weight[0])
        assert_close(written, expected[0])
    torch.library.opcheck(
        torch.ops.torch_trt_ops.fused_conv_into_.default, (out[0], x[0], weight[0], None, [1])
    )


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("transposed", [False, True])
def test_every_kind_of_convolution(axes, transposed, device):
    x, weight = values((2, 6, *[7] * axes)), values((6, 3, *[3] * axes)) / 4
    options = {"stride": [2], "padding": [1], "dilation": [2], "groups": 2}
    options |= {"transposed": transposed, "output_padding": [int(transposed)], "bias": values((6,))}
    for channels_last in (None, False, True)[: 2 + (axes > 1)]:
        y = check("fused_conv", device, x, weight, channels_last=channels_last, **options)
        assert (y.movedim(1, -1) if channels_last else y).is_contiguous()


def test_autocast_casts_as_for_a_convolution(device):
    x, weight, bias = (
        t.to(device) for t in (values((2, 8, 6, 6)), values((8, 8, 1, 1)), values((8,)))
    )
    with torch.autocast(device, torch.bfloat16):
        y, expected = (
            ops.fused_conv(x, weight, bias=bias, residual=x),
            F.conv2d(x, weight, bias) + x.bfloat16(),
        )
    assert_close(y, expected, rtol=0.02, atol=0.06)


@pytest.mark.parametrize(
    ("weight", "options", "message"),
    [
        ((4, 3, 3, 3), {}, "expected 3 channels"),
        ((4, 4, 3), {}, "expected 4 dimensions"),
        ((3, 2, 1, 1), {"groups": 2}, "groups is 2"),
        ((4, 4, 7, 7), {}, "leave a result"),
        ((4, 4, 1, 1), {"stride": [0]}, r"stride is \[0\]"),
        ((4, 4, 1, 1), {"padding": [1, 1, 1]}, "expected 1 or 2 values"),
        ((4, 4, 1, 1), {"output_padding": [1]}, "output_padding is"),
    ],
)
def test_bad_convolutions_are_refused(weight, options, message, device):
    with pytest.raises(RuntimeError, match=f"fused_conv: .*{message}"):
        ops.fused_conv(
            torch.ones(1, 4, 5, 5, device=device), torch.ones(weight, device=device), **options
        )


@pytest.mark.cuda
def test_a_chain_on_a_side_stream_and_in_a_graph():
    """Each kernel may start before the last has ended, and reuses the memory that it read."""
    x = (
        integers((2, 64, 90, 100), torch.float16)
        .cuda()
        .contiguous(memory_format=torch.channels_last)
    )
    shift = torch.zeros(64, 64, 3, 3, device="cuda", dtype=torch.float16)
    shift[:, :, 1, 0] = torch.eye(64).roll(1, 0)

    def chain(y):
        for _ in range(20):
            y = ops.fused_conv(y, shift, padding=[1])
        return y

    for kernel in ("resident 64x4", "streamed 64x2", "direct 64", "direct 128"):
        with forced(kernel), torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = chain(x)
        for _ in range(3):
            x.copy_(x.flip(2))
            graph.replay()
            assert torch.equal(y, F.pad(x.roll(20, 1), (20, -20)))


@pytest.mark.cuda
def test_fewer_multiprocessors_than_blocks():
    script = """
import torch, test_fused_conv as tests
torch.zeros(1, device="cuda")
context = torch.cuda.green_contexts.GreenContext.create(num_sms=16, device_id=0)
context.set_context()
x_shape, weight_shape, options = tests.SHAPES["many_tiles"]
print(len(tests.check_exactly("cuda", x_shape, weight_shape, **options)))
"""
    assert int(run_python("-c", f"import sys; sys.path.append('tests')\n{script}")) > 0


@pytest.mark.cuda
@pytest.mark.huge
@pytest.mark.parametrize(("weight_shape", "groups"), [((64, 64, 3, 3), 1), ((64, 1, 3, 3), 64)])
def test_past_2_to_the_32_elements(weight_shape, groups):
    sample = (
        integers((1, 64, 512, 512), torch.float16)
        .cuda()
        .contiguous(memory_format=torch.channels_last)
    )
    weight, x = (
        integers(weight_shape, torch.float16, 1).cuda(),
        sample.permute(0, 2, 3, 1).repeat(260, 1, 1, 1).permute(0, 3, 1, 2),
    )
    x[-1].neg_()
    expected = ops.fused_conv(sample, weight, padding=[1], groups=groups, residual=sample)[0]
    y = ops.fused_conv(x, weight, padding=[1], groups=groups, residual=x)
    assert torch.equal(y[-2], expected) and torch.equal(y[-1], -expected)
    assert_close(
        ops.fused_norm_(y, num_groups=64)[-1],
        -ops.fused_norm(expected[None], num_groups=64)[0],
        atol=2e-3,
        rtol=2e-3,
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_small_volume_on_the_cpu(layout):
    x, weight, bias = map(LAYOUTS[layout], map(values, [(1, 6, 7, 8, 9), (4, 3, 3, 2, 3), (4,)]))
    options = {"stride": [2, 1, 1], "padding": [3, 0, 1], "dilation": [1, 2, 1], "groups": 2}
    expected = F.conv3d(x, weight, bias, **options)
    assert_close(ops.fused_conv(x, weight, bias=bias, **options), expected, atol=1e-4, rtol=1e-4)
