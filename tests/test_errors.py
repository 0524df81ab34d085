"""A bad argument gets a message that names it, on every device, and changes nothing."""

import re

import pytest
import torch
from support import INT64_MAX, INT64_MIN, map_tensors

import torch_trt_ops as ops

X = torch.full((2, 3, 4), -1.0)
IDS = torch.ones(2, 3, dtype=torch.int64)
W = torch.ones(3)

ERRORS = [
    ("increment", (X.to(torch.float8_e5m2),), {}, "x has dtype float8_e5m2; expected"),
    ("increment_", (IDS, 0.5), {}, "inc is 0.5, which would turn x from int64 into float32"),
    ("prelu", (IDS, W), {}, "x has dtype int64; expected float16"),
    ("prelu", (X, W.half()), {}, "weight has dtype float16; expected x's, float32"),
    ("prelu", (X, torch.ones(4)), {}, "weight has shape [4]; expected [3]"),
    ("prelu", (X, torch.ones(2, 4)), {}, "weight has shape [2, 4]; expected one that broadcasts"),
    ("prelu", (X, torch.ones(5, 2, 3, 4)), {}, "weight has shape [5, 2, 3, 4]; expected one that"),
    ("prelu", (X, W, "scalar"), {}, "weight has shape [3]; expected one element"),
    ("prelu", (X, W[:1], "channel"), {}, "weight has shape [1]; expected [3]"),
    ("prelu", (X, W, "element"), {}, "weight has shape [3]; expected one that broadcasts"),
    ("prelu", (X, W, "all"), {}, "mode is 'all'; expected 'scalar'"),
    ("prelu_", (X, W), {"dim": 3}, "dim is 3; expected one of the 3 dimensions"),
    ("fused_prelu", (X, W, W[:2]), {}, "scale has shape [2]; expected [3]"),
    ("fused_prelu", (X, W, W, W.half()), {}, "bias has dtype float16; expected float32"),
    ("fused_prelu_", (X, W), {"residual": W}, "residual has shape [3]; expected one that"),
    ("bincount", (X,), {"size": 2}, "x has dtype float32; expected an integer"),
    ("bincount", (IDS,), {"size": -1}, "size is -1; expected 0 or more"),
    ("bincount", (IDS,), {"minlength": -1}, "minlength is -1; expected 0 or more"),
    ("bincount", (IDS,), {"size": 4, "minlength": 2}, "minlength is 2 and size is 4"),
    ("bincount", (IDS, W), {"size": 2}, "weights has shape [3]; expected [2, 3]"),
    ("bincount", (IDS, IDS * 1j), {"size": 2}, "weights has dtype complex64; expected"),
    ("bincount", (IDS, IDS), {"size": 2, "binary": True}, "got weights with binary=True"),
    ("bincount", (IDS, IDS), {"size": 2, "dtype": torch.int64}, "dtype is int64; expected float"),
    ("bincount", (IDS,), {"size": 2, "dtype": torch.bool}, "dtype is bool; expected int32"),
    ("bincount", (IDS,), {"size": 2, "batch_dims": 3}, "batch_dims is 3; expected a value from"),
    ("bincount_add_", (X, IDS.t()), {}, "counts has shape [2, 3, 4]; expected leading"),
    ("bincount_add_", (IDS[0], IDS, IDS), {}, "counts has dtype int64; expected float16"),
    ("confusion_matrix", (IDS, IDS.t(), 2), {}, "prediction has shape [3, 2]; expected [2, 3]"),
    ("confusion_matrix", (IDS, IDS * 1j, 2), {}, "prediction has dtype complex64; expected an"),
    ("confusion_matrix", (IDS, IDS / 1, 2), {}, "prediction has dtype float32 and shape [2, 3];"),
    ("confusion_matrix", (IDS, X, 4), {}, "prediction has dtype float32 and shape [2, 3, 4];"),
    ("confusion_matrix", (IDS[0, 0], W, 3), {}, "prediction has dtype float32 and shape [3];"),
    ("confusion_matrix", (IDS, X.mT[:, :0], 2), {}, "prediction has scores for 0 classes"),
    ("confusion_matrix", (X, X, 2), {}, "target has dtype float32; expected an integer"),
    ("confusion_matrix", (IDS, X.mT, 4, None, X), {}, "weights has shape [2, 3, 4]; expected [2,"),
    ("confusion_matrix", (IDS, IDS, 2, None, IDS * 1j), {}, "weights has dtype complex64"),
    ("confusion_matrix", (IDS, X.mT, 4), {"batch_dims": 3}, "batch_dims is 3; expected a value"),
    ("confusion_matrix", (IDS, IDS, -2), {}, "num_classes is -2; expected 0 or more"),
    ("counting_sort", (X, 2), {}, "x has dtype float32; expected an integer"),
    ("counting_sort", (IDS, -1), {}, "size is -1; expected 0 or more"),
    ("counting_sort", (IDS, 2, torch.int16), {}, "dtype is int16; expected int32 or int64"),
    ("slice", (X, [0], [1, 2]), {}, "ends has 2 entries; expected 1"),
    ("slice", (X, [0], [1], [0, 1]), {}, "axes has 2 entries; expected 1"),
    ("slice", (X, [0], [1], None, []), {}, "steps has 0 entries; expected 1"),
    ("slice", (X, [0] * 4, [1] * 4), {}, "starts has 4 entries; expected at most 3"),
    ("slice", (X, [0], [1], [-4]), {}, "an entry of axes is -4; expected one of the 3"),
    ("slice", (X, [0, 0], [1, 1], [2, -1]), {}, "axes is [2, -1]; expected each axis only once"),
    ("slice", (X, [0], [1], [0], [0]), {}, "steps is [0]; expected no zero"),
    ("diag", (W[0],), {}, "x has shape [] with batch_dims 0; expected at least one"),
    ("diag", (X, 1), {}, "offset is 1; expected 0"),
    ("diag", (W, INT64_MIN), {}, f"offset is {INT64_MIN}; expected at most 2^31"),
    ("diag", (W, 0, INT64_MAX), {}, f"batch_dims is {INT64_MAX}; expected"),
    ("diag_part", (W[0],), {}, "x has shape [] with batch_dims 0; expected a matrix"),
    ("diag_part", (X,), {}, "x has shape [2, 3, 4] with batch_dims 0; expected a matrix"),
    ("diag_part", (X[None],), {}, "x has shape [1, 2, 3, 4] with batch_dims 0; expected"),
    ("diag_part", (torch.ones(2, 2, 2, 2), 1), {}, "offset is 1; expected 0"),
]


def refused(message):
    return pytest.raises(RuntimeError, match=re.escape(message))


@pytest.mark.parametrize(("name", "args", "kwargs", "message"), ERRORS, ids=[e[3] for e in ERRORS])
def test_message(name, args, kwargs, message, device):
    for place in ("meta", device):
        moved, moved_kwargs = map_tensors(lambda t: t.to(place, copy=True), (args, kwargs))  # noqa: B023
        with refused(f"{name}: {message}"):
            getattr(ops, name)(*moved, **moved_kwargs)
    assert torch.equal(moved[0].cpu().double(), args[0].double())


def test_wrong_python_types_name_the_argument():
    with pytest.raises(RuntimeError, match=r"(?s)slice\(\).*'starts'.*'int'"):
        ops.slice(X, 0, 1)
    with pytest.raises(RuntimeError, match=r"(?s)prelu\(\).*'weight'.*'float'"):
        ops.prelu(X, 0.25)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64])
def test_a_negative_id_needs_a_size(dtype, device):
    with refused("bincount: x holds the id -3; expected no negative id"):
        ops.bincount(torch.tensor([5, -3, 1], dtype=dtype, device=device))


def test_int32_counts_that_could_overflow(device):
    x = torch.zeros(1, dtype=torch.uint8, device=device).expand(2**31)
    with refused("dtype is int32, which a row of 2147483648 ids could overflow"):
        ops.bincount(x, size=1, dtype=torch.int32)
    with refused("counting_sort: dtype is int32, which a row of 2147483648 ids could overflow"):
        ops.counting_sort(x, 1, torch.int32)


def test_tensors_on_different_devices(device):
    other = "meta" if device == "cpu" else "cpu"
    with refused(f"prelu: weight is on {other}; expected {device}"):
        ops.prelu(X.to(device), W.to(other))
    with refused(f"bincount: weights is on {other}; expected {device}"):
        ops.bincount(IDS.to(device), IDS.to(other), size=2)
    with refused(f"confusion_matrix: prediction is on {other}; expected {device}"):
        ops.confusion_matrix(IDS.to(device), X.mT.to(other), 4)


def test_overlapping_memory(device):
    x = torch.arange(12.0, device=device)
    for overlapping in (x.expand(2, 12), x.unfold(0, 4, 2)):
        with refused("overlaps itself"):
            ops.increment_(overlapping)
    with refused("prelu_: weight overlaps the tensor being written"):
        ops.prelu_(x.view(4, 3), x[3:6])
    with refused("fused_prelu_: residual overlaps"):
        ops.fused_prelu_(x[1:], None, residual=x[:-1])
    ids = torch.arange(4, device=device)
    with refused("bincount_add_: x overlaps"):
        ops.bincount_add_(ids, ids)
    assert x.tolist() == list(range(12))


def test_interleaved_views_are_not_an_overlap(device):
    x = torch.arange(12.0, device=device).view(3, 4)
    expected = x[:, :2] + x[:, 2:]
    assert torch.equal(ops.fused_prelu_(x[:, :2], None, residual=x[:, 2:]), expected)


@pytest.mark.filterwarnings("ignore")
def test_absurd_arguments_raise_and_the_next_call_works(device):
    ids, x = IDS.to(device), X.to(device)
    for call in (
        lambda: ops.bincount(ids, size=2**62),
        lambda: ops.bincount(ids, size=2**45),
        lambda: ops.bincount(ids * INT64_MAX),
        lambda: ops.confusion_matrix(ids, ids, 2**40),
        lambda: ops.confusion_matrix(ids, x[:, :1, :3].expand(2, 2**31, 3), 2),
        lambda: ops.counting_sort(ids, 2**62),
        lambda: ops.counting_sort(ids[0, :1].expand(2**45), 2),
        lambda: ops.diag(x[0, 0, :1].expand(2**24)),
        lambda: ops.diag(x[0, 0, :1].expand(2**40)),
        lambda: ops.increment(x.to_sparse()),
        lambda: ops.increment(torch.nested.nested_tensor([x])),
        lambda: ops.slice(torch.quantize_per_tensor(x, 1.0, 0, torch.qint8), [0], [1]),
    ):
        with pytest.raises(RuntimeError):
            call()
        assert ops.bincount(ids).tolist() == [0, 6]
