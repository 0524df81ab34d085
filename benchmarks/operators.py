"""Checks, then times, each contender on one operator's problem."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import timing
from .peers import PEERS, Contender, ours
from .problems import Problem, Row, build
from .results import Result

ROTATED_BYTES = 256 << 20  # several times any L2
MAX_COPIES = 64


def relocated(x: Tensor) -> Tensor:
    """The same view of a copy of the storage."""
    return x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())


def each_result(results: Any) -> list[Any]:
    return [*results] if isinstance(results, tuple) else [results]


def agrees(actual: Any, expected: Tensor, exact: bool) -> bool:
    actual = torch.from_dlpack(actual).to(expected.dtype)
    if actual.shape != expected.shape:
        return False
    return torch.equal(actual, expected) if exact else torch.allclose(actual, expected, 1e-3, 1e-2)


def reference(problem: Problem) -> Tensor | tuple[Tensor, ...]:
    stock = next(iter(problem.eager.values()))
    if "weights" not in problem.row:
        return stock(*problem.inputs)
    ids, weights = problem.inputs
    return stock(ids, weights.double()).to(weights.dtype)


def measure(row: Row, device: str, peer_names: list[str], clocks: list[str]) -> Result:
    return measure_problem(build(row, device), peer_names, clocks)


def rotating_inputs(problem: Problem, touched: int) -> list[list[Tensor]]:
    stored = problem.inputs[0].untyped_storage().nbytes()
    copies = min(math.ceil(ROTATED_BYTES / touched), MAX_COPIES, 16 * ROTATED_BYTES // stored)
    count = max(copies - 1, 1) if problem.inputs[0].is_cuda else 0
    return [problem.inputs, *([relocated(x) for x in problem.inputs] for _ in range(count))]


def check(peer: Contender, call: timing.Call, expected: Any, exact: bool) -> None:
    actual = call()
    peer.wait(actual)
    pairs = zip(each_result(actual), each_result(expected), strict=True)
    # A peer's float32 sum may have stalled, and still shows how fast the peer is.
    if not all(agrees(*pair, exact) for pair in pairs) and (exact or peer.name == "ours"):
        raise ValueError(f"{peer.name} gave a wrong result")


def measure_problem(problem: Problem, peer_names: list[str], clocks: list[str]) -> Result:
    """A peer that fails or is wrong is listed under `dropped`. Our own failure is an error."""
    expected = reference(problem)
    touched = problem.bytes_touched(each_result(expected))
    input_sets = rotating_inputs(problem, touched)
    graphs: dict[str, Sequence[timing.Call]] = {}
    loops, dropped = {}, {}
    for peer in [ours(problem), *(peer for name in peer_names for peer in PEERS[name](problem))]:
        try:
            calls = [partial(peer.function, *map(peer.convert, inputs)) for inputs in input_sets]
            check(peer, calls[0], expected, exact="weights" not in problem.row)
        except (RuntimeError, TypeError, ValueError, BufferError) as error:
            if peer.name == "ours":
                raise
            dropped[peer.name] = str(error).splitlines()[0]
            continue
        if "gpu" in clocks and peer.capturable:
            graphs[peer.name] = calls
        if not peer.capturable or ("call" in clocks and peer.callable_from_python):
            loops[peer.name] = timing.Loop(calls, peer.wait)

    gpu = timing.gpu_times(graphs) if graphs else {}
    call = timing.call_times(loops)
    times = {"gpu": call | gpu, "call": call}
    result: Result = {
        "row": problem.row,
        "bytes": touched,
        "eager": [*problem.eager],
        "dropped": dropped,
    }
    if problem.inputs[0].is_cuda:
        result["limit"] = touched / timing.streaming_bandwidth()
    return result | {clock: times[clock] for clock in clocks}
