"""The operators as layers. Each stores the arguments of its function in `functional`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

# By name: going through the module would give each compiled layer a guard that runs in Python.
from .functional import (
    bincount,
    confusion_matrix,
    counting_sort,
    diag,
    diag_part,
    fused_prelu,
    fused_prelu_,
    increment,
    prelu,
    slice,
)


def _plain(value: Any) -> Any:
    """NumPy's numbers as Python's, which TorchScript and the exporters need."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _describe(layer: nn.Module, *names: str) -> str:
    return ", ".join(f"{name}={getattr(layer, name)}" for name in names)


class Increment(nn.Module):
    """Adds a number: see `increment`."""

    def __init__(self, inc: int | float | complex = 1) -> None:
        super().__init__()
        self.inc = _plain(inc)

    def forward(self, x: Tensor) -> Tensor:
        return increment(x, self.inc)

    def extra_repr(self) -> str:
        return _describe(self, "inc")


class PReLU(nn.PReLU):
    """`nn.PReLU` for inference, with the same arguments and `state_dict`: see `prelu`.

    `num_parameters` may also be a shape that broadcasts to the input, for one slope per position.
    `dim` is the channel dimension.
    """

    mode: str | None

    def __init__(
        self,
        num_parameters: int | Sequence[int] = 1,
        init: float = 0.25,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        dim: int = 1,
    ) -> None:
        shape = tuple(num_parameters) if isinstance(num_parameters, Sequence) else None
        super().__init__(num_parameters if shape is None else shape, init, device, dtype)  # type: ignore[arg-type]
        self.mode = None if shape is None else "element"
        self.dim = _plain(dim)

    def forward(self, input: Tensor) -> Tensor:
        return prelu(input, self.weight, self.mode, self.dim)

    def extra_repr(self) -> str:
        return _describe(self, "num_parameters", "dim")


class FusedPReLU(nn.Module):
    """Scale, bias, residual and PReLU in one pass: see `fused_prelu`.

    Each tensor given is copied into a buffer of the same name. With `inplace`, the result
    overwrites the input.
    """

    weight: Tensor | None
    scale: Tensor | None
    bias: Tensor | None

    def __init__(
        self,
        weight: Tensor | None,
        scale: Tensor | None = None,
        bias: Tensor | None = None,
        dim: int = 1,
        inplace: bool = False,
    ) -> None:
        super().__init__()
        for name, tensor in {"weight": weight, "scale": scale, "bias": bias}.items():
            self.register_buffer(name, None if tensor is None else tensor.detach().clone())
        self.dim = _plain(dim)
        self.inplace = inplace

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        if self.inplace:
            return fused_prelu_(x, self.weight, self.scale, self.bias, residual, self.dim)
        return fused_prelu(x, self.weight, self.scale, self.bias, residual, self.dim)

    def extra_repr(self) -> str:
        return ", ".join([*dict(self.named_buffers()), _describe(self, "dim", "inplace")])


class Bincount(nn.Module):
    """Counts ids into `size` bins: see `bincount`. `forward` also takes optional weights."""

    size: int | None
    dtype: torch.dtype | None

    def __init__(
        self,
        size: int | None,
        dtype: torch.dtype | None = None,
        batch_dims: int = 0,
        binary: bool = False,
        cumulative: bool = False,
        minlength: int = 0,
    ) -> None:
        super().__init__()
        self.size = _plain(size)
        self.dtype = dtype
        self.batch_dims = _plain(batch_dims)
        self.binary = _plain(binary)
        self.cumulative = _plain(cumulative)
        self.minlength = _plain(minlength)

    def forward(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        return bincount(
            x,
            weights,
            self.minlength,
            self.size,
            self.dtype,
            self.batch_dims,
            self.binary,
            self.cumulative,
        )

    def extra_repr(self) -> str:
        return _describe(self, "size", "dtype", "batch_dims", "binary", "cumulative", "minlength")


class CountingSort(nn.Module):
    """Groups ids into `size` groups, and returns `(ends, order, inverse)`: see `counting_sort`."""

    dtype: torch.dtype | None

    def __init__(self, size: int, dtype: torch.dtype | None = None) -> None:
        super().__init__()
        self.size = _plain(size)
        self.dtype = dtype

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return counting_sort(x, self.size, self.dtype)

    def extra_repr(self) -> str:
        return _describe(self, "size", "dtype")


class ConfusionMatrix(nn.Module):
    """Adds each call's `confusion_matrix` to the buffer `matrix`, and returns a copy of the sum.

    With `batch_dims`, a call returns its own matrices, and `matrix` gains all of them. With
    `weighted`, `matrix` is float64 rather than int64, and `forward` takes optional weights.
    """

    matrix: Tensor
    ignore_index: int | None

    def __init__(
        self,
        num_classes: int,
        ignore_index: int | None = None,
        weighted: bool = False,
        batch_dims: int = 0,
    ) -> None:
        super().__init__()
        self.num_classes = _plain(num_classes)
        self.ignore_index = _plain(ignore_index)
        self.weighted = _plain(weighted)
        self.batch_dims = _plain(batch_dims)
        dtype = torch.float64 if weighted else torch.int64
        self.register_buffer("matrix", torch.zeros(num_classes, num_classes, dtype=dtype))

    def forward(self, target: Tensor, prediction: Tensor, weights: Tensor | None = None) -> Tensor:
        if isinstance(weights, Tensor) and not self.weighted:
            raise RuntimeError(
                "ConfusionMatrix: got weights, which int64 counts cannot hold; expected a layer "
                "made with weighted=True"
            )
        totals = confusion_matrix(
            target, prediction, self.num_classes, self.ignore_index, weights, self.batch_dims
        )
        # Detached, so that the buffer does not keep every call's autograd graph alive.
        addend = totals.detach() if self.weighted else totals
        if self.batch_dims == 0:
            return self.matrix.add_(addend).clone()
        per_sample = addend.unsqueeze(0).flatten(0, -3)
        self.matrix.add_(per_sample.sum(0, dtype=self.matrix.dtype))
        return totals

    @torch.jit.export
    def reset(self) -> None:
        """Set every count to zero."""
        self.matrix.zero_()

    def extra_repr(self) -> str:
        return _describe(self, "num_classes", "ignore_index", "weighted", "batch_dims")

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "ConfusionMatrix":
        """Sums follow a model to another device, but not to a dtype in which they would stall."""
        sums = self.matrix
        super()._apply(fn, recurse)
        if self.weighted and self.matrix.dtype != sums.dtype:
            self.matrix = sums.to(self.matrix.device)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickles from 0.1 lack these.
        super().__setstate__({"weighted": False, "batch_dims": 0, **state})


def _keep_counts_out_of_ddp(parent: nn.Module, _: str, model: nn.Module | None) -> None:
    """DDP overwrites every rank's buffers with rank 0's, and asks only the root for exceptions."""
    if isinstance(parent, nn.parallel.DistributedDataParallel) and model is not None:
        for path, layer in model.named_modules():
            scripted = getattr(layer, "original_name", None) == ConfusionMatrix.__name__
            if scripted or isinstance(layer, ConfusionMatrix):
                parent.parameters_to_ignore.add(f"{path}.matrix".lstrip("."))


nn.modules.module.register_module_module_registration_hook(_keep_counts_out_of_ddp)


class Slice(nn.Module):
    """Copies out a slice of an input of any size: see `slice`."""

    starts: list[int]
    ends: list[int]
    axes: list[int] | None
    steps: list[int] | None

    def __init__(
        self,
        starts: Sequence[int],
        ends: Sequence[int],
        axes: Sequence[int] | None = None,
        steps: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        self.starts = _plain(list(starts))
        self.ends = _plain(list(ends))
        self.axes = None if axes is None else _plain(list(axes))
        self.steps = None if steps is None else _plain(list(steps))

    def forward(self, x: Tensor) -> Tensor:
        return slice(x, self.starts, self.ends, self.axes, self.steps)

    def extra_repr(self) -> str:
        return _describe(self, "starts", "ends", "axes", "steps")


class _Diagonal(nn.Module):
    def __init__(self, offset: int = 0, batch_dims: int = 0) -> None:
        super().__init__()
        self.offset = _plain(offset)
        self.batch_dims = _plain(batch_dims)

    def extra_repr(self) -> str:
        return _describe(self, "offset", "batch_dims")


class Diag(_Diagonal):
    """Puts its input on a diagonal: see `diag`."""

    def forward(self, x: Tensor) -> Tensor:
        return diag(x, self.offset, self.batch_dims)


class DiagPart(_Diagonal):
    """Copies out a diagonal: see `diag_part`."""

    def forward(self, x: Tensor) -> Tensor:
        return diag_part(x, self.offset, self.batch_dims)
