"""confusion_matrix of labels and of scores, and its layer."""

import copy
from math import inf, nan

import pytest
import torch
from support import (
    FLOATS,
    IDS,
    LAYOUTS,
    awkward_scores,
    check,
    map_tensors,
    relaid,
    scripted_if_possible,
    values,
)
from torch import nn
from torch.testing import assert_close

import torch_trt_ops as ops

each_format = pytest.mark.parametrize("layout", ["contiguous", "channels_last"])


def check_scores(device, target, scores, *args, **kwargs):
    """`scores` keeps its strides, whatever those of `target` are."""
    expected = check("confusion_matrix", device, target, scores.cpu().argmax(1), *args, **kwargs)
    kwargs = map_tensors(lambda t: t.to(device), kwargs)
    assert_close(ops.confusion_matrix(target.to(device), scores, *args, **kwargs), expected)


@pytest.mark.parametrize("classes", [2, 150])
def test_narrow_labels_do_not_overflow(classes, device):
    target, prediction = torch.tensor(
        [[0, 1, 1, 255], [0, 0, 1, 1]], dtype=torch.uint8, device=device
    )
    matrix = ops.confusion_matrix(target, prediction, classes)
    assert matrix[:2, :2].tolist() == [[1, 0], [1, 1]] and matrix.sum() == 3


@pytest.mark.parametrize("classes", [19, 150, 1000])
@pytest.mark.parametrize("dtypes", [(torch.uint8, torch.int64), (torch.int16, torch.int8)], ids=str)
def test_large_confusion_matrices(classes, dtypes, device):
    target, prediction = (values((3, 700, 701), dtype, -9, classes + 9) for dtype in dtypes)
    for ignored in (None, 0, -1):
        check("confusion_matrix", device, target, prediction, classes, ignored)


@pytest.mark.parametrize("classes", [1, 2, 19, 150, 255, 256, 300])
@pytest.mark.parametrize("layout", ["contiguous", "offset"])
def test_long_rows_of_bytes(classes, layout, device):
    noise = values((2, 3, 400_003), torch.uint8, 0, classes + 2)
    for target, prediction in (noise, noise[..., torch.arange(400_003) // 57]):
        for ignored, batch_dims in ((255, 0), (1, 1)):
            arguments = (target, prediction, classes, ignored, None, batch_dims)
            check("confusion_matrix", device, *arguments, layout=LAYOUTS[layout])


@pytest.mark.parametrize(
    ("shape", "classes"),
    [((3, 700_001), 19), ((2, 90_001), 700), ((5, 7, 999), 150), ((30_011, 9), 3), ((999, 1), 40)],
    ids=str,
)
@pytest.mark.parametrize("batch_dims", [0, 1, -1])
def test_weights_and_batches(shape, classes, batch_dims, device):
    target, prediction = values((2, *shape), torch.int16, -2, classes + 2)
    for weights in (None, values(shape), values(shape, torch.float16), values(shape, torch.bool)):
        check("confusion_matrix", device, target, prediction, classes, 1, weights, batch_dims)


def test_deterministic_sums_repeat(device, deterministic):
    target, prediction = torch.randint(19, (2, 3, 300_001), device=device)
    arguments = target, prediction, 19, 0, values(target.shape, torch.float64).to(device), 1
    first = check("confusion_matrix", device, *arguments)
    assert all(torch.equal(ops.confusion_matrix(*arguments), first) for _ in range(3))


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([1, 3, 3], 1),
        ([-0.0, 0, -1], 0),
        ([-1, 0, -0.0], 1),
        ([-inf, -inf, -inf], 0),
        ([1, inf, inf], 1),
        ([inf, 1, nan], 2),
        ([1, nan, inf], 1),
        ([nan, 2, nan], 0),
    ],
    ids=str,
)
def test_the_first_nan_wins_and_then_the_first_maximum(scores, expected, device):
    target, scores = torch.tensor([0], device=device), torch.tensor([scores], device=device)
    assert ops.confusion_matrix(target, scores.float(), 3)[0].nonzero().tolist() == [[expected]]


@pytest.mark.parametrize("classes", [1, 2, 3, 4, 7, 8, 16, 19, 21, 33, 64, 150, 257, 1000])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@each_format
def test_scores_of_any_number_of_classes(classes, dtype, layout, device):
    for image in [(1, 1), (37, 29), (32, 64)]:
        target = values((3, *image), torch.int16, -1, classes + 1)
        scores = LAYOUTS[layout](awkward_scores((3, classes, *image), dtype).to(device))
        for batch_dims in (0, 1):
            check_scores(device, target, scores, classes, 1, batch_dims=batch_dims)


@pytest.mark.parametrize("shape", [(2, 19, 512, 1024), (3, 2, 1001, 999), (700, 5, 9, 7)], ids=str)
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
@each_format
def test_large_scores(shape, dtype, layout, device):
    target = values((shape[0], *shape[2:]), torch.uint8, -1, shape[1])
    scores = LAYOUTS[layout](awkward_scores(shape, dtype).to(device))
    for options in ({}, {"batch_dims": 1}, {"weights": torch.rand(target.shape)}):
        check_scores(device, target, scores, shape[1], 255, **options)


VIEWS = {
    **LAYOUTS,
    "misaligned_channels_last": lambda x: relaid(x, order=[0, 2, 3, 1], offset=1),
    "some_channels": lambda x: LAYOUTS["channels_last"](torch.cat([x, x], 1))[:, : x.shape[1]],
    "transposed_images": lambda x: relaid(x, order=[0, 1, 3, 2]),
    "same_for_each_class": lambda x: x[:, :1].expand_as(x),
    "same_for_each_pixel": lambda x: x[:, :, :1, :1].expand_as(x),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("target_layout", ["contiguous", "offset", "stepped", "reversed"])
def test_scores_and_targets_in_different_layouts(view, target_layout, device):
    target = LAYOUTS[target_layout](values((3, 40, 56), torch.uint8, 0, 20).to(device))
    for dtype in (torch.bfloat16, torch.float32):
        scores = VIEWS[view](awkward_scores((3, 19, 40, 56), dtype).to(device))
        for batch_dims in (0, 1, 2):
            check_scores(device, target, scores, 19, batch_dims=batch_dims)


@pytest.mark.parametrize("dtype", IDS, ids=str)
@each_format
def test_scores_with_every_target_dtype(dtype, layout, device):
    scores = LAYOUTS[layout](values((2, 5, 64, 65)).to(device))
    for ignored in (None, 0, -1, 255):
        check_scores(device, values((2, 64, 65), dtype, -2, 7), scores, 5, ignored)


@pytest.mark.parametrize("shape", [(1, 10), (50_001, 10), (513, 1000), (2, 4, 9, 8, 7)], ids=str)
def test_scores_of_classifiers_and_volumes(shape, device):
    target = torch.randint(shape[1], (shape[0], *shape[2:]))
    check_scores(device, target, awkward_scores(shape, torch.float32).to(device), shape[1])


@pytest.mark.parametrize("classes", [0, 3, 9])
def test_scores_for_other_classes_than_are_counted(classes, device):
    check_scores(device, torch.randint(9, (2, 999)), values((2, 6, 999)).to(device), classes)


@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 3, 0), (0, 3)], ids=str)
@pytest.mark.parametrize("batch_dims", [0, 1])
def test_no_pixels(shape, batch_dims, device):
    target = torch.zeros(shape[0], *shape[2:], dtype=torch.int64)
    check("confusion_matrix", device, target, torch.ones(shape), 3, batch_dims=batch_dims)


def test_scores_straight_from_a_model_under_autocast(device):
    model, target = nn.Conv2d(3, 5, 1).to(device), torch.randint(5, (2, 9, 9), device=device)
    close = 1 + torch.rand(2, 5, 9, 9, device=device) / 1e4  # all equal in 16 bits
    with torch.autocast(device):
        for scores in (model(torch.randn(2, 3, 9, 9, device=device)), close):
            matrix = ops.confusion_matrix(target, scores, 5)
            assert_close(matrix, ops.confusion_matrix(target, scores.argmax(1), 5))


@pytest.mark.parametrize("batch_dims", [1, 2, -2])
def test_the_layer_returns_a_batch_and_keeps_its_total(batch_dims, device):
    layer = ops.ConfusionMatrix(3, batch_dims=batch_dims).to(device)
    target, prediction = torch.randint(3, (2, 5, 9), device=device)
    for module in (copy.deepcopy(layer), *scripted_if_possible(layer)):
        for part in (slice(0, 3), slice(3, 5)):
            labels = target[part], prediction[part]
            assert_close(module(*labels), ops.confusion_matrix(*labels, 3, batch_dims=batch_dims))
        assert_close(module.matrix, ops.confusion_matrix(target, prediction, 3))


def test_a_weighted_layer_keeps_float64_sums(device):
    layer, labels = ops.ConfusionMatrix(1, weighted=True), torch.tensor([0])
    layer(labels, labels, torch.tensor([2.0**24], requires_grad=True))
    layer(labels, labels)
    nn.Sequential(layer).to(device, torch.float16)
    labels = labels.to(device)
    assert layer(labels, labels, labels + 0.5).item() == 2**24 + 1.5
    assert layer.matrix.device == labels.device and not layer.matrix.requires_grad


def test_a_layer_of_counts_refuses_weights():
    layer, labels = ops.ConfusionMatrix(2), torch.tensor([0, 1])
    for module in (layer, *scripted_if_possible(layer)):
        with pytest.raises((RuntimeError, torch.jit.Error), match="made with weighted=True"):
            module(labels, labels, torch.ones(2))
        assert not module.matrix.any()
