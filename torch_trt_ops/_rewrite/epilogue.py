"""What a rewritten forward calls in place of the layers that were fused."""

import torch
from torch import Tensor

from ..functional import fused_prelu, fused_prelu_, prelu


def epilogue(
    x: Tensor,
    weight: Tensor | None,
    scale: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    addition: str,
    rank: int,
) -> Tensor:
    """One pass if the operands allow it, which only a real call can tell; else the separate steps.

    `addition` is how the model spelled it: "x + r", "r + x" or "x += r". `rank` is that of a batch
    if `x` is a convolution's own result and so may be overwritten, and otherwise 0.
    """
    batched = rank == 0 or x.dim() == rank
    fits = batched
    if residual is not None:
        fits = fits and _alike(x, residual)
    if fits:
        if rank > 0:
            return fused_prelu_(x, weight, scale, bias, residual)
        return fused_prelu(x, weight, scale, bias, residual)

    torch._assert(batched or scale is None, "BatchNorm needs an input with a batch dimension")
    if bias is not None:
        x = fused_prelu(x, None, scale, bias, None, 1 if batched else 0)
    if residual is not None:
        if addition == "x += r":
            x += residual
        else:
            x = x + residual if addition == "x + r" else residual + x
    return x if weight is None else prelu(x, weight)


def _alike(x: Tensor, residual: Tensor) -> bool:
    """Whether their sum has the shape, dtype and memory format of `x`."""
    return (
        isinstance(x, Tensor)
        and isinstance(residual, Tensor)
        and x.dtype == residual.dtype
        # Comparing shapes makes jit.trace warn, and Dynamo cannot read is_same_size.
        and (x.is_same_size(residual) if torch.jit.is_tracing() else x.shape == residual.shape)
        and x.stride() == residual.stride()
    )
