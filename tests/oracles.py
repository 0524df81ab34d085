"""What each operator must return, from NumPy or stock PyTorch. All take and return CPU tensors."""

import builtins
import math

import numpy as np
import torch
import torch.nn.functional as F

SIGNED_TWIN = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def widened(x):
    if x.is_complex() and x.itemsize == 4:
        return x.to(torch.complex64)
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def increment(x, inc=1):
    dtype = torch.result_type(x, inc)
    if dtype in SIGNED_TWIN:  # which PyTorch cannot add
        return (x.view(SIGNED_TWIN[dtype]) + inc).view(dtype)
    return (widened(x.to(dtype)) + inc).to(dtype)


def along(vector, x, dim):
    return vector.reshape(-1, *[1] * (x.dim() - 1 - dim % x.dim()))


def prelu(x, weight, mode=None, dim=1):
    if weight.numel() == 1:
        weight = weight.reshape(())
    elif weight.dim() == 1 and mode != "element":
        weight = along(weight, x, dim)
    if x.numel() == 0:
        return x.clone()
    return F.prelu(x.reshape(1, -1), weight.expand_as(x).flatten()).reshape(x.shape)


def fused_prelu(x, weight, scale=None, bias=None, residual=None, dim=1):
    y = x.double()
    y = y if scale is None else y * along(scale.double(), x, dim)
    y = y if bias is None else y + along(bias.double(), x, dim)
    y = y if residual is None else y + residual.double()
    return (y if weight is None else prelu(y, weight.double(), dim=dim)).to(x.dtype)


def fused_norm(
    x,
    bias=None,
    mean=None,
    var=None,
    scale=None,
    shift=None,
    eps=1e-5,
    num_groups=None,
    activation=None,
    slopes=None,
    negative_slope=0.01,
    residual=None,
    alpha=1,
    beta=1,
    order="norm_add_act",
):
    def spread(operand):
        return (along(operand, x, 1) if operand.dim() == 1 else operand).double()

    y = x.double() if bias is None else x.double() + spread(bias)
    for stage in order.split("_"):
        if stage == "norm":
            if num_groups is not None and y.numel():
                groups = y.reshape(len(y), num_groups, -1)
                spread_out, centre = torch.var_mean(groups, -1, correction=0, keepdim=True)
                y = ((groups - centre) / (spread_out + eps).sqrt()).reshape(y.shape)
            y = y if mean is None else (y - spread(mean)) / (spread(var) + eps).sqrt()
            y = y if scale is None else y * spread(scale)
            y = y if shift is None else y + spread(shift)
        elif stage == "add" and residual is not None:
            y = alpha * y + beta * residual.double()
        elif stage == "act" and activation in ("prelu", "leaky_relu"):
            y = y.where(y > 0, y * (negative_slope if slopes is None else spread(slopes)))
        elif stage == "act" and activation is not None:
            y = getattr(F, activation)(y)
    return y.to(x.dtype)


def fused_conv(
    x,
    weight,
    stride=None,
    padding=None,
    dilation=None,
    transposed=False,
    output_padding=None,
    groups=1,
    channels_last=None,
    *steps,
    **named,
):
    given = ((stride, 1), (padding, 0), (dilation, 1), (output_padding, 0))
    *window, extra = ((values or [default]) for values, default in given)
    y = torch.convolution(x.double(), weight.double(), None, *window, transposed, extra, groups)
    return fused_norm(y, *steps, **named).to(x.dtype)


def bincount(
    x,
    weights=None,
    minlength=0,
    size=None,
    dtype=None,
    batch_dims=0,
    binary=False,
    cumulative=False,
):
    batch = x.shape[:batch_dims]
    rows = math.prod(batch)
    ids = x.numpy().astype(np.int64).reshape(rows, math.prod(x.shape[batch_dims:]))
    bins = max(minlength, ids.max(initial=-1) + 1) if size is None else size
    kept = (ids >= 0) & (ids < bins)
    cells = (ids + np.arange(rows)[:, None] * bins)[kept]
    values = None if weights is None else weights.double().numpy().reshape(ids.shape)[kept]
    totals = torch.from_numpy(np.bincount(cells, values, rows * bins)).reshape(*batch, bins)
    totals = totals != 0 if binary else totals
    totals = totals.cumsum(-1) if cumulative else totals
    if weights is None:
        return totals.to(dtype or torch.int64)
    return totals.to(dtype or (torch.float32 if weights.dtype == torch.float32 else torch.float64))


def confusion_matrix(
    target, prediction, num_classes, ignore_index=None, weights=None, batch_dims=0
):
    prediction = prediction.argmax(1) if prediction.is_floating_point() else prediction
    t, p = (labels.numpy().astype(np.int64) for labels in (target, prediction))
    kept = (t >= 0) & (t < num_classes) & (p >= 0) & (p < num_classes) & (t != ignore_index)
    cells = torch.as_tensor(np.where(kept, np.where(kept, t, 0) * num_classes + p, -1))
    totals = bincount(cells, weights, size=num_classes**2, batch_dims=batch_dims)
    return totals.reshape(*totals.shape[:-1], num_classes, num_classes)


def counting_sort(x, size, dtype=None):
    ids = x.numpy().astype(np.int64).ravel()
    groups = np.where((ids >= 0) & (ids < size), ids, size)
    order = groups.argsort(kind="stable")
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    ends = np.bincount(groups, minlength=size)[:size].cumsum()
    return tuple(torch.from_numpy(a).to(dtype or torch.int64) for a in (ends, order, inverse))


def rearranged(x, rearrange):
    """Applies a NumPy function that moves elements and adds zeros, whatever the dtype."""
    sources = rearrange(np.arange(1, x.numel() + 1).reshape(x.shape))
    raw = x.flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8)
    table = np.concatenate([np.zeros(x.itemsize, np.uint8), raw.numpy()]).reshape(-1, x.itemsize)
    result = torch.empty(sources.shape, dtype=x.dtype)
    result.view(-1).view(torch.uint8).numpy()[:] = table[sources].ravel()
    return result


def slice(x, starts, ends, axes=None, steps=None):
    index = [builtins.slice(None)] * x.dim()
    axes = range(len(starts)) if axes is None else axes
    for axis, *bounds in zip(axes, starts, ends, steps or [1] * len(starts), strict=True):
        index[axis] = builtins.slice(*bounds)
    return rearranged(x, lambda a: np.asarray(a[tuple(index)]))


def diag(x, offset=0, batch_dims=0):
    batch, shape = x.shape[:batch_dims], x.shape[batch_dims:]
    side = (*shape[:-1], shape[-1] + abs(offset))

    def spread(a):
        vectors = torch.from_numpy(a).reshape(*batch, math.prod(shape))
        return torch.diag_embed(vectors, offset).reshape(*batch, *side, *side).numpy()

    return rearranged(x, spread)


def diag_part(x, offset=0, batch_dims=0):
    batch, shape = x.shape[:batch_dims], x.shape[batch_dims:]
    if len(shape) == 2:
        offset = max(-shape[0], min(offset, shape[1]))  # NumPy takes only 32 bits
        return rearranged(x, lambda a: np.diagonal(a, offset, -2, -1))
    half = shape[: len(shape) // 2]
    matrices = (*batch, math.prod(half), math.prod(half))
    return rearranged(
        x, lambda a: np.diagonal(a.reshape(matrices), 0, -2, -1).reshape(batch + half)
    )
