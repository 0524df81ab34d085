"""fused_norm and fused_conv as layers, which hold PyTorch's own and read their live tensors."""

from typing import Any

from torch import Tensor, nn

from .fused import fused_conv, fused_norm

ACTIVATIONS: dict[type, str] = {
    nn.PReLU: "prelu",
    nn.LeakyReLU: "leaky_relu",
    nn.ReLU: "relu",
    nn.ReLU6: "relu6",
    nn.SiLU: "silu",
    nn.Hardswish: "hardswish",
}
BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)
INSTANCE_NORMS = (nn.InstanceNorm1d, nn.InstanceNorm2d, nn.InstanceNorm3d)
CONVOLUTIONS = (
    *(nn.Conv1d, nn.Conv2d, nn.Conv3d),
    *(nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d),
)


def is_fusable_norm(layer: Any) -> bool:
    has_statistics = type(layer) in BATCH_NORMS and layer.running_mean is not None
    return has_statistics or type(layer) in (*INSTANCE_NORMS, nn.GroupNorm)


def groups_of(norm: Any) -> int | None:
    """How many groups it takes statistics over, unless it has running ones."""
    if isinstance(norm, nn.GroupNorm):
        return norm.num_groups
    return None if norm is None or norm.running_mean is not None else norm.num_features


def padding_of(conv: Any) -> list[int] | None:
    """If it is a stock convolution that pads both sides alike, with zeros."""
    if type(conv) not in CONVOLUTIONS or conv.padding_mode != "zeros":
        return None
    sides = conv._reversed_padding_repeated_twice[::-1]
    return list(sides[::2]) if sides[::2] == sides[1::2] else None


class _Steps(nn.Module):
    num_groups: int | None
    activation_name: str | None

    def __init__(self, norm: Any, activation: Any, order: str, alpha: float, beta: float) -> None:
        super().__init__()
        name = type(self).__name__
        if norm is not None and not is_fusable_norm(norm):
            raise ValueError(
                f"{name}: norm is {norm}; expected a BatchNorm with running statistics, an "
                "InstanceNorm or a GroupNorm"
            )
        if activation is not None and type(activation) not in ACTIVATIONS:
            kinds = ", ".join(kind.__name__ for kind in ACTIVATIONS)
            raise ValueError(f"{name}: activation is {activation}; expected one of {kinds}")
        self.norm, self.activation = norm, activation
        self.num_groups, self.activation_name = groups_of(norm), ACTIVATIONS.get(type(activation))
        self.order, self.alpha, self.beta = order, float(alpha), float(beta)

    def _norm(
        self,
    ) -> tuple[Tensor | None, Tensor | None, Tensor | None, Tensor | None, float, int | None]:
        norm = self.norm
        if norm is None:
            return None, None, None, None, 0.0, None
        elif hasattr(norm, "running_mean"):
            return (
                norm.running_mean,
                norm.running_var,
                norm.weight,
                norm.bias,
                norm.eps,
                self.num_groups,
            )
        else:
            return None, None, norm.weight, norm.bias, norm.eps, self.num_groups

    def _activation(self) -> tuple[str | None, Tensor | None, float]:
        activation = self.activation
        if activation is None:
            return None, None, 0.0
        elif hasattr(activation, "num_parameters"):
            return self.activation_name, activation.weight, 0.0
        elif hasattr(activation, "negative_slope"):
            return self.activation_name, None, float(activation.negative_slope)
        else:
            return self.activation_name, None, 0.0

    def _steps(
        self, residual: Tensor | None
    ) -> tuple[
        Tensor | None,
        Tensor | None,
        Tensor | None,
        Tensor | None,
        float,
        int | None,
        str | None,
        Tensor | None,
        float,
        Tensor | None,
        float,
        float,
        str,
    ]:
        return (*self._norm(), *self._activation(), residual, self.alpha, self.beta, self.order)

    def extra_repr(self) -> str:
        return f"order={self.order}, alpha={self.alpha}, beta={self.beta}"


class FusedNorm(_Steps):
    """A stock norm and activation, and an optional residual, in one pass: see `fused_norm`.

    It always computes what the layers do in eval mode.
    """

    def __init__(
        self,
        norm: nn.Module | None = None,
        activation: nn.Module | None = None,
        order: str = "norm_add_act",
        alpha: float = 1.0,
        beta: float = 1.0,
    ) -> None:
        super().__init__(norm, activation, order, alpha, beta)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return fused_norm(x, None, *self._steps(residual))


class FusedConv(_Steps):
    """A stock convolution, and then what `FusedNorm` does: see `fused_conv`."""

    padding: list[int]
    channels_last: bool | None

    def __init__(
        self,
        conv: nn.Module,
        norm: nn.Module | None = None,
        activation: nn.Module | None = None,
        order: str = "norm_add_act",
        alpha: float = 1.0,
        beta: float = 1.0,
        channels_last: bool | None = None,
    ) -> None:
        super().__init__(norm, activation, order, alpha, beta)
        padding = padding_of(conv)
        if padding is None:
            raise ValueError(
                f"FusedConv: conv is {conv}; expected a stock convolution that pads both sides "
                "alike, with zeros"
            )
        self.conv: Any = conv
        self.padding, self.channels_last = padding, channels_last

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        conv = self.conv
        return fused_conv(
            x,
            conv.weight,
            list(conv.stride),
            self.padding,
            list(conv.dilation),
            conv.transposed,
            list(conv.output_padding),
            conv.groups,
            self.channels_last,
            conv.bias,
            *self._steps(residual),
        )
