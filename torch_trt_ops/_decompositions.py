"""Each operator in stock ATen operators: the one table for compilers, ONNX and the way back.

These run after the operator's own Meta kernel has checked the arguments. They never branch on a
size, so that one graph serves every shape.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# TensorRT has no scatter that adds. So for ONNX, up to this many bins are counted by comparing the
# ids with a few bins at a time.
MAX_COMPARED_BINS = 256
BINS_AT_A_TIME = 8
# Past any real size, yet safe to multiply by a stride.
FAR = 2**40


def _widened(x: Tensor) -> Tensor:
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def _tidy(x: Tensor) -> Tensor:
    """Runtimes cast a bool's byte as it is, and Pillow's true is 255."""
    return x.to(torch.uint8) != 0 if x.dtype == torch.bool else x


def _along(vector: Tensor, x: Tensor, dim: int) -> Tensor:
    return vector.reshape(-1, *[1] * (x.dim() - 1 - dim % x.dim()))


def _fresh(x: Tensor) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def increment(x: Tensor, inc: Any = 1) -> Tensor:
    x = _tidy(x)
    if x.dtype == torch.bool and isinstance(inc, bool):
        return x.int() + int(inc) != 0  # ONNX cannot add bools
    if _widened(x) is x or isinstance(inc, complex):
        return x + inc
    return (x.float() + inc).to(x.dtype)


def prelu(x: Tensor, weight: Tensor, mode: str | None = None, dim: int = 1) -> Tensor:
    # aten.prelu wherever it applies, since ONNX has a node for it.
    if weight.numel() == 1:
        return torch.prelu(x, weight.reshape(1))
    if weight.dim() == 1 and mode != "element":
        if dim % x.dim() == 1:
            return torch.prelu(x, weight)
        weight = _along(weight, x, dim)
    return torch.where(x > 0, x, x * weight)


def fused_prelu(
    x: Tensor,
    weight: Tensor | None,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    dim: int = 1,
) -> Tensor:
    y = _widened(x)
    y = y if scale is None else y * _along(scale, x, dim)
    y = y if bias is None else y + _along(bias, x, dim)
    y = y if residual is None else y + residual
    y = y if weight is None else prelu(y, _widened(weight), dim=dim)
    return x.clone() if y is x else y.to(x.dtype)


def fused_norm(
    x: Tensor,
    bias: Tensor | None = None,
    mean: Tensor | None = None,
    var: Tensor | None = None,
    scale: Tensor | None = None,
    shift: Tensor | None = None,
    eps: float = 1e-5,
    num_groups: int | None = None,
    activation: str | None = None,
    slopes: Tensor | None = None,
    negative_slope: float = 0.01,
    residual: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    order: str = "norm_add_act",
) -> Tensor:
    def spread(operand: Tensor) -> Tensor:
        return _widened(_along(operand, x, 1) if operand.dim() == 1 else operand).to(y.dtype)

    def norm(y: Tensor) -> Tensor:
        if num_groups is not None:
            grouped = y.unflatten(1, (num_groups, y.shape[1] // num_groups))
            within = list(range(2, grouped.dim()))
            centred = grouped - grouped.mean(within, keepdim=True)
            y = (centred * (centred.square().mean(within, keepdim=True) + eps).rsqrt()).flatten(
                1, 2
            )
        elif mean is not None and var is not None:
            y = (y - spread(mean)) * (spread(var) + eps).rsqrt()
        y = y if scale is None else y * spread(scale)
        return y if shift is None else y + spread(shift)

    def add(y: Tensor) -> Tensor:
        if residual is None:
            return y
        return (y if alpha == 1 else y * alpha) + (
            residual if beta == 1 else _widened(residual) * beta
        )

    def act(y: Tensor) -> Tensor:
        if slopes is not None:
            return torch.where(y > 0, y, y * spread(slopes))
        if activation == "leaky_relu":
            return F.leaky_relu(y, negative_slope)
        return y if activation is None else getattr(F, activation)(y)

    y = _widened(x)
    y = y if bias is None else y + spread(bias)
    for stage in order.split("_"):
        y = {"norm": norm, "add": add, "act": act}[stage](y)
    return x.clone() if y is x else y.to(x.dtype)


def fused_conv(
    x: Tensor,
    weight: Tensor,
    stride: Any = None,
    padding: Any = None,
    dilation: Any = None,
    transposed: bool = False,
    output_padding: Any = None,
    groups: int = 1,
    channels_last: bool | None = None,
    *steps: Any,
    **named_steps: Any,
) -> Tensor:
    def per_axis(values: Any, default: int) -> list[int]:
        return list(values or [default]) * ((x.dim() - 2) // len(values or [default]))

    window = (per_axis(stride, 1), per_axis(padding, 0), per_axis(dilation, 1))
    y = torch.convolution(x, weight, None, *window, transposed, per_axis(output_padding, 0), groups)
    y = fused_norm(y, *steps, **named_steps)
    if x.dim() == 3:
        return y.contiguous()
    if channels_last is None:
        return y
    interleaved = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
    return y.contiguous(memory_format=interleaved if channels_last else torch.contiguous_format)


def _pixel_shuffle(x: Tensor, factor: int, skip: Tensor | None = None) -> Tensor:
    y = F.pixel_shuffle(x, factor)
    return (y if skip is None else y + F.interpolate(skip, scale_factor=factor)).contiguous()


def _max_pool2d(
    x: Tensor, window: Any, stride: Any, padding: Any, ceil_mode: bool = False
) -> Tensor:
    y = F.max_pool2d(x, window, stride, padding, ceil_mode=ceil_mode)
    return y.contiguous(memory_format=torch.channels_last)


def _scattered(ids: Tensor, weights: Tensor | None, size: int) -> Tensor:
    terms = torch.ones_like(ids) if weights is None else weights
    return terms.new_zeros(*ids.shape[:-1], size).scatter_add(-1, ids, terms)


def _totals(ids: Tensor, weights: Tensor | None, size: int) -> Tensor:
    """Of int64 `[..., length]` ids, in int64 or float64. Ids outside the bins are left out."""
    if torch.onnx.is_in_onnx_export() and isinstance(size, int) and 0 < size <= MAX_COMPARED_BINS:
        groups = []
        for bins in torch.arange(size, device=ids.device).split(BINS_AT_A_TIME):
            hits = ids.unsqueeze(-2) == bins.unsqueeze(-1)
            terms = hits.long() if weights is None else weights.unsqueeze(-2).where(hits, 0)
            groups.append(terms.sum(-1))
        return torch.cat(groups, -1)
    spare = ids.where((ids >= 0) & (ids < size), size)
    return _scattered(spare, weights, size + 1).narrow(-1, 0, size)


def bincount(
    x: Tensor,
    weights: Tensor | None = None,
    minlength: int = 0,
    size: int | None = None,
    dtype: torch.dtype | None = None,
    batch_dims: int = 0,
    binary: bool = False,
    cumulative: bool = False,
) -> Tensor:
    shape = (*x.shape[:batch_dims], math.prod(x.shape[batch_dims:]))
    ids = _tidy(x).long().reshape(shape)
    terms = None if weights is None else _tidy(weights).double().reshape(shape)
    if size is None:
        torch._assert_async((ids >= 0).all(), "bincount: x holds a negative id")
        needed: Any = torch.cat([ids.flatten() + 1, ids.new_full([1], minlength)]).max().item()
        torch._check(needed >= 0)
        # ONNX drops the assertion and counts a negative index from the end, but refuses a far one.
        totals = _scattered(ids.where(ids >= 0, -FAR), terms, needed)
    else:
        totals = _totals(ids, terms, size)
    totals = (totals != 0).long() if binary else totals
    totals = totals.cumsum(-1) if cumulative else totals
    default = (
        torch.float32 if weights is not None and weights.dtype == torch.float32 else totals.dtype
    )
    return _fresh(totals.to(dtype or default))


def _argmax(scores: Tensor) -> Tensor:
    if not torch.onnx.is_in_onnx_export():
        return scores.argmax(1)
    # ONNX leaves open what ArgMax makes of a NaN.
    scores = _widened(scores)
    is_nan = scores.isnan().float()
    return is_nan.argmax(1).where(is_nan.amax(1) > 0, scores.argmax(1))


def confusion_matrix(
    target: Tensor,
    prediction: Tensor,
    num_classes: int,
    ignore_index: int | None = None,
    weights: Tensor | None = None,
    batch_dims: int = 0,
) -> Tensor:
    rows = _tidy(target).long()
    columns = _argmax(prediction) if prediction.is_floating_point() else _tidy(prediction).long()
    kept = (rows >= 0) & (rows < num_classes) & (columns >= 0) & (columns < num_classes)
    kept = kept if ignore_index is None else kept & (rows != ignore_index)
    cells = (rows * num_classes + columns).where(kept, -1)
    totals = bincount(cells, weights, size=num_classes * num_classes, batch_dims=batch_dims)
    return totals.view(*totals.shape[:-1], num_classes, num_classes)


def sort_groups(x: Tensor, size: int) -> Tensor:
    """The ids as int64, with `size` in place of those outside `[0, size)`."""
    ids = _tidy(x).long()
    return ids.where((ids >= 0) & (ids < size), size)


def counting_sort(
    x: Tensor, size: int, dtype: torch.dtype | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    groups = sort_groups(x, size).flatten()
    positions = torch.arange(groups.shape[0], device=x.device)
    if torch.onnx.is_in_onnx_export():
        # The exporter has no stable sort, so no two keys are equal.
        order = (groups * positions.shape[0] + positions).argsort()
    else:
        order = groups.sort(stable=True).indices
    inverse = torch.zeros_like(positions).scatter(0, order, positions)
    ends = bincount(groups, size=size, cumulative=True)
    dtype = dtype or torch.int64
    return ends.to(dtype), order.to(dtype), inverse.to(dtype)


def _clamped(bound: int, size: int) -> Any:
    """With min and max, since aten.slice would bake in which side of the size a bound lies on."""
    if isinstance(bound, int) and (bound == 0 or abs(bound) >= FAR):
        return size if bound > 0 else 0
    return torch.sym_max(bound + size, 0) if bound < 0 else torch.sym_min(bound, size)


def slice(
    x: Tensor,
    starts: Sequence[Any],
    ends: Sequence[Any],
    axes: Sequence[int] | None = None,
    steps: Sequence[int] | None = None,
) -> Tensor:
    axes, steps = axes or range(len(starts)), steps or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if step < 0:
            # Runtimes disagree on backward bounds. Mirrored ones wrap and clamp as Python's do.
            x, start, end, step = x.flip(axis), -1 - start, -1 - end, -step
        start = _clamped(start, x.shape[axis])
        end = torch.sym_max(start, _clamped(end, x.shape[axis]))
        x = torch.ops.aten.slice(x, axis, start, end, min(step, FAR))
    return _fresh(x)


def diag(x: Tensor, offset: int = 0, batch_dims: int = 0) -> Tensor:
    batch, shape = x.shape[:batch_dims], x.shape[batch_dims:]
    side = (*shape[:-1], shape[-1] + abs(offset))
    matrices = torch.diag_embed(x.reshape(*batch, math.prod(shape)), offset)
    return _fresh(matrices.reshape(*batch, *side, *side))


def diag_part(x: Tensor, offset: int = 0, batch_dims: int = 0) -> Tensor:
    # By index: ONNX's exporter makes aten.diagonal a product with a mask, which spreads inf.
    batch, shape = x.shape[:batch_dims], x.shape[batch_dims:]
    half = shape[: len(shape) // 2]
    rows, columns = math.prod(half), math.prod(shape[len(half) :])
    first_row, first_column = min(max(-offset, 0), FAR), min(max(offset, 0), FAR)
    length = torch.sym_max(torch.sym_min(rows - first_row, columns - first_column), 0)
    along = torch.arange(length, device=x.device)
    positions = (along + first_row) * columns + along + first_column
    values = x.reshape(*batch, rows * columns).index_select(-1, positions)
    return _fresh(values if len(half) == 1 else values.reshape(*batch, *half))


def decompositions() -> dict[Any, Callable[..., Any]]:
    """A table for `ExportedProgram.run_decompositions` that leaves only stock operators.

    The in-place forms need no entries: that call first turns them into the ones here.
    """
    functions = (
        *(
            increment,
            prelu,
            fused_prelu,
            fused_norm,
            fused_conv,
            _max_pool2d,
            _pixel_shuffle,
        ),
        *(bincount, confusion_matrix, counting_sort, slice, diag, diag_part),
    )
    return {getattr(torch.ops.torch_trt_ops, f.__name__).default: f for f in functions}
