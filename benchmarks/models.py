"""Times `optimize(model)`, loaded as users load it, against peers that may use channels_last."""

import copy
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import torch_trt_ops as ops

from . import timing
from .networks import NETWORKS, OTHER_NETWORKS, UNSEEN_NETWORKS, Network
from .peers import wait_for_torch
from .problems import Row
from .results import Result
from .weights import calibrated

CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
PRECISIONS = ("float16", "bfloat16", "float32", "autocast")


def rows(networks: dict[str, Network]) -> Iterator[Row]:
    for name, network in networks.items():
        for precision in PRECISIONS:
            for size, shape in (("large", network.large), ("small", network.small)):
                yield {
                    "name": f"{name}-{precision}-{size}",
                    "op": f"{precision}-{size}",
                    "network": name,
                    "shape": shape,
                    "precision": precision,
                }


def peak_bytes(call: timing.Call) -> int:
    """As requested: the allocator rounds by up to a megabyte, depending on what it has cached."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    call()
    return int(torch.cuda.memory_stats()["requested_bytes.all.peak"] - before)


def load(row: Row, device: str) -> tuple[nn.Module, Tensor, Tensor]:
    """The model, its input, and its result in float32."""
    torch.manual_seed(0)
    network = (NETWORKS | OTHER_NETWORKS | UNSEEN_NETWORKS)[row["network"]]
    with torch.device(device):
        model, x = network.build(), torch.randn(row["shape"])
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected = calibrated(model, x[:4])(x)
    dtype = getattr(torch, row["precision"].replace("autocast", "float32"))
    return model.to(dtype), x.to(dtype), expected


def contenders(model: nn.Module, x: Tensor, peers: list[str]) -> dict[str, timing.Call]:
    calls: dict[str, timing.Call] = {
        "ours": partial(ops.optimize(model), x),
        "eager": partial(model, x),
    }
    if x.dim() in CHANNELS_LAST and peers != ["eager"]:
        layout: dict[str, Any] = {"memory_format": CHANNELS_LAST[x.dim()]}
        model, x = copy.deepcopy(model).to(**layout), x.to(**layout)
        calls["eager, channels_last"] = partial(model, x)
    if "compiled" in peers:
        torch.compiler.reset()
        calls["compile"] = partial(torch.compile(model), x)
    if "torchscript" in peers:
        traced = torch.jit.trace(model, x, check_trace=False)
        with suppress(RuntimeError):  # freezing fails on a convolution times a constant
            traced = torch.jit.optimize_for_inference(traced)
        calls["TorchScript"] = partial(traced, x)
    return calls


def measure(row: Row, device: str, peers: list[str], clocks: list[str]) -> Result:
    torch.backends.cudnn.benchmark = peers != ["eager"]  # alone, eager runs as it comes
    model, x, expected = load(row, device)
    result: Result = {"row": row, "eager": ["eager"], "first call": {}, "error": {}}
    with torch.autocast(device) if row["precision"] == "autocast" else nullcontext():
        calls = contenders(model, x, peers)
        for name, call in reversed(calls.items()):
            start = time.perf_counter()
            result["error"][name] = float((call() - expected).norm() / expected.norm())
            result["first call"][name] = time.perf_counter() - start
            call(), call()  # TorchScript optimises after two
        if not result["error"]["ours"] <= 2 * result["error"]["eager"] + 2e-3:
            raise AssertionError(f"ours is wrong on {row['name']}: {result['error']}")
        if "gpu" in clocks:
            result["peak bytes"] = {name: peak_bytes(call) for name, call in calls.items()}
            result["gpu"] = timing.graph_timer().replay_times(
                {name: [call] for name, call in calls.items()}
            )
        loops = {name: timing.Loop([call], wait_for_torch) for name, call in calls.items()}
        return result | {"call": timing.call_times(loops)}


def startup_rows() -> Iterator[Row]:
    for name, network in NETWORKS.items():
        yield {
            "name": name,
            "op": "start-up",
            "network": name,
            "shape": network.small,
            "precision": "float16",
        }


def measure_startup(row: Row, device: str, peers: list[str], clocks: list[str]) -> Result:
    """The first calls at four sizes, with empty compiler caches."""
    from torch._inductor.utils import fresh_cache

    model, x, _ = load(row, device)
    fixed = row["network"] == "iresnet50"  # its last layer takes one image size
    repeats = [[1 + step, 1, *[1 if fixed else 1 + step % 3] * (x.dim() - 2)] for step in range(4)]
    inputs = [x.repeat(counts) for counts in repeats]

    def microseconds(prepare: Any) -> float:
        torch.compiler.reset()
        start = time.perf_counter()
        with fresh_cache():
            contender = prepare(model)
            for x in inputs:
                wait_for_torch(contender(x))
        return 1e6 * (time.perf_counter() - start)

    microseconds(lambda model: model)  # loads cuDNN, which both need
    contenders = {"ours": ops.optimize, "compile": torch.compile}
    times = {name: microseconds(prepare) for name, prepare in contenders.items()}
    return {"row": row, "eager": ["compile"], "call": times}
