"""Fuses the runs inside an `nn.Sequential` for `torch.jit.script`, which compiles source code.

The Sequential keeps its children, so that indexing, iteration and `state_dict` stay as they were.
Those in a run are marked, and a forward collects their tensors instead of calling them.
"""

import copy
from collections.abc import Iterator
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn

from ..fused import fused_conv, fused_norm
from ..fused_layers import ACTIVATIONS, INSTANCE_NORMS, groups_of, is_fusable_norm, padding_of

_IDLE = (nn.Identity, nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)
_SEQUENCES = [("conv", "norm", "act"), ("conv", "act", "norm")]


def _stage(layer: Any) -> str | None:
    if (
        layer is None
        or layer._forward_hooks
        or layer._forward_pre_hooks
        or "forward" in vars(layer)
    ):
        return None
    if type(layer) in _IDLE:
        return "idle"
    if type(layer) in ACTIVATIONS:
        return "act"
    return "norm" if is_fusable_norm(layer) else "conv" if padding_of(layer) is not None else None


def runs_in(module: nn.Module) -> Iterator[list[str]]:
    """The names of the children in each run."""
    if not isinstance(module, nn.Sequential) or type(module).forward is not nn.Sequential.forward:
        return
    run: dict[str, str] = {}  # from a stage to its layer's name
    for name, layer in [*module._modules.items(), ("", None)]:
        stage = _stage(layer)
        stages = [*run, stage]
        follows = stage not in run and any(
            stages == [s for s in order if s in stages] for order in _SEQUENCES
        )
        if stage != "idle" and not follows:
            if run:
                yield list(run.values())
            run = {}
        # In place, an activation would change the Sequential's input, or an earlier layer's.
        if stage not in (None, "idle") and (run or not getattr(layer, "inplace", False)):
            run[str(stage)] = name


def _forward(self: Any, input: Tensor) -> Tensor:
    """Reads the layers as `FusedConv` does. TorchScript cannot pass one to a shared function."""
    x, training, fusing = input, not torch.jit.is_scripting(), False
    for layer in self:
        training = training or layer.training
    weight, convolves, num_groups, activation = input, False, 0, ""
    window: list[list[int]] = []
    transposed, groups, eps, negative_slope = False, 1, 0.0, 0.0
    # bias, mean, var, scale, shift and slopes
    absent: list[Tensor | None] = [None, None, None, None, None, None]
    vectors = absent
    for layer in self:
        if hasattr(layer, "run_rank"):
            fits = x.dim() == layer.run_rank or (layer.run_rank == 0 and x.dim() >= 2)
            fusing = (
                not training
                and fits
                and x.is_floating_point()
                and (x.is_contiguous() or layer.run_takes_strides)
            )
            vectors = absent.copy()
            convolves, num_groups, activation = False, 0, ""
        if not hasattr(layer, "run_stage") or not fusing:
            x = layer(x)
        elif hasattr(layer, "run_padding"):
            convolves, weight, vectors[0] = True, layer.weight, layer.bias
            window = [
                list(layer.stride),
                layer.run_padding,
                list(layer.dilation),
                list(layer.output_padding),
            ]
            transposed, groups = layer.transposed, layer.groups
        elif hasattr(layer, "run_groups"):
            if hasattr(layer, "running_mean"):
                vectors[1], vectors[2] = layer.running_mean, layer.running_var
            vectors[3], vectors[4] = layer.weight, layer.bias
            eps, num_groups = layer.eps, layer.run_groups
        else:
            activation = layer.run_stage
            if hasattr(layer, "negative_slope"):
                negative_slope = float(layer.negative_slope)
            if hasattr(layer, "num_parameters"):
                vectors[5] = layer.weight
        if hasattr(layer, "run_order"):  # noqa: SIM102  (TorchScript resolves only a lone hasattr)
            if fusing:
                norm = (
                    vectors[0],
                    vectors[1],
                    vectors[2],
                    vectors[3],
                    vectors[4],
                    eps,
                    num_groups if num_groups > 0 else None,
                )
                rest = (
                    activation if activation != "" else None,
                    vectors[5],
                    negative_slope,
                    None,
                    1.0,
                    1.0,
                    layer.run_order,
                )
                if not convolves:
                    x = fused_norm(x, *norm, *rest)
                else:
                    conv = (
                        x,
                        weight,
                        window[0],
                        window[1],
                        window[2],
                        transposed,
                        window[3],
                        groups,
                    )
                    x = fused_conv(*conv, False if num_groups > 0 else None, *norm, *rest)
    return x


def fuse_for_scripting(twin: nn.Module) -> None:
    """`twin` has a dict of children of its own."""
    runs = list(runs_in(twin))
    if not runs or "forward" in vars(twin):
        return
    for run in runs:
        layers: list[Any] = [copy.copy(twin._modules[name]) for name in run]
        stages = [_stage(layer) for layer in layers]
        for stage, layer in zip(stages, layers, strict=True):
            layer.run_stage = ACTIVATIONS.get(type(layer), stage)
            if stage == "conv":
                layer.run_padding = padding_of(layer)
            elif stage == "norm":
                layer.run_groups = groups_of(layer) or 0
        # An input without a batch dimension, or whose strides a norm would reset, runs unfused.
        ranks = [layer.weight.dim() for layer in layers if hasattr(layer, "run_padding")]
        ranks += [
            3 + INSTANCE_NORMS.index(type(layer))
            for layer in layers
            if type(layer) in INSTANCE_NORMS
        ]
        layers[0].run_rank = next(iter(ranks), 0)
        layers[0].run_takes_strides = stages[0] == "conv" and not any(
            getattr(layer, "run_groups", None) for layer in layers
        )
        layers[-1].run_order = "act_norm_add" if stages[-2:] == ["act", "norm"] else "norm_add_act"
        twin._modules.update(zip(run, layers, strict=True))
    vars(twin)["forward"] = MethodType(_forward, twin)
