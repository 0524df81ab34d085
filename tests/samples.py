"""The calls to which the contract is applied."""

from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch
from support import EVERY_DTYPE, FLOATS, IDS, NUMBERS, map_tensors, values

import torch_trt_ops


@dataclass
class Sample:
    label: str
    dtypes: list
    build: Callable  # from a dtype to the arguments

    @property
    def name(self):
        return self.label.split("-")[0]

    @property
    def function(self):
        return getattr(torch_trt_ops, self.name)

    @property
    def operator(self):
        return getattr(torch.ops.torch_trt_ops, self.name).default

    def arguments(self, device):
        dtype = torch.float32 if torch.float32 in self.dtypes else torch.int64
        return map_tensors(lambda t: t.to(device), self.build(dtype))


IMAGE = (2, 6, 7, 9)


def ids(dtype, shape=(3, 5, 40), low=-2):
    return values(shape, dtype, low, 14)


def scores(label, *rest):
    def build(dtype):
        return ids(torch.uint8), values((3, 11, 5, 40), dtype), *rest

    return Sample(f"confusion_matrix-{label}", FLOATS, build)


def prelu(label, weight_shape, *rest):
    return Sample(
        f"prelu-{label}", FLOATS, lambda d: (values(IMAGE, d), values(weight_shape, d), *rest)
    )


def fused(dtype, affine):
    per_channel = (values((6,), d) for d in (dtype, affine, affine))
    return values(IMAGE, dtype), *per_channel, values(IMAGE, dtype)


def batch_norm(dtype, activation="prelu", order="norm_add_act", shape=IMAGE):
    """The arguments of the steps."""
    bias, mean, scale, shift, slopes = values((5, shape[1]), dtype)
    norm = (bias, mean, torch.rand(shape[1]) + 0.5, scale, shift, 1e-3, None)
    act = (activation, slopes if activation == "prelu" else None, 0.2)
    return *norm, *act, values(shape, dtype), 0.5, 2.0, order


def group_norm(dtype, groups, order):
    bias, scale, shift = values((3, 6), dtype)
    return bias, None, None, scale, shift, 1e-3, groups, "silu", None, 0.0, None, 1.0, 1.0, order


def conv(label, weight_shape, settings, steps=lambda d: (), shape=IMAGE):
    def build(dtype):
        return values(shape, dtype), values(weight_shape, dtype) / 4, *settings, *steps(dtype)

    return Sample(f"fused_conv-{label}", FLOATS, build)


def norm(label, steps, shape=IMAGE):
    return Sample(f"fused_norm-{label}", FLOATS, lambda d: (values(shape, d), *steps(d)))


SAMPLES = [
    Sample("increment-int", NUMBERS, lambda d: (values(IMAGE, d), 3)),
    Sample("increment-float", NUMBERS, lambda d: (values(IMAGE, d), 0.1)),
    prelu("scalar", (1,)),
    prelu("channel", (6,)),
    prelu("last_dim", (9,), "channel", -1),
    prelu("element", IMAGE[1:]),
    prelu("broadcast", (6, 1, 9), "element"),
    Sample("fused_prelu-all", FLOATS, lambda d: fused(d, d)),
    Sample("fused_prelu-float32_affine", FLOATS, lambda d: fused(d, torch.float32)),
    Sample("fused_prelu-bias", FLOATS, lambda d: (values(IMAGE, d), None, None, values((6,), d))),
    norm("groups", lambda d: group_norm(d, 2, "act_norm_add")),
    norm("instances", lambda d: group_norm(d, 6, "norm_add_act")),
    norm("gate", lambda d: (None, None, None, values((2, 6, 1, 1), d))),
    norm("rank2", lambda d: batch_norm(d, "hardswish", "norm_act_add", (5, 6)), (5, 6)),
    norm("all", batch_norm),
    conv("transposed", (6, 2, 3), ([2], [1], None, True, [1], 3), shape=(2, 6, 9)),
    conv(
        "groups",
        (6, 3, 1, 3),
        ([2, 1], None, [1, 2], False, None, 2, True),
        lambda d: group_norm(d, 3, "norm_add_act"),
    ),
    conv(
        "all",
        (6, 6, 3, 3),
        (None, [1], None, False, None, 1, None),
        lambda d: batch_norm(d, "relu"),
    ),
    Sample("bincount-size", IDS, lambda d: (ids(d), None, 0, 12)),
    Sample("bincount-weights", IDS, lambda d: (ids(d), values((3, 5, 40)), 0, 12, None, 1)),
    Sample("bincount-any_weights", [*FLOATS, *IDS], lambda d: (ids(torch.int32), ids(d), 0, 12)),
    Sample("bincount-offsets", IDS, lambda d: (ids(d), None, 0, 12, torch.int32, -1, False, True)),
    Sample("bincount-binary", IDS, lambda d: (ids(d), None, 0, 20, torch.bool, 1, True)),
    Sample("counting_sort", IDS, lambda d: (ids(d), 12)),
    Sample("counting_sort-int32", IDS, lambda d: (ids(d, (70,)), 9, torch.int32)),
    scores("scores", 11, 3),
    scores("scores_per_image", 13, None, None, 1),
    Sample(
        "confusion_matrix-classifier",
        FLOATS,
        lambda d: (ids(torch.int64, (70,)), values((70, 9), d), 9),
    ),
    Sample(
        "confusion_matrix-weights",
        [*FLOATS, *IDS],
        lambda d: (ids(torch.int32), ids(torch.int64), 11, 3, ids(d), -1),
    ),
    Sample("confusion_matrix", IDS, lambda d: (ids(d), ids(torch.int64), 11, 3)),
    Sample("confusion_matrix-any_prediction", IDS, lambda d: (ids(torch.int32), ids(d), 11)),
    Sample("slice-crop", EVERY_DTYPE, lambda d: (values(IMAGE, d), [1, -8], [6, 100], [2, -1])),
    Sample(
        "slice-steps", EVERY_DTYPE, lambda d: (values(IMAGE, d), [0, 5], [2, -9], None, [1, -2])
    ),
    Sample("diag-vector", EVERY_DTYPE, lambda d: (values((37,), d), -2)),
    Sample("diag-batched", EVERY_DTYPE, lambda d: (values((3, 4, 5), d), 1, -1)),
    Sample("diag-rank2", EVERY_DTYPE, lambda d: (values((2, 3, 5), d), 0, 1)),
    Sample("diag_part-matrix", EVERY_DTYPE, lambda d: (values((3, 9, 14), d), 2, 1)),
    Sample("diag_part-rank4", EVERY_DTYPE, lambda d: (values((3, 5, 3, 5), d),)),
]
ONE_OF_EACH = list({sample.name: sample for sample in SAMPLES}.values())
IN_PLACE = [s for s in SAMPLES if hasattr(torch_trt_ops, s.name + "_")]


def each(samples):
    return pytest.mark.parametrize("sample", samples, ids=lambda sample: sample.label)
