"""Turns a row of `workloads.json` into inputs, our call, and its stock PyTorch spellings."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import torch_trt_ops as ops

Row = dict[str, Any]
Function = Callable[..., Any]
SECTOR_BYTES = 32


@dataclass
class Problem:
    row: Row
    inputs: list[Tensor]
    arguments: tuple[Any, ...]  # that follow the inputs in our call
    layer: nn.Module
    eager: dict[str, Function]  # the first is the reference
    read: Callable[[Tensor], Tensor] = lambda x: x  # the part of the first input that is read
    uncapturable: set[str] = field(default_factory=set)
    # The spellings that torch.compile gets, if not just the first.
    worth_compiling: list[str] = field(default_factory=list)

    def bound(self, operator: Function) -> Function:
        """`operator` as a function of the inputs alone."""
        arguments = self.arguments
        if len(self.inputs) == 1:
            return lambda x: operator(x, *arguments)
        return lambda x, y: operator(x, y, *arguments)

    def bytes_touched(self, results: list[Tensor]) -> int:
        """Whole sectors of the first input, and all of the other inputs and of the results."""
        x = self.inputs[0]
        sector = SECTOR_BYTES // x.itemsize
        sectors = math.ceil(x.untyped_storage().nbytes() / SECTOR_BYTES)
        marks = torch.zeros(sectors, sector, dtype=torch.bool, device=x.device)
        self.read(marks.as_strided(x.shape, x.stride(), x.storage_offset())).fill_(True)
        others = sum(tensor.nbytes for tensor in [*self.inputs[1:], *results])
        return int(marks.any(1).count_nonzero()) * SECTOR_BYTES + others


def random_tensor(shape: list[int], dtype: torch.dtype, device: str) -> Tensor:
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, dtype=dtype, device=device)
    return torch.randint(100, shape, dtype=dtype, device=device)


def make_input(row: Row, device: str) -> Tensor:
    """Dense unless the row gives `strides` and `storage_offset`."""
    shape, dtype = row["shape"], getattr(torch, row["dtype"])
    if "strides" in row:
        offset = row["storage_offset"]
        last = sum((size - 1) * stride for size, stride in zip(shape, row["strides"], strict=True))
        buffer = random_tensor([offset + last + 1], dtype, device)
        return buffer.as_strided(shape, row["strides"], offset)
    x = random_tensor(shape, dtype, device)
    return x.to(memory_format=torch.channels_last) if row.get("channels_last") else x


def make_ids(row: Row, device: str, bins: int) -> Tensor:
    count, kind = math.prod(row["shape"]), row["values"]
    dtype = getattr(torch, row["dtype"])
    bins = min(bins, torch.iinfo(dtype).max + 1)
    if kind in ("zipf", "runs"):
        run = 100 if kind == "runs" else 1
        cumulative = (1 / torch.arange(1, bins + 1, device=device).double()).cumsum(0)
        draws = torch.rand(math.ceil(count / run), device=device, dtype=torch.float64)
        ranks = torch.searchsorted(cumulative, draws * cumulative[-1]).clamp_(max=bins - 1)
        ids = torch.randperm(bins, device=device)[ranks][:, None].expand(-1, run).flatten()[:count]
    elif kind == "constant":
        ids = torch.full([count], bins // 2, device=device)
    else:
        ids = torch.randint(bins, [count], device=device)
    if kind == "padded":
        ids[torch.rand(count, device=device) < 0.5] = -1
    ids = ids.view(row["shape"]).to(dtype)
    return ids.sort().values if kind == "sorted" else ids


def increment(row: Row, device: str) -> Problem:
    eager: dict[str, Function] = {"x + 1": lambda x: x + 1, "add": lambda x: torch.add(x, 1)}
    return Problem(row, [make_input(row, device)], (1,), ops.Increment(), eager)


def prelu(row: Row, device: str) -> Problem:
    x, mode = make_input(row, device), row["mode"]
    shape = {"scalar": [1], "channel": row["shape"][1:2], "element": row["shape"][1:]}[mode]
    weight = random_tensor(row.get("weight_shape", shape), x.dtype, device)
    layer = ops.PReLU(weight.shape if mode == "element" else len(weight))
    layer.weight = nn.Parameter(weight)
    eager: dict[str, Function] = {"F.prelu": F.prelu}
    if mode == "element":
        eager.clear()
        eager["where"] = lambda x, w: torch.where(x > 0, x, w * x)
        if "weight_shape" not in row:
            eager["F.prelu"] = lambda x, w: F.prelu(x.flatten(1), w.flatten()).view(x.shape)
    return Problem(row, [x, weight], (mode,), layer, eager)


def slice_(row: Row, device: str) -> Problem:
    arguments = row["starts"], row["ends"], row["axes"], row.get("steps", [1] * len(row["axes"]))
    parts, flipped = [slice(None)] * (max(row["axes"]) + 1), []
    for start, end, axis, step in zip(*arguments, strict=True):
        kept = range(row["shape"][axis])[start:end:step]
        parts[axis] = slice(min(kept[0], kept[-1]), max(kept[0], kept[-1]) + 1, abs(step))
        flipped += [axis] if step < 0 else []
    index = tuple(parts)
    eager: dict[str, Function] = {
        "clone": lambda x: x[index].clone(memory_format=torch.contiguous_format)
    }
    if flipped:
        eager = {"flip": lambda x: x[index].flip(flipped).contiguous()}
    x = make_input(row, device)
    return Problem(row, [x], arguments, ops.Slice(*arguments), eager, read=lambda x: x[index])


def diag(row: Row, device: str) -> Problem:
    offset = row.get("offset", 0)
    eager: dict[str, Function] = {"diag_embed": lambda x: torch.diag_embed(x, offset)}
    return Problem(row, [make_input(row, device)], (offset, -1), ops.Diag(offset, -1), eager)


def diag_part(row: Row, device: str) -> Problem:
    offset = row.get("offset", 0)
    eager: dict[str, Function] = {
        "diagonal_copy": lambda x: torch.diagonal_copy(x, offset, -2, -1),
        "clone": lambda x: x.diagonal(offset, -2, -1).clone(memory_format=torch.contiguous_format),
    }
    inputs, layer = [make_input(row, device)], ops.DiagPart(offset, -2)
    return Problem(row, inputs, (offset, -2), layer, eager, lambda x: x.diagonal(offset, -2, -1))


def bincount(row: Row, device: str) -> Problem:
    size, batch = row["size"], row["shape"][:-1]
    inputs = [make_ids(row, device, size)]
    if "weights" in row:
        inputs.append(torch.rand(row["shape"], device=device, dtype=getattr(torch, row["weights"])))
    # Stock operators refuse padding, so it goes to one more bin in front, which is then dropped.
    spare = int(row["values"] == "padded")
    dtype = getattr(torch, row["counts"]) if "counts" in row else None
    ones = torch.ones([], dtype=dtype or torch.int64, device=device).expand(row["shape"])
    row_starts = torch.arange(math.prod(batch), device=device)[:, None] * (size + spare) + spare

    def scatter_add(x: Tensor, weights: Tensor = ones) -> Tensor:
        index = x if x.itemsize >= 4 else x.int()
        totals = weights.new_zeros(*batch, size + spare)
        totals.scatter_add_(-1, index + 1 if spare else index, weights)
        return totals[..., 1:] if spare else totals

    def stock_bincount(x: Tensor, weights: Tensor | None = None) -> Tensor:
        if not batch and not spare:
            return torch.bincount(x, weights, size)
        flat_weights = None if weights is None else weights.flatten()
        cells = len(row_starts) * (size + spare)
        totals = torch.bincount((x + row_starts).flatten(), flat_weights, cells)
        return totals.view(*batch, -1)[..., spare:]

    eager: dict[str, Function] = {"scatter_add_": scatter_add, "torch.bincount": stock_bincount}
    if device == "cuda" and not batch and "weights" not in row and inputs[0].itemsize >= 4:
        eager["histc"] = lambda x: torch.histc(x, size, 0, size)
    arguments = (None,) * (2 - len(inputs)) + (0, size, dtype, len(batch))
    layer = ops.Bincount(size, dtype, batch_dims=len(batch))
    return Problem(row, inputs, arguments, layer, eager, uncapturable={"torch.bincount"})


BUILDERS = {
    f.__name__.rstrip("_"): f for f in (increment, prelu, slice_, diag, diag_part, bincount)
}


def build(row: Row, device: str) -> Problem:
    torch.manual_seed(0)
    return BUILDERS[row["op"]](row, device)
