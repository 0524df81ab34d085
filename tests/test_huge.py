"""Offsets and counts past 32 bits."""

import pytest
import torch

import torch_trt_ops as ops

pytestmark = pytest.mark.huge


@pytest.fixture(autouse=True)
def release_memory():
    yield
    torch.cuda.empty_cache()


@pytest.fixture
def count(device):
    return 2**32 + 77 if device == "cuda" else 2**31 + 77


def pattern(count, dtype, device):
    """Repeats with a prime period, so that an offset that wraps around reads another value."""
    period = torch.arange(-50, 51, device=device).to(dtype)
    return period.repeat(count // len(period) + 1)[:count]


def assert_equal_in_pieces(actual, x, expected_from):
    piece = 1 << 26
    for got, given in zip(actual.split(piece), x.split(piece), strict=True):
        assert torch.equal(got, expected_from(given))


def test_increment(count, device):
    x = pattern(count, torch.int8, device)
    assert_equal_in_pieces(ops.increment(x), x, lambda piece: piece + 1)
    assert_equal_in_pieces(ops.increment(x[1::3]), x[1::3], lambda piece: piece + 1)


def test_prelu(count, device):
    x = pattern(count // 3 * 3, torch.float16, device).view(1, 3, -1)
    weight = torch.tensor([2, 3, 4], dtype=torch.float16, device=device)
    result = ops.prelu(x, weight)
    for channel, slope in enumerate(weight):
        assert_equal_in_pieces(result[0, channel], x[0, channel], lambda piece: piece.prelu(slope))  # noqa: B023


def test_fused_prelu_in_place(count, device):
    x = pattern(count // 3 * 3, torch.float16, device).view(-1, 3)
    weight = torch.tensor([2, 3, 4], dtype=torch.float16, device=device)
    period = (x[:101] + weight).prelu(weight)
    ops.fused_prelu_(x, weight, bias=weight)
    for piece in x[: len(x) // 101 * 101].view(-1, 101, 3).split(1 << 18):
        assert torch.equal(piece, period.expand_as(piece))
    assert torch.equal(x[len(x) // 101 * 101 :], period[: len(x) % 101])


def test_slice(count, device):
    x = pattern(count, torch.int8, device)
    assert_equal_in_pieces(ops.slice(x, [3], [count]), x[3:], lambda piece: piece)
    backward = ops.slice(x, [-1], [-count - 1], [0], [-1])
    assert torch.equal(backward[:999], x[-999:].flip(0))
    assert torch.equal(backward[-999:], x[:999].flip(0))
    wide = x[: count // 2 * 2].view(2, -1).t()[:1000]
    assert torch.equal(ops.slice(wide, [1], [1000]), wide[1:])
    far_columns = x[: count // 2000 * 2000].view(2000, -1).t()[:300]
    assert torch.equal(ops.slice(far_columns, [1], [300]), far_columns[1:])


@pytest.mark.parametrize("side", [46_340, 46_341])
def test_diag(side, device):
    x = pattern(side, torch.uint8, device)
    x[-1] = 7
    matrix = ops.diag(x)
    assert torch.equal(matrix.diagonal(), x)
    assert sum(rows.count_nonzero() for rows in matrix.split(2000)) == x.count_nonzero()
    assert torch.equal(ops.diag_part(matrix), x)
    assert ops.slice(matrix, [-1], [side])[0, -1] == 7


@pytest.mark.cuda
def test_diag_past_2_to_the_32():
    x = pattern(65_537, torch.int8, "cuda")
    matrix = ops.diag(x, -2)
    assert torch.equal(matrix.diagonal(-2), x) and torch.equal(ops.diag_part(matrix, -2), x)
    assert sum(rows.count_nonzero() for rows in matrix.split(2000)) == x.count_nonzero()


def test_counts(count, device):
    x = torch.ones(count, dtype=torch.uint8, device=device)
    x[-1] = 2
    assert ops.bincount(x).tolist() == [0, count - 1, 1]
    assert ops.bincount(x, size=3, dtype=torch.float64).tolist() == [0, count - 1, 1]
    assert ops.confusion_matrix(x, x, 3).diagonal().tolist() == [0, count - 1, 1]


def test_bins(count, device):
    ids = torch.tensor([0, 2**30 + 5, count - 1, count, -1], device=device)
    hit = ops.bincount(ids, size=count, binary=True, dtype=torch.bool)
    assert hit[ids[:3]].all() and sum(piece.count_nonzero() for piece in hit.split(1 << 26)) == 3


def test_scores(count, device):
    """Each row of the pattern starts one place later than the row before."""
    pixels = count // 102
    scores = pattern(count, torch.float16, device)[: pixels * 102].view(pixels, 102)
    first_maximum = (100 - torch.arange(pixels, device=device)) % 101
    matrix = ops.confusion_matrix(first_maximum, scores, 102)
    assert torch.equal(matrix, first_maximum.bincount(minlength=102).diag())


def test_scores_far_apart(count, device):
    plane = count // 2
    scores = torch.zeros(2 * plane + 999, dtype=torch.float16, device=device)
    scores[-499:] = 1
    target = torch.zeros(1, 999, dtype=torch.uint8, device=device)
    matrix = ops.confusion_matrix(target, scores.as_strided((1, 3, 999), (0, plane, 1)), 3)
    assert matrix[0].tolist() == [500, 0, 499]


def test_sorting_ids_far_apart(count, device):
    x = pattern(count, torch.int8, device)[:: 1 << 12]
    _, order, _ = ops.counting_sort(x, 40)
    assert torch.equal(order, x.where((x >= 0) & (x < 40), 40).argsort(stable=True))


@pytest.mark.cuda
def test_sorting_as_many_ids_as_int32_allows():
    length = 2**31 - 1
    x = torch.ones(length, dtype=torch.uint8, device="cuda")
    x[-1] = 0
    ends, order, inverse = ops.counting_sort(x, 2, torch.int32)
    assert ends.tolist() == [1, length]
    assert (order[0], order[1], inverse[0], inverse[-1]) == (length - 1, 0, 1, 0)
    assert (order[1:].diff() == 1).all() and (inverse[:-1].diff() == 1).all()
