"""What the pass knows of a tensor: the example's layout, in plain numbers."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


@dataclass(frozen=True)
class Facts:
    shape: tuple[int, ...]
    fixed: tuple[bool, ...]  # whether a size is the same in every call
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device

    @staticmethod
    def of(value: Any) -> "Facts | None":
        """None for anything but an ordinary tensor of known size on the CPU or a GPU."""
        if not isinstance(value, Tensor) or hasattr(value, "__tensor_flatten__"):
            return None
        if (
            value.layout != torch.strided
            or value.is_nested
            or value.device.type not in ("cpu", "cuda")
        ):
            return None
        shape, strides = (tuple(map(_example, sizes)) for sizes in (value.shape, value.stride()))
        if None in shape or None in strides:
            return None
        fixed = tuple(isinstance(size, int) or size.node.expr.is_number for size in value.shape)
        return Facts(shape, fixed, strides, value.dtype, value.device)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def ones(self) -> tuple[bool, ...]:
        """Which dimensions broadcast."""
        return tuple(
            fixed and size == 1 for size, fixed in zip(self.shape, self.fixed, strict=True)
        )

    @property
    def is_contiguous(self) -> bool:
        """Down to the strides of sizes 1, by which PyTorch picks the layout of later results."""
        return self.strides == torch._prims_common.make_contiguous_strides_for(self.shape)

    @property
    def is_channels_last(self) -> bool:
        return self.rank in (
            4,
            5,
        ) and self.strides == torch._prims_common.make_channels_last_strides_for(self.shape)

    @property
    def is_standard(self) -> bool:
        return self.is_contiguous or self.is_channels_last

    @property
    def is_dense(self) -> bool:
        inside = 1
        for stride, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size != 1 and stride != inside:
                return False
            inside *= size
        return True

    def has_shape_of(self, other: "Facts") -> bool:
        return (self.shape, self.ones) == (other.shape, other.ones)


def _example(size: Any) -> Any:
    """Reading a symbol's hint, unlike comparing it, adds no guard."""
    hint = size if isinstance(size, int) else size.node.hint
    return None if hint is None else int(hint)


def facts_of(node: Any) -> Facts | None:
    if not isinstance(node, fx.Node):
        return None
    if "facts" not in node.meta:
        node.meta["facts"] = Facts.of(node.meta.get("example_value", node.meta.get("val")))
    return node.meta["facts"]


def known_facts(node: fx.Node) -> Facts:
    facts = facts_of(node)
    assert facts is not None
    return facts
