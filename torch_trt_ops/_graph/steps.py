"""Reads one operation as arguments of `fused_conv` or `fused_norm`: the table of what is fused."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import fx

from .calls import call_of
from .facts import FLOATS, facts_of, known_facts


class Unfusable(Exception):
    """The message says why."""


@dataclass
class Step:
    stage: str  # "conv", "norm", "add" or "act"
    x: Any
    arguments: dict[str, Any]
    nodes: list[fx.Node] = field(default_factory=list)  # that it replaces, in order


def _numbers(*values: Any) -> None:
    if not all(type(value) in (int, float) for value in values):
        raise Unfusable("one of its settings is not a constant")


def per_axis(value: Any, axes: int) -> list[int]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    _numbers(*values)
    return values * axes if len(values) == 1 else values


def _convolution(
    input: Any,
    weight: Any,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: Any,
) -> Step:
    x, taps = facts_of(input), facts_of(weight)
    if x is None or taps is None or x.rank != taps.rank or not all(taps.fixed) or 0 in taps.shape:
        raise Unfusable("its input has no batch dimension, or its weight no fixed size")
    axes = x.rank - 2
    dilation = per_axis(dilation, axes)
    if isinstance(padding, str):
        reach = [
            d * (k - 1) * (padding == "same") for d, k in zip(dilation, taps.shape[2:], strict=True)
        ]
        if any(total % 2 for total in reach):
            raise Unfusable("it pads one side more than the other")
        padding = [total // 2 for total in reach]
    _numbers(groups)
    sizes = {
        "stride": stride,
        "padding": padding,
        "output_padding": output_padding if transposed else 0,
    }
    arguments = {name: per_axis(value, axes) for name, value in sizes.items()}
    rest = {
        "weight": weight,
        "bias": bias,
        "dilation": dilation,
        "transposed": transposed,
        "groups": groups,
    }
    return Step("conv", input, arguments | rest)


def _conv(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
) -> Step:
    return _convolution(input, weight, bias, stride, padding, dilation, False, 0, groups)


def _conv_transpose(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: Any = 1,
    dilation: Any = 1,
) -> Step:
    return _convolution(
        input, weight, bias, stride, padding, dilation, True, output_padding, groups
    )


def _norm(x: Any, scale: Any, shift: Any, eps: Any, **statistics: Any) -> Step:
    _numbers(eps)
    return Step("norm", x, {"scale": scale, "shift": shift, "eps": float(eps), **statistics})


def _batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: Any = False,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Step:
    if training or running_mean is None or running_var is None:
        raise Unfusable("it takes statistics over the batch")
    return _norm(input, weight, bias, eps, mean=running_mean, var=running_var)


def _group_norm(
    input: Any,
    num_groups: Any,
    weight: Any = None,
    bias: Any = None,
    eps: Any = 1e-5,
    cudnn_enabled: Any = True,
) -> Step:
    _numbers(num_groups)
    return _norm(input, weight, bias, eps, num_groups=num_groups)


def _instance_norm(
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: Any = True,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Step:
    if not use_input_stats:
        return _batch_norm(input, running_mean, running_var, weight, bias, eps=eps)
    if running_mean is not None:
        raise Unfusable("it updates its running statistics")
    x = facts_of(input)
    if x is None or not x.fixed[1]:
        raise Unfusable("its number of channels varies")
    return _group_norm(input, x.shape[1], weight, bias, eps)


def _in_aten_order(read: Callable[..., Step]) -> Callable[..., Step]:
    def reordered(
        input: Any,
        weight: Any,
        bias: Any,
        mean: Any,
        var: Any,
        flag: Any,
        momentum: Any,
        eps: Any,
        cudnn_enabled: Any,
    ) -> Step:
        return read(input, mean, var, weight, bias, flag, momentum, eps)

    return reordered


def _plain_activation(name: str, input: Any, inplace: bool = False) -> Step:
    return Step("act", input, {"activation": name})


def _leaky_relu(input: Any, negative_slope: Any = 0.01, inplace: bool = False) -> Step:
    _numbers(negative_slope)
    return Step("act", input, {"activation": "leaky_relu", "negative_slope": float(negative_slope)})


def _prelu(input: Any, weight: Any, mode: Any = None, dim: Any = 1) -> Step:
    slopes = facts_of(weight)
    if slopes is None or slopes.rank > 1 or mode == "element" or dim != 1:
        raise Unfusable("its slopes do not follow dimension 1")
    return Step("act", input, {"activation": "prelu", "slopes": weight})


def _hardtanh(
    input: Any, min_val: Any = -1, max_val: Any = 1, inplace: bool = False
) -> Step | None:
    return _plain_activation("relu6", input) if (min_val, max_val) == (0, 6) else None


_READERS: dict[Any, Callable[..., Step | None]] = {
    **dict.fromkeys(("conv1d", "conv2d", "conv3d"), _conv),
    **dict.fromkeys(("conv_transpose1d", "conv_transpose2d", "conv_transpose3d"), _conv_transpose),
    "convolution": _convolution,
    F.batch_norm: _batch_norm,
    F.instance_norm: _instance_norm,
    "batch_norm": _in_aten_order(_batch_norm),
    "instance_norm": _in_aten_order(_instance_norm),
    "group_norm": _group_norm,
    **{name: partial(_plain_activation, name) for name in ("relu", "relu6", "silu", "hardswish")},
    "leaky_relu": _leaky_relu,
    "prelu": _prelu,
    "hardtanh": _hardtanh,
}


def read_layer(node: fx.Node) -> Step | None:
    """If it is a convolution, a norm or an activation. Raises for one that cannot be fused."""
    name = call_of(node).name
    if name not in _READERS:
        return None
    try:
        step = _READERS.get(node.target, _READERS[name])(*node.args, **node.kwargs)
    except TypeError:
        raise Unfusable("it is called with arguments that are not known") from None
    if step is None:
        return None
    result = facts_of(node)
    if result is None or facts_of(step.x) is None or result.dtype not in FLOATS:
        raise Unfusable("it does not work on plain floating tensors")
    if result.rank < 2:
        raise Unfusable("its input has no channel dimension")
    for operand in step.arguments.values():
        if isinstance(operand, fx.Node) and not is_operand(operand, node):
            raise Unfusable("one of its tensors has an unusual type or device")
    step.nodes = [node]
    return step


def is_operand(tensor: Any, result: fx.Node) -> bool:
    """Whether the operators can read it as it is, for a result like this."""
    own, like = facts_of(tensor), known_facts(result)
    if own is None or own.device != like.device or own.dtype not in FLOATS:
        return False
    return own.dtype != torch.float64 or like.dtype == torch.float64
