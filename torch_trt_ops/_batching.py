"""Rules that let `torch.vmap` call an operator once for the whole batch.

A rule gets the operator's arguments, with the batch as the first dimension of every tensor, and
returns a result with the batch first. A tensor that vmap does not map over is expanded.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import _decompositions, functional, fused
from ._schemas import NUM_GROUPS, PUBLIC_OPERATORS, RESIDUAL, with_default_format

Rule = Callable[..., Any]


def _past_batch(dim: int) -> int:
    return dim + 1 if dim >= 0 else dim


def _is_shared(operand: Tensor | None) -> bool:
    return operand is None or (len(operand) > 0 and operand.stride(0) == 0)


def _broadcasting(operand: Tensor, x: Tensor) -> Tensor:
    return operand.reshape(len(x), *[1] * (x.dim() - operand.dim()), *operand.shape[1:])


def _slopes(weight: Tensor, x: Tensor, mode: str | None, dim: int) -> Tensor:
    """In any mode, as a tensor that broadcasts to `x`."""
    shape = [len(x)] + [1] * (x.dim() - 1)
    if weight.shape[1:].numel() != 1:
        if weight.dim() != 2 or mode == "element":
            return _broadcasting(weight, x)
        shape[_past_batch(dim)] = weight.shape[1]
    return weight.reshape(shape)


def _unchanged(operator: Rule, *arguments: Any) -> Tensor:
    """The default. It suits an elementwise operator on one tensor, and bincount_add_."""
    return operator(*arguments)


def _prelu(operator: Rule, x: Tensor, weight: Tensor, mode: str | None, dim: int) -> Tensor:
    return operator(x, _slopes(weight, x, mode, dim), "element")


def _fused_prelu(
    operator: Rule,
    x: Tensor,
    weight: Tensor | None,
    scale: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    dim: int,
) -> Tensor:
    weight = None if weight is None else _slopes(weight, x, None, dim)
    residual = None if residual is None else _broadcasting(residual, x)
    if _is_shared(scale) and _is_shared(bias):
        scale, bias = (None if vector is None else vector[0] for vector in (scale, bias))
        # A 1-D weight follows `dim`, and with samples of rank 0 only the batch is left for it.
        return operator(x, weight, scale, bias, residual, _past_batch(dim) if x.dim() > 1 else 0)

    # Each sample has a scale or bias of its own, so the batch joins the channels.
    channels = _past_batch(dim)

    def joined(operand: Tensor | None) -> Tensor | None:
        return None if operand is None else operand.expand_as(x).movedim(channels, 1).flatten(0, 1)

    scale, bias = (None if vector is None else vector.flatten() for vector in (scale, bias))
    y = functional.fused_prelu(joined(x), joined(weight), scale, bias, joined(residual), 0)  # type: ignore[arg-type]
    y = y.unflatten(0, (len(x), x.shape[channels])).movedim(1, channels)
    return y if operator is functional.fused_prelu else x.copy_(y)


def _folded_steps(steps: Sequence[Any], shape: Sequence[int], dim: int) -> list[Any]:
    """For a result of `shape`, whose batch joins its samples (`dim` 0) or its channels (1)."""

    def folded(operand: Tensor, is_residual: bool) -> Tensor:
        by_channel = operand.dim() == 2 and not is_residual
        sizes = (*operand.shape[1:], *[1] * (len(shape) - 3) * by_channel)
        operand = operand.reshape(shape[0], *[1] * (len(shape) - 1 - len(sizes)), *sizes)
        return _fold(operand.expand(*shape[:3], *operand.shape[3:]), dim)

    result = [folded(a, i == RESIDUAL) if isinstance(a, Tensor) else a for i, a in enumerate(steps)]
    if dim == 1 and result[NUM_GROUPS] is not None:
        result[NUM_GROUPS] *= shape[0]
    return result


def _fold(batch: Tensor, dim: int) -> Tensor:
    return batch.movedim(0, dim).flatten(dim, dim + 1)


def _fused_norm(operator: Rule, x: Tensor, *steps: Any) -> Tensor:
    y = fused.fused_norm(_fold(x, 0), *_folded_steps(steps, x.shape, 0)).unflatten(0, x.shape[:2])
    return y if operator is fused.fused_norm else x.copy_(y)


def _fused_conv(_: Rule, x: Tensor, weight: Tensor, *rest: Any) -> Tensor:
    stride, padding, dilation, transposed, output_padding, groups, channels_last, *steps = rest
    channels = weight.shape[2] * groups if transposed else weight.shape[1]
    shape = (*x.shape[:2], channels, *x.shape[3:])
    # With a weight for each, the batch becomes more groups.
    dim = 0 if _is_shared(weight) else 1
    weight, groups = (weight[0], groups) if dim == 0 else (_fold(weight, 0), groups * len(x))
    conv = (_fold(x, dim), weight, stride, padding, dilation, transposed, output_padding, groups)
    y = fused.fused_conv(*conv, channels_last, *_folded_steps(steps, shape, dim))
    return y.unflatten(dim, (len(x), shape[dim + 1])).movedim(dim, 0)


def _fused_conv_into(operator: Rule, out: Tensor, *rest: Any) -> Tensor:
    return out.copy_(_fused_conv(operator, *with_default_format(rest)))


def _bincount(
    operator: Rule,
    x: Tensor,
    weights: Tensor | None,
    minlength: int,
    size: int | None,
    dtype: torch.dtype | None,
    batch_dims: int,
    *rest: bool,
) -> Tensor:
    return operator(x, weights, minlength, size, dtype, _past_batch(batch_dims), *rest)


def _confusion_matrix(
    operator: Rule,
    target: Tensor,
    prediction: Tensor,
    num_classes: int,
    ignore_index: int | None,
    weights: Tensor | None,
    batch_dims: int,
) -> Tensor:
    if prediction.is_floating_point():
        prediction = prediction.movedim(2, 1)
    return operator(target, prediction, num_classes, ignore_index, weights, _past_batch(batch_dims))


def _counting_sort(
    operator: Rule, x: Tensor, size: int, dtype: torch.dtype | None
) -> tuple[Tensor, ...]:
    """Each sample gets groups of its own, and one more for its ids outside them."""
    batch, length = len(x), x.shape[1:].numel()
    samples = torch.arange(batch, device=x.device).unsqueeze(1)
    groups = _decompositions.sort_groups(x, size).reshape(batch, length) + samples * (size + 1)
    ends, order, inverse = operator(groups, batch * (size + 1))
    results = (ends.view(batch, size + 1)[:, :size], *(t.view_as(groups) for t in (order, inverse)))
    return tuple((result - samples * length).to(dtype or torch.int64) for result in results)


def _slice(
    operator: Rule, x: Tensor, starts: list[int], ends: Any, axes: Any, steps: Any
) -> Tensor:
    return operator(x, starts, ends, [_past_batch(a) for a in axes or range(len(starts))], steps)


def _diagonal(operator: Rule, x: Tensor, offset: int, batch_dims: int) -> Tensor:
    return operator(x, offset, _past_batch(batch_dims))


_RULES: dict[str, Rule] = {
    "prelu": _prelu,
    "prelu_": _prelu,
    "fused_prelu": _fused_prelu,
    "fused_prelu_": _fused_prelu,
    "fused_norm": _fused_norm,
    "fused_norm_": _fused_norm,
    "fused_conv": _fused_conv,
    "fused_conv_into_": _fused_conv_into,
    "bincount": _bincount,
    "confusion_matrix": _confusion_matrix,
    "counting_sort": _counting_sort,
    "slice": _slice,
    "diag": _diagonal,
    "diag_part": _diagonal,
}


def _apply(name: str, info: Any, dims: Sequence[Any], *given: Any) -> tuple[Any, int]:
    if name.endswith("_") and dims[0] is None:
        raise RuntimeError(f"{name}: vmap does not map over the tensor written; expected it to")
    operator = getattr(fused if hasattr(fused, name) else functional, name)
    defaults = [p.default for p in inspect.signature(operator).parameters.values()][len(given) :]

    def batch_first(value: Any, dim: int | None) -> Any:
        if not isinstance(value, Tensor):
            return value
        return value.expand(info.batch_size, *value.shape) if dim is None else value.movedim(dim, 0)

    arguments = [*map(batch_first, given, dims), *defaults]
    # The operator checks one sample, since the batch could make a bad argument look good.
    operator(*(_meta_sample(a) if isinstance(a, Tensor) else a for a in arguments))
    return _RULES.get(name, _unchanged)(operator, *arguments), 0


def _meta_sample(batch: Tensor) -> Tensor:
    dtype = batch.dtype
    # Autocast skips meta tensors, and would have given the floats one dtype.
    if batch.is_floating_point() and torch.is_autocast_enabled("cuda" if batch.is_cuda else "cpu"):
        dtype = torch.float32
    return torch.empty(batch.shape[1:], dtype=dtype, device="meta")


def register() -> None:
    for name in PUBLIC_OPERATORS:
        torch.library.register_vmap(f"torch_trt_ops::{name}", partial(_apply, name))
