"""Random shapes, dtypes, strides and arguments against the oracles."""

import re

import hypothesis
import pytest
import torch
from hypothesis import strategies as st
from support import (
    EVERY_DTYPE,
    FLOATS,
    IDS,
    INT64_MAX,
    INT64_MIN,
    NUMBERS,
    awkward_scores,
    check,
    map_tensors,
    relaid,
    values,
)

import torch_trt_ops as ops

SIZES = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 100, 0])


def seeded(*strategies):
    """`hypothesis.given`, once for each value of the `seed` parameter."""

    def decorate(body):
        @hypothesis.given(st.tuples(*strategies))
        def run(device, arguments):
            body(device, *arguments)

        return lambda device, seed: hypothesis.seed(seed)(run)(device)

    return decorate


@st.composite
def shapes(draw, min_rank=0, max_rank=6, max_elements=30_000):
    shape, room = [], max_elements
    for size in draw(st.lists(SIZES, min_size=min_rank, max_size=max_rank)):
        shape.insert(0, min(size, room))
        room //= max(shape[0], 1)
    return shape


def any_layout(data):
    def layout(x):
        rank = x.dim()
        x = relaid(
            x,
            order=data.draw(st.just(range(rank)) | st.permutations(range(rank))),
            steps=[data.draw(st.sampled_from([1, 1, 1, 2])) for _ in range(rank)],
            padding=data.draw(st.sampled_from([0, 0, 1, 16])),
            offset=data.draw(st.integers(0, 17)),
        )
        repeated = data.draw(st.integers(-4 * rank - 1, rank - 1))
        return x if repeated < 0 or x.numel() == 0 else x.narrow(repeated, 0, 1).expand(x.shape)

    return layout


@seeded(
    st.data(),
    shapes(),
    st.sampled_from(NUMBERS),
    st.booleans() | st.integers(-999, 999) | st.floats(width=32),
)
def test_increment(device, data, shape, dtype, inc):
    inc = 0.5 if dtype.is_complex and not abs(inc) < 1e4 else inc  # torch multiplies by 1 + 0j
    check("increment", device, values(shape, dtype), inc, layout=any_layout(data))


def broadcastable(data, shape):
    kept = shape[data.draw(st.integers(0, len(shape))) :]
    return [data.draw(st.sampled_from([size, 1])) for size in kept]


@seeded(st.data(), shapes(1), st.sampled_from(FLOATS))
def test_prelu(device, data, shape, dtype):
    x, layout = values(shape, dtype), any_layout(data)
    dim = data.draw(st.integers(-len(shape), len(shape) - 1))
    weight, other = values([shape[dim]], dtype), values(broadcastable(data, shape), dtype)
    check("prelu", device, x, weight, "channel", dim, layout=layout)
    check("prelu", device, x, other, "element", layout=layout)
    check("fused_prelu", device, x, weight, values([shape[dim]]), weight, other, dim, layout=layout)


@seeded(st.data(), shapes(2, 5), st.sampled_from(FLOATS))
def test_fused_norm(device, data, shape, dtype):
    def operand():
        by_sample = [shape[0], shape[1], *[1] * (len(shape) - 2)]
        return values(data.draw(st.sampled_from([shape[1:2], [1], by_sample])), dtype)

    optional = {name: operand() for name in ("bias", "scale", "shift")}
    optional["residual"] = values(broadcastable(data, shape), dtype)
    steps = {name: value for name, value in optional.items() if data.draw(st.booleans())}
    divisors = [g for g in range(1, shape[1] + 1) if shape[1] % g == 0]
    steps |= data.draw(st.sampled_from([{}, *({"num_groups": g, "eps": 0.1} for g in divisors)]))
    steps["activation"] = data.draw(st.sampled_from([None, "leaky_relu", "relu6", "silu"]))
    steps["order"] = data.draw(st.sampled_from(["norm_add_act", "norm_act_add", "act_norm_add"]))
    check("fused_norm", device, values(shape, dtype), layout=any_layout(data), **steps)


@seeded(st.data(), shapes(), st.sampled_from(EVERY_DTYPE))
def test_slice(device, data, shape, dtype):
    axes = data.draw(st.permutations(range(len(shape))))[: data.draw(st.integers(0, len(shape)))]
    starts, ends, steps = [], [], []
    for axis in axes:
        size, step = shape[axis], data.draw(st.sampled_from([1, 1, -1, 2, -2, 3, -7, INT64_MAX]))
        low = data.draw(st.integers(-size - 1, size // 3) | st.just(INT64_MIN))
        high = data.draw(st.integers(size // 2, size + 1) | st.sampled_from([-1, INT64_MAX]))
        starts.append(low if step > 0 else high)
        ends.append(high if step > 0 else low)
        steps.append(step)
    check("slice", device, values(shape, dtype), starts, ends, axes, steps, layout=any_layout(data))


@seeded(st.data(), shapes(0, 2, 20), shapes(1, 3, 70), st.sampled_from(EVERY_DTYPE))
def test_diag(device, data, batch, shape, dtype):
    offset = data.draw(st.integers(-9, 9)) if len(shape) == 1 else 0
    layout = any_layout(data)
    check("diag", device, values(batch + shape, dtype), offset, len(batch), layout=layout)
    other = [data.draw(SIZES)] if len(shape) == 1 else shape
    check(
        "diag_part", device, values(batch + shape + other, dtype), offset, len(batch), layout=layout
    )


@seeded(st.data(), shapes(0, 4), st.sampled_from(IDS), SIZES | st.integers(0, 200_000))
def test_bincount(device, data, shape, dtype, size):
    batch_dims = data.draw(st.integers(0, len(shape)))
    size = min(size, 500_000 // max(torch.Size(shape[:batch_dims]).numel(), 1))
    x = values(shape, dtype, -2, size + 2)
    options = {"size": size, "batch_dims": batch_dims, "cumulative": data.draw(st.booleans())}
    layout = any_layout(data)
    check("bincount", device, x, binary=data.draw(st.booleans()), layout=layout, **options)
    weights = values(shape, data.draw(st.sampled_from([torch.float64, torch.float32, torch.bool])))
    check("bincount", device, x, weights, layout=layout, **options)


def confusion_options(data, shape, classes):
    cells = [torch.Size(shape[:rank]).numel() * classes**2 for rank in range(len(shape) + 1)]
    weight_dtype = data.draw(
        st.none() | st.sampled_from([torch.float64, torch.float32, torch.bool])
    )
    return {
        "ignore_index": data.draw(st.none() | st.integers(-2, classes)),
        "weights": weight_dtype and values(shape, weight_dtype),
        "batch_dims": data.draw(st.sampled_from([r for r, n in enumerate(cells) if n <= 500_000])),
    }


@seeded(st.data(), shapes(0, 4), st.sampled_from(IDS), st.sampled_from(IDS), st.integers(0, 300))
def test_confusion_matrix(device, data, shape, target_dtype, prediction_dtype, classes):
    labels = (values(shape, dtype, -2, classes + 2) for dtype in (target_dtype, prediction_dtype))
    options = confusion_options(data, shape, classes)
    check("confusion_matrix", device, *labels, classes, layout=any_layout(data), **options)


@seeded(st.data(), shapes(1, 4, 3000), st.sampled_from(IDS), st.sampled_from(FLOATS), SIZES)
def test_confusion_matrix_of_scores(device, data, shape, target_dtype, dtype, classes):
    scored = data.draw(st.just(max(classes, 1)) | st.integers(1, 40))
    target = values(shape, target_dtype, -2, classes + 2)
    scores = awkward_scores([shape[0], scored, *shape[1:]], dtype)
    options = confusion_options(data, shape, classes)
    check("confusion_matrix", device, target, scores, classes, layout=any_layout(data), **options)


@seeded(st.data(), shapes(0, 4), st.sampled_from(IDS), SIZES | st.integers(0, 200_000))
def test_counting_sort(device, data, shape, dtype, size):
    x = values(shape, dtype, -2, data.draw(st.integers(0, size + 2)))
    results = data.draw(st.sampled_from([None, torch.int32]))
    check("counting_sort", device, x, size, results, layout=any_layout(data))


ANY_INT = st.integers(-4, 4) | st.sampled_from([INT64_MIN, INT64_MAX])
ANY_INTS = st.lists(ANY_INT, max_size=3)
SMALL_SHAPES = st.lists(st.integers(0, 3), max_size=4)


def tensors(*dtypes):
    return st.builds(values, SMALL_SHAPES, st.sampled_from(dtypes), st.just(-1), st.just(4))


ANY_CALL = st.one_of(
    st.tuples(
        st.just("prelu"),
        tensors(torch.float32, torch.int32),
        tensors(torch.float32),
        st.sampled_from([None, "scalar", "channel", "element", "other"]),
        ANY_INT,
    ),
    st.tuples(
        st.just("slice"),
        tensors(torch.int16),
        ANY_INTS,
        ANY_INTS,
        st.none() | ANY_INTS,
        st.none() | ANY_INTS,
    ),
    st.tuples(st.sampled_from(["diag", "diag_part"]), tensors(torch.uint8), ANY_INT, ANY_INT),
    st.tuples(
        st.just("bincount"),
        tensors(torch.int8, torch.float32),
        st.none() | tensors(torch.float64),
        st.integers(-1, 1),
        st.integers(-1, 5),
        st.none(),
        ANY_INT,
        st.booleans(),
    ),
    st.tuples(
        st.just("confusion_matrix"),
        tensors(torch.int8),
        tensors(torch.int64, torch.half),
        st.integers(-1, 3),
        st.none(),
        st.none() | tensors(torch.float64),
        ANY_INT,
    ),
    st.tuples(
        st.just("counting_sort"),
        tensors(torch.int8, torch.float32),
        st.integers(-1, 5),
        st.sampled_from([None, torch.int32, torch.float32]),
    ),
)


@seeded(ANY_CALL)
def test_any_call_is_right_or_refused_as_on_meta(device, call):
    name, *args = call
    try:
        getattr(ops, name)(*map_tensors(lambda t: t.to("meta"), args))
    except RuntimeError as error:
        message = str(error).splitlines()[0]
        assert message.startswith(f"{name}: ") and "expected" in message
        with pytest.raises(RuntimeError, match=re.escape(message)):
            getattr(ops, name)(*map_tensors(lambda t: t.to(device), args))
    else:
        check(name, device, *args)
