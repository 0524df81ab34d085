"""Our call and its peers. CUB needs nvcc; CuPy and JAX take part if they are installed."""

import ctypes
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import torch_trt_ops as ops

from .problems import Function, Problem, Row

# CUB keeps a private histogram for each block, and indexes them all with 32 bits.
CUB_MAX_BINS = 1 << 20
HAS_TORCHSCRIPT = hasattr(torch.jit, "script")


def wait_for_torch(result: Any) -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


@dataclass
class Contender:
    name: str
    function: Function
    capturable: bool = True
    callable_from_python: bool = True
    convert: Callable[[Tensor], Any] = lambda tensor: tensor
    wait: Callable[[Any], Any] = wait_for_torch


def ours(problem: Problem) -> Contender:
    function = problem.bound(getattr(ops, problem.row["op"]))
    return Contender("ours", function, capturable="ours" not in problem.uncapturable)


def eager(problem: Problem) -> Iterator[Contender]:
    for name, function in problem.eager.items():
        yield Contender(name, function, capturable=name not in problem.uncapturable)


def compiled(problem: Problem) -> Iterator[Contender]:
    torch.compiler.reset()
    names = problem.worth_compiling or [*problem.eager][:1]
    for name in names:
        label = "compile" if len(names) == 1 else f"compiled {name}"
        yield Contender(label, torch.compile(problem.eager[name], dynamic=False))


@cache
def cub_library() -> ctypes.CDLL:
    source = Path(__file__).with_name("cub_histogram.cu")
    library = source.with_suffix(".so")
    if not library.exists():
        flags = ["-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC"]
        subprocess.run(["nvcc", *flags, source, "-o", library], check=True)
    return ctypes.CDLL(str(library))


def cub(problem: Problem) -> Iterator[Contender]:
    row, x = problem.row, problem.inputs[0]
    plain = row["op"] == "bincount" and x.dim() == 1 and "weights" not in row
    if not (plain and x.is_cuda and row["size"] <= CUB_MAX_BINS and shutil.which("nvcc")):
        return
    scratch_bytes = ctypes.c_size_t()

    def histogram(scratch: Tensor | None, x: Tensor) -> Tensor:
        counts = x.new_empty(row["size"], dtype=torch.int32)
        status = cub_library().histogram(
            ctypes.c_void_p(None if scratch is None else scratch.data_ptr()),
            ctypes.byref(scratch_bytes),
            ctypes.c_void_p(x.data_ptr()),
            x.itemsize,
            ctypes.c_int64(len(x)),
            ctypes.c_void_p(counts.data_ptr()),
            row["size"],
            ctypes.c_void_p(torch.cuda.current_stream().cuda_stream),
        )
        if status != 0:
            raise RuntimeError(f"CUB returned CUDA error {status}")
        return counts

    histogram(None, x)
    scratch = x.new_empty(scratch_bytes.value, dtype=torch.uint8)
    yield Contender("CUB", partial(histogram, scratch), callable_from_python=False)


def array_function(xp: Any, row: Row, count: Function) -> Function:
    """The row's operation in a NumPy-like library."""
    if row["op"] == "slice":
        index = [slice(None)] * len(row["shape"])
        steps = row.get("steps", [1] * len(row["axes"]))
        for axis, *bounds in zip(row["axes"], row["starts"], row["ends"], steps, strict=True):
            index[axis] = slice(*bounds)
        return lambda x: x[tuple(index)].copy()
    slope_shape = row["shape"][1:] if row.get("mode") == "element" else [-1]
    slope_shape = slope_shape + [1] * (len(row["shape"]) - 1 - len(slope_shape))
    functions: dict[str, Function] = {
        "increment": lambda x: x + 1,
        "prelu": lambda x, w: xp.where(x > 0, x, w.reshape(slope_shape) * x),
        "diag": lambda x: xp.where(xp.eye(x.shape[-1], dtype=bool), x[..., None], 0),
        "diag_part": lambda x: x.diagonal(0, -2, -1).copy(),
        "bincount": count,
    }
    return functions[row["op"]]


def cupy(problem: Problem) -> Iterator[Contender]:
    if not problem.inputs[0].is_cuda or not find_spec("cupy"):
        return
    cp, row = import_module("cupy"), problem.row

    def count(x: Any, weights: Any = None) -> Any:
        if x.ndim == 1:
            return cp.bincount(x, weights, row["size"])
        cells = x + cp.arange(len(x))[:, None] * row["size"]
        return cp.bincount(cells.ravel(), None, len(x) * row["size"]).reshape(len(x), -1)

    yield Contender("CuPy", array_function(cp, row, count), False, convert=cp.from_dlpack)


def jax(problem: Problem) -> Iterator[Contender]:
    if not problem.inputs[0].is_cuda or not find_spec("jax"):
        return
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", JAX_ENABLE_X64="1")
    library, jnp, row = import_module("jax"), import_module("jax.numpy"), problem.row
    count = partial(jnp.bincount, length=row.get("size"))
    function = array_function(jnp, row, library.vmap(count) if len(row["shape"]) > 1 else count)
    yield Contender(
        "JAX",
        library.jit(function),
        capturable=False,
        convert=lambda tensor: jnp.from_dlpack(tensor.contiguous()),
        wait=library.block_until_ready,
    )


PEERS = {peer.__name__: peer for peer in (eager, compiled, cub, cupy, jax)}
