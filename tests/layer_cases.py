"""Each layer, with inputs of any size and the stock expression that it stands for."""

from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from saved_models import Residual
from support import INT64_MAX, INT64_MIN
from torch import nn
from torch.export import Dim

import torch_trt_ops as ops
from benchmarks.weights import calibrated


@dataclass
class Case:
    label: str
    layer: Callable
    build: Callable  # from a size to the inputs
    stock: Callable  # of the layer and the inputs

    def dynamic_shapes(self):
        """The sizes that differ between two calls of `inputs` are free."""
        pairs = zip(self.build(5), self.build(6), strict=True)
        return [
            {d: Dim.DYNAMIC for d in range(a.dim()) if a.shape[d] != b.shape[d]} for a, b in pairs
        ]

    def inputs(self, size, device):
        return tuple(x.to(device) for x in self.build(size))


def images(n):
    return (torch.randn(n, 3, n + 1, 4),)


def ids(n):
    return (torch.randint(-1, 7, (n, n + 9)),)


def random_prelu(*args, **kwargs):
    layer = ops.PReLU(*args, **kwargs)
    torch.nn.init.normal_(layer.weight)
    return layer


def randomised(layer):
    for tensor in layer.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.1, 0.4)
    return layer.eval()


def optimized():
    block = Residual([nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)], then=nn.PReLU(3))
    return ops.optimize(calibrated(nn.Sequential(block, nn.BatchNorm2d(3)), *images(4)))


def one_hot(x, bins):
    return x[..., None] == torch.arange(bins, device=x.device)


def fused(layer, x, residual):
    return F.prelu(
        x * layer.scale[:, None, None] + layer.bias[:, None, None] + residual, layer.weight
    )


def confusion(_, target, prediction):
    pairs = one_hot(target, 5)[..., None] & one_hot(prediction, 5)[..., None, :]
    return (pairs & (target != 2)[..., None, None]).sum((0, 1))


def scored(n):
    """Whole numbers as scores, which tie often and keep their order in float16."""
    return *ids(n), torch.randint(4, (n, 5, n + 9)).float()


def confusion_per_row(_, target, scores, weights):
    pairs = one_hot(target, 5)[..., None] & one_hot(scores.argmax(1), 5)[..., None, :]
    return (pairs * weights[..., None, None]).sum(1)


def sorted_by_group(layer, x):
    groups = x.where((x >= 0) & (x < 5), 5).flatten()
    order = groups.argsort(stable=True)
    results = one_hot(groups, 5).sum(0).cumsum(0), order, order.argsort()
    return tuple(result.to(layer.dtype or torch.int64) for result in results)


CASES = [
    Case("increment", ops.Increment, images, lambda _, x: x + 1),
    Case("increment_float", lambda: ops.Increment(0.5), ids, lambda _, x: x + 0.5),
    Case("prelu_scalar", random_prelu, images, lambda m, x: F.prelu(x, m.weight)),
    Case("prelu_channel", lambda: random_prelu(3), images, lambda m, x: F.prelu(x, m.weight)),
    Case(
        "prelu_last",
        lambda: random_prelu(4, dim=-1),
        images,
        lambda m, x: x.where(x > 0, x * m.weight),
    ),
    Case(
        "prelu_element",
        lambda: random_prelu((3, 1, 4)),
        images,
        lambda m, x: x.where(x > 0, x * m.weight),
    ),
    Case(
        "fused_prelu",
        lambda: ops.FusedPReLU(*torch.randn(3, 3)),
        lambda n: images(n) + images(n),
        fused,
    ),
    Case(
        "fused_norm",
        lambda: randomised(ops.FusedNorm(nn.BatchNorm2d(3), nn.PReLU(3), alpha=0.5)),
        lambda n: images(n) + images(n),
        lambda m, x, r: m.activation(0.5 * m.norm(x) + r),
    ),
    Case(
        "fused_group_norm",
        lambda: randomised(ops.FusedNorm(nn.GroupNorm(1, 3), nn.LeakyReLU(0.3), "act_norm_add")),
        images,
        lambda m, x: m.norm(m.activation(x)),
    ),
    Case(
        "fused_conv",
        lambda: randomised(
            ops.FusedConv(
                nn.Conv2d(3, 3, 3, padding="same"), nn.BatchNorm2d(3), nn.SiLU(), "norm_act_add"
            )
        ),
        lambda n: images(n) + images(n),
        lambda m, x, r: m.activation(m.norm(m.conv(x))) + r,
    ),
    Case("bincount", lambda: ops.Bincount(5), ids, lambda _, x: one_hot(x, 5).sum((0, 1))),
    Case(
        "bincount_offsets",
        lambda: ops.Bincount(5, torch.int32, batch_dims=1, cumulative=True),
        ids,
        lambda _, x: one_hot(x, 5).sum(1).cumsum(1).int(),
    ),
    Case(
        "bincount_binary",
        lambda: ops.Bincount(9, torch.bool, batch_dims=-1, binary=True),
        ids,
        lambda _, x: one_hot(x, 9).any(1),
    ),
    Case(
        "bincount_weights",
        lambda: ops.Bincount(5),
        lambda n: (*ids(n), torch.randn(n, n + 9)),
        lambda _, x, w: (one_hot(x, 5) * w[..., None]).sum((0, 1)),
    ),
    Case(
        "confusion_matrix", lambda: ops.ConfusionMatrix(5, 2), lambda n: ids(n) + ids(n), confusion
    ),
    Case(
        "confusion_matrix_scores",
        lambda: ops.ConfusionMatrix(5, 2),
        scored,
        lambda m, target, scores: confusion(m, target, scores.argmax(1)),
    ),
    Case(
        "confusion_matrix_weights",
        lambda: ops.ConfusionMatrix(5, weighted=True, batch_dims=1),
        lambda n: (*scored(n), torch.randn(n, n + 9)),
        confusion_per_row,
    ),
    Case("counting_sort", lambda: ops.CountingSort(5), ids, sorted_by_group),
    Case("counting_sort_int32", lambda: ops.CountingSort(5, torch.int32), ids, sorted_by_group),
    Case(
        "slice",
        lambda: ops.Slice([1, 0], [INT64_MAX, 8], [0, 2]),
        images,
        lambda _, x: x[1:, :, :8],
    ),
    Case(
        "slice_backward",
        lambda: ops.Slice([-1], [INT64_MIN], steps=[-2]),
        images,
        lambda _, x: x.flip(0)[::2],
    ),
    Case(
        "diag",
        lambda: ops.Diag(-1, -1),
        lambda n: (torch.randn(n, n + 1),),
        lambda _, x: x.diag_embed(-1),
    ),
    Case(
        "diag_rank2",
        ops.Diag,
        lambda n: (torch.randn(n, n + 1),),
        lambda _, x: x.flatten().diag().view(*x.shape, *x.shape),
    ),
    Case("diag_part", lambda: ops.DiagPart(1, 2), images, lambda _, x: x.diagonal(1, 2, 3)),
]
CASES.append(Case("optimized", optimized, images, lambda m, x: m[1](m[0].then(m[0].body(x) + x))))
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.label)
