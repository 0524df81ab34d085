"""The operators as functions.

TorchScript and Dynamo read these bodies, and take the `torch.ops` branch. Eager calls take the
cheaper pybind11 entry to the same operators. All arguments are checked in C++.
"""

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.jit import is_scripting

from ._loader import bindings

_ops = torch.ops.torch_trt_ops


def _number(value: int | float | complex) -> int | float | complex:
    """Dynamo would hand the operator one of NumPy's numbers as a tensor."""
    if not is_scripting():  # noqa: SIM102  (TorchScript skips only a block under this test alone)
        if isinstance(value, (np.generic, np.ndarray)):
            return value.item()
    return value


def increment(x: Tensor, inc: int | float | complex = 1) -> Tensor:
    """Return `x + inc`, with PyTorch's type promotion, in the memory format of `x`."""
    if is_scripting() or is_dynamo_compiling():
        return _ops.increment(x, _number(inc))
    return bindings.increment(x, inc)


def increment_(x: Tensor, inc: int | float | complex = 1) -> Tensor:
    """Add `inc` to `x` in place and return `x`. The sum must keep the dtype of `x`."""
    if is_scripting() or is_dynamo_compiling():
        return _ops.increment_(x, _number(inc))
    return bindings.increment_(x, inc)


def prelu(x: Tensor, weight: Tensor, mode: str | None = None, dim: int = 1) -> Tensor:
    """Return `x` where it is positive and `weight * x` elsewhere, bit for bit as `F.prelu` does.

    Args:
        x: A floating tensor, whose memory format the result keeps.
        weight: The slopes, in the dtype of `x`.
        mode: `"scalar"` for one slope, `"channel"` for a 1-D weight along `dim`, or `"element"` for
            a weight that broadcasts to `x`. `None` takes the first that suits the weight's shape.
        dim: The channel dimension.
    """
    if is_scripting() or is_dynamo_compiling():
        return _ops.prelu(x, weight, mode, dim)
    return bindings.prelu(x, weight, mode, dim)


def prelu_(x: Tensor, weight: Tensor, mode: str | None = None, dim: int = 1) -> Tensor:
    """Apply `prelu` to `x` in place and return `x`."""
    if is_scripting() or is_dynamo_compiling():
        return _ops.prelu_(x, weight, mode, dim)
    return bindings.prelu_(x, weight, mode, dim)


def fused_prelu(
    x: Tensor,
    weight: Tensor | None,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    dim: int = 1,
) -> Tensor:
    """Return `prelu(x * scale + bias + residual, weight)` in one pass, rounded once.

    Args:
        x: A floating tensor, whose shape and memory format the result keeps.
        weight: The slopes, as for `prelu`. `None` means no activation.
        scale: One factor for each channel, in float32 or the dtype of `x`.
        bias: One addend for each channel, in float32 or the dtype of `x`.
        residual: A tensor in the dtype of `x` that broadcasts to it.
        dim: The channel dimension.
    """
    if is_scripting() or is_dynamo_compiling():
        return _ops.fused_prelu(x, weight, scale, bias, residual, dim)
    return bindings.fused_prelu(x, weight, scale, bias, residual, dim)


def fused_prelu_(
    x: Tensor,
    weight: Tensor | None,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    dim: int = 1,
) -> Tensor:
    """Apply `fused_prelu` to `x` in place and return `x`."""
    if is_scripting() or is_dynamo_compiling():
        return _ops.fused_prelu_(x, weight, scale, bias, residual, dim)
    return bindings.fused_prelu_(x, weight, scale, bias, residual, dim)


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
    """Count how often each id occurs. The result has shape `x.shape[:batch_dims] + (bins,)`.

    Args:
        x: Integer or bool ids of any rank.
        weights: Values of the shape of `x` to sum instead of counting.
        minlength: The fewest bins, when there is no `size`.
        size: The exact number of bins; ids outside `[0, size)` are left out. Without it there are
            `max(x) + 1` bins, a negative id raises, and the call waits for the device.
        dtype: Of the result. By default int64 for counts, float32 for float32 weights, and float64
            for other weights.
        batch_dims: How many leading dimensions are counted separately.
        binary: Give 1 for a bin that is hit, however often.
        cumulative: Give the inclusive running sum over the bins.
    """
    if is_scripting() or is_dynamo_compiling():
        return _ops.bincount(x, weights, minlength, size, dtype, batch_dims, binary, cumulative)
    return bindings.bincount(x, weights, minlength, size, dtype, batch_dims, binary, cumulative)


def bincount_add_(counts: Tensor, x: Tensor, weights: Tensor | None = None) -> Tensor:
    """Add the counts of `x`, or the sums of `weights`, to `counts` in place and return `counts`.

    The last dimension of `counts` gives the bins, and the others are batch dimensions of `x`. Ids
    outside the bins are left out.
    """
    if is_scripting() or is_dynamo_compiling():
        return _ops.bincount_add_(counts, x, weights)
    return bindings.bincount_add_(counts, x, weights)


def confusion_matrix(
    target: Tensor,
    prediction: Tensor,
    num_classes: int,
    ignore_index: int | None = None,
    weights: Tensor | None = None,
    batch_dims: int = 0,
) -> Tensor:
    """Return counts indexed `[target, prediction]`, after any batch dimensions.

    Args:
        target: Integer or bool labels of any rank.
        prediction: Labels of the same shape, or floating scores with the classes inserted as
            dimension 1, which stand for `prediction.argmax(1)`.
        num_classes: A position is left out if either label lies outside `[0, num_classes)`.
        ignore_index: A position is left out if its target is this.
        weights: Values of the shape of `target` to sum instead of counting. Counts are int64, and
            sums float32 for float32 weights and float64 for others.
        batch_dims: How many leading dimensions of `target` are counted separately.
    """
    if is_scripting() or is_dynamo_compiling():
        return _ops.confusion_matrix(
            target, prediction, num_classes, ignore_index, weights, batch_dims
        )
    return bindings.confusion_matrix(
        target, prediction, num_classes, ignore_index, weights, batch_dims
    )


def counting_sort(
    x: Tensor, size: int, dtype: torch.dtype | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Group the flattened ids by value, and keep the order of equal ones.

    Args:
        x: Integer or bool ids of any rank.
        size: The number of groups. Ids outside `[0, size)` come last, in their own order.
        dtype: Of the results: int64 (default) or int32.

    Returns:
        `ends`, the running count of ids up to and including each group; `order`, such that
        `x.flatten()[order]` is grouped; and `inverse`, each id's position in that order.
    """
    if is_scripting() or is_dynamo_compiling():
        return _ops.counting_sort(x, size, dtype)
    return bindings.counting_sort(x, size, dtype)


def slice(
    x: Tensor,
    starts: list[int],
    ends: list[int],
    axes: list[int] | None = None,
    steps: list[int] | None = None,
) -> Tensor:
    """Return a contiguous copy of `x[starts[i]:ends[i]:steps[i]]` along each `axes[i]`.

    Bounds wrap and clamp as Python's do, and steps may be negative. `axes` defaults to the leading
    axes and `steps` to 1.
    """
    if is_scripting() or is_dynamo_compiling():
        return _ops.slice(x, starts, ends, axes, steps)
    return bindings.slice(x, starts, ends, axes, steps)


def diag(x: Tensor, offset: int = 0, batch_dims: int = 0) -> Tensor:
    """Put `x` on a diagonal: after the batch dimensions, shape `S` becomes `S + S`.

    With one dimension left, a positive `offset` picks a diagonal above the main one, and a
    negative one a diagonal below it.
    """
    if is_scripting() or is_dynamo_compiling():
        return _ops.diag(x, offset, batch_dims)
    return bindings.diag(x, offset, batch_dims)


def diag_part(x: Tensor, offset: int = 0, batch_dims: int = 0) -> Tensor:
    """Copy out a diagonal: after the batch dimensions, shape `S + S` becomes `S`.

    With two dimensions left the matrix may be rectangular, and `offset` picks the diagonal.
    """
    if is_scripting() or is_dynamo_compiling():
        return _ops.diag_part(x, offset, batch_dims)
    return bindings.diag_part(x, offset, batch_dims)
