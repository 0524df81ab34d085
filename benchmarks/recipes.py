"""The counting features against the recipes that they replace."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

import torch_trt_ops as ops

from .operators import measure_problem
from .problems import Function, Problem, Row, make_ids
from .results import Result

UNLABELLED = 255
STREET_SCENES = [8, 1024, 2048]
SORTS = [  # ids, experts, distribution, dtype of the ids and the results
    (64, 8, "uniform", "int64"),
    (512, 256, "uniform", "int64"),
    (512, 128, "uniform", "int32"),
    (8192, 128, "zipf", "int64"),
    (32_768, 384, "uniform", "int64"),
    (131_072, 256, "zipf", "int64"),
    (2**20, 64, "uniform", "int32"),
    (2**20, 100_000, "uniform", "int64"),
    (2**24, 256, "uniform", "int64"),
]
SCORES = [  # classes, the target's shape, dtype of the scores
    (19, STREET_SCENES, "float32"),
    (19, STREET_SCENES, "float16"),
    (2, STREET_SCENES, "float32"),
    (150, [8, 512, 512], "bfloat16"),
]


def rows() -> Iterator[Row]:
    def row(name: str, shape: list[int], size: int, dtype: str = "int64", **rest: Any) -> Row:
        defaults = {"op": "bincount", "values": "uniform", "recipe": name.split("-")[0]}
        return {**defaults, "name": name, "shape": shape, "size": size, "dtype": dtype, **rest}

    for exponent in (8, 16, 20, 22, 26):
        for bins in (256, 100_000):
            yield row(f"sizeless-2^{exponent}-ids-{bins}-bins", [2**exponent], bins)
    for ids in (512, 4096, 65536):
        yield row(f"offsets-{ids}-ids", [ids], 256)
    for ids, experts, values, dtype in SORTS:
        name = f"sort-{ids}-ids-{experts}-groups-{dtype}"
        yield row(name, [ids], experts, dtype, op="counting_sort", values=values)
    images = {"op": "confusion_matrix", "values": "runs"}
    for classes in (19, 150):
        for dtype in ("uint8", "int64"):
            yield row(f"confusion-{classes}-{dtype}", STREET_SCENES, classes, dtype, **images)
    for classes, shape, dtype in SCORES:
        for layout in ("contiguous", "channels_last"):
            name = f"scores-{classes}-{dtype}-{layout}"
            yield row(name, shape, classes, "uint8", scores=dtype, layout=layout, **images)
    yield row("deterministic-weighted-f32", [2**24], 1024, "int32", weights="float32")


def sizeless(row: Row, x: Tensor) -> Problem:
    stock: dict[str, Function] = {"torch.bincount": torch.bincount}
    return Problem(row, [x], (), ops.Bincount(None), stock, uncapturable={"ours", *stock})


def running_counts(x: Tensor, size: int, dtype: torch.dtype) -> Tensor:
    counts = torch.histc(x, size, 0, size) if x.is_cuda else torch.bincount(x, minlength=size)
    return counts.cumsum(0, dtype=dtype)


def offsets(row: Row, x: Tensor) -> Problem:
    size = row["size"]
    stock: dict[str, Function] = {"histc + cumsum": lambda x: running_counts(x, size, torch.int32)}
    return Problem(
        row, [x], (None, 0, size, torch.int32, 0, False, True), ops.Bincount(size), stock
    )


def sort(row: Row, x: Tensor) -> Problem:
    """The stock recipes are given their constants, and need not look for ids out of range."""
    size, dtype = row["size"], x.dtype
    narrow = next(
        d for d in (torch.uint8, torch.int16, torch.int32) if torch.iinfo(d).max >= size - 1
    )
    groups = torch.arange(size, device=x.device).to(narrow)
    positions = torch.arange(len(x), dtype=dtype, device=x.device)

    def with_inverse(ends: Tensor, order: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return ends, order.to(dtype), torch.empty_like(positions).scatter_(0, order, positions)

    def searched(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        keys, order = x.to(narrow).sort(stable=True)
        ends = torch.searchsorted(keys, groups, right=True, out_int32=dtype == torch.int32)
        return with_inverse(ends, order)

    def counted(key_dtype: torch.dtype) -> Function:
        return lambda x: with_inverse(
            running_counts(x, size, dtype), x.to(key_dtype).argsort(stable=True)
        )

    stock = {
        "narrow sort + searchsorted": searched,
        "narrow sort + histc": counted(narrow),
        "sort + histc": counted(dtype),
    }
    layer = ops.CountingSort(size, dtype)
    return Problem(row, [x], (size, dtype), layer, stock, worth_compiling=[*stock][:1])


def confusion(row: Row, target: Tensor) -> Problem:
    size, cells = row["size"], row["size"] ** 2
    target[:, :100] = UNLABELLED
    prediction = make_ids(row, target.device.type, size)
    ones = torch.ones([], dtype=torch.int64, device=target.device).expand(target.numel())

    def labels(prediction: Tensor) -> Tensor:
        return prediction.argmax(1) if prediction.is_floating_point() else prediction

    def cell_of(target: Tensor, prediction: Tensor) -> Tensor:
        """An unlabelled pixel lands past the last cell, so it needs no mask."""
        wide = target if target.itemsize >= 4 else target.int()
        return torch.add(labels(prediction), wide, alpha=size).flatten()

    def scattered(target: Tensor, prediction: Tensor) -> Tensor:
        counts = ones.new_zeros((UNLABELLED + 1) * size)
        return counts.scatter_add_(0, cell_of(target, prediction), ones)[:cells].view(size, size)

    def histogram(target: Tensor, prediction: Tensor) -> Tensor:
        ids = cell_of(target, prediction)
        counts = torch.histc(ids, cells, 0, cells) if ids.is_cuda else ids.bincount(minlength=cells)
        return counts[:cells].view(size, size)

    def masked(target: Tensor, prediction: Tensor) -> Tensor:
        kept = target != UNLABELLED
        ids = target[kept].long() * size + prediction[kept]
        return torch.bincount(ids, minlength=cells).view(size, size)

    stock: dict[str, Function] = {"scatter_add_": scattered, "histc": histogram}
    worth_compiling = [*stock]
    if "scores" in row:
        prediction = scores_for(prediction, row)
    else:
        stock["mask + bincount"] = masked
    arguments = size, UNLABELLED
    return Problem(
        row,
        [target, prediction],
        arguments,
        ops.ConfusionMatrix(*arguments),
        stock,
        uncapturable={"mask + bincount"},
        worth_compiling=worth_compiling,
    )


def scores_for(prediction: Tensor, row: Row) -> Tensor:
    """Noise that overrules `prediction` at a few pixels."""
    shape = [len(prediction), row["size"], *prediction.shape[1:]]
    scores = torch.randn(shape, dtype=getattr(torch, row["scores"]), device=prediction.device)
    scores.scatter_(1, prediction.long().unsqueeze(1), 3.5)
    interleaved = row["layout"] == "channels_last"
    return scores.contiguous(memory_format=torch.channels_last) if interleaved else scores


def deterministic(row: Row, x: Tensor) -> Problem:
    size = row["size"]
    stock: dict[str, Function] = {"index_add_": lambda x, w: w.new_zeros(size).index_add_(0, x, w)}
    inputs = [x, torch.rand(x.shape, device=x.device)]
    return Problem(row, inputs, (0, size), ops.Bincount(size), stock, uncapturable={*stock})


RECIPES: dict[str, Callable[[Row, Tensor], Problem]] = {
    "scores": confusion,
    **{recipe.__name__: recipe for recipe in (sizeless, offsets, sort, confusion, deterministic)},
}


def build(row: Row, device: str) -> Problem:
    torch.manual_seed(0)
    return RECIPES[row["recipe"]](row, make_ids(row, device, row["size"]))


def measure(row: Row, device: str, peer_names: list[str], clocks: list[str]) -> Result:
    problem = build(row, device)
    if problem.worth_compiling and "compiled" not in peer_names:
        peer_names = [*peer_names, "compiled"]
    torch.use_deterministic_algorithms(row["recipe"] == "deterministic")
    try:
        return measure_problem(problem, peer_names, clocks)
    finally:
        torch.use_deterministic_algorithms(False)
