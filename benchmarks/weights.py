"""Random weights that keep a signal alive.

With PyTorch's defaults a deep network's output is its last bias, so that any answer matches, and
zeros draw less power.
"""

from typing import Any

import torch
from torch import Tensor, nn

_CONVOLUTIONS = nn.modules.conv._ConvNd


def _to_unit_variance(conv: Any, _: Any, y: Tensor) -> Tensor:
    spread = y.std().nan_to_num(1).clamp(min=1e-3)
    for tensor in (conv.weight, conv.bias):
        if tensor is not None:
            tensor /= spread
    return y / spread


def _take_statistics(norm: Any, inputs: tuple[Tensor, ...]) -> None:
    values = inputs[0].transpose(0, 1).flatten(1)
    norm.running_mean.copy_(values.mean(1))
    # Few values would understate a channel's variance.
    norm.running_var.copy_(values.var(1, correction=0) + 0.5 * values.square().mean())


@torch.no_grad()
def calibrated(model: nn.Module, *inputs: Tensor) -> nn.Module:
    """In eval mode, with no parameter at its default, and with statistics that suit `inputs`."""
    hooks = []
    for module in model.eval().modules():
        if isinstance(module, _CONVOLUTIONS):
            nn.init.kaiming_normal_(module.weight)
            hooks.append(module.register_forward_hook(_to_unit_variance))
        elif isinstance(module, nn.PReLU):
            module.weight.uniform_(-0.1, 0.4)
        elif "Norm" in type(module).__name__ and isinstance(getattr(module, "bias", None), Tensor):
            nn.init.uniform_(module.weight, 0.6, 1.2)  # type: ignore[arg-type]
            nn.init.uniform_(module.bias, -0.3, 0.3)  # type: ignore[arg-type]
        if getattr(module, "running_mean", None) is not None:
            hooks.append(module.register_forward_pre_hook(_take_statistics))
    model(*inputs)
    for hook in hooks:
        hook.remove()
    return model
