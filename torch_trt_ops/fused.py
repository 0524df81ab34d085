"""fused_norm and fused_conv as functions, with the same two branches as those in `functional`."""

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.jit import is_scripting

from ._loader import bindings

_ops = torch.ops.torch_trt_ops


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
    """Add a bias to `x`, then apply a norm, a residual and an activation, and round once.

    Every step is optional. `bias`, `mean`, `var`, `scale`, `shift` and `slopes` are each a vector
    over the channels, or broadcast to `x` and vary only by sample and channel.

    Args:
        x: A floating tensor of shape `[samples, channels, ...]`, whose memory format is kept.
        bias: Added before all else.
        mean: With `var` and `eps`, a BatchNorm's running statistics.
        scale: With `shift`, the norm's weight and bias.
        num_groups: Take the statistics from the input instead, as GroupNorm does. InstanceNorm has
            a group for each channel.
        activation: `"prelu"` with `slopes`, `"leaky_relu"` with `negative_slope`, `"relu"`,
            `"relu6"`, `"silu"` or `"hardswish"`.
        residual: Broadcasts to `x`. This step gives `alpha * y + beta * residual`.
        order: `"norm_add_act"`, `"norm_act_add"` or `"act_norm_add"`.
    """
    norm = (bias, mean, var, scale, shift, eps, num_groups)
    rest = (activation, slopes, negative_slope, residual, alpha, beta, order)
    if is_scripting() or is_dynamo_compiling():
        return _ops.fused_norm(x, *norm, *rest)
    return bindings.fused_norm(x, *norm, *rest)


def fused_norm_(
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
    """Apply `fused_norm` to `x` in place and return `x`."""
    norm = (bias, mean, var, scale, shift, eps, num_groups)
    rest = (activation, slopes, negative_slope, residual, alpha, beta, order)
    if is_scripting() or is_dynamo_compiling():
        return _ops.fused_norm_(x, *norm, *rest)
    return bindings.fused_norm_(x, *norm, *rest)


def fused_conv(
    x: Tensor,
    weight: Tensor,
    stride: list[int] | None = None,
    padding: list[int] | None = None,
    dilation: list[int] | None = None,
    transposed: bool = False,
    output_padding: list[int] | None = None,
    groups: int = 1,
    channels_last: bool | None = None,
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
    """Convolve `x` as `torch.convolution` does, then apply the steps of `fused_norm`.

    `channels_last` sets the result's memory format. By default it is channels_last if `x` or
    `weight` is.
    """
    conv = (x, weight, stride, padding, dilation, transposed, output_padding, groups)
    norm = (bias, mean, var, scale, shift, eps, num_groups)
    rest = (activation, slopes, negative_slope, residual, alpha, beta, order)
    if is_scripting() or is_dynamo_compiling():
        return _ops.fused_conv(*conv, channels_last, *norm, *rest)
    return bindings.fused_conv(*conv, channels_last, *norm, *rest)


def fused_conv_into_(
    out: Tensor,
    x: Tensor,
    weight: Tensor,
    stride: list[int] | None = None,
    padding: list[int] | None = None,
    dilation: list[int] | None = None,
    transposed: bool = False,
    output_padding: list[int] | None = None,
    groups: int = 1,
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
    """Write the result of `fused_conv` to `out`, which may be any view, and return `out`."""
    conv = (x, weight, stride, padding, dilation, transposed, output_padding, groups)
    norm = (bias, mean, var, scale, shift, eps, num_groups)
    rest = (activation, slopes, negative_slope, residual, alpha, beta, order)
    if is_scripting() or is_dynamo_compiling():
        return _ops.fused_conv_into_(out, *conv, *norm, *rest)
    return bindings.fused_conv_into_(out, *conv, *norm, *rest)


def _fused_norm_into_(
    out: Tensor,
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
    """For `optimize`. Write the result of `fused_norm` to `out`."""
    norm = (bias, mean, var, scale, shift, eps, num_groups)
    rest = (activation, slopes, negative_slope, residual, alpha, beta, order)
    if is_scripting() or is_dynamo_compiling():
        return _ops._fused_norm_into_(out, x, *norm, *rest)
    return bindings._fused_norm_into_(out, x, *norm, *rest)


def _max_pool2d(
    x: Tensor, window: list[int], stride: list[int], padding: list[int], ceil_mode: bool
) -> Tensor:
    """For `optimize`. The result is channels_last."""
    if is_scripting() or is_dynamo_compiling():
        return _ops._max_pool2d(x, window, stride, padding, ceil_mode)
    return bindings._max_pool2d(x, window, stride, padding, ceil_mode)


def _pixel_shuffle(x: Tensor, factor: int, skip: Tensor | None = None) -> Tensor:
    """For `optimize`. The result is contiguous."""
    if is_scripting() or is_dynamo_compiling():
        return _ops._pixel_shuffle(x, factor, skip)
    return bindings._pixel_shuffle(x, factor, skip)
