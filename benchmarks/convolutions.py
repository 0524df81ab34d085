"""Times `fused_conv` against PyTorch's convolution followed by our own pass, and by its own."""

import math
import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_trt_ops as ops

from . import timing
from .operators import ROTATED_BYTES
from .peers import wait_for_torch
from .problems import Row
from .results import Result

TILES = ["32x4", "64x4", "64x2", "96x2", "128x2", "32x1", "64x1", "128x1"]
KERNELS = [
    "stock",
    "depthwise",
    "direct 64",
    "direct 128",
    *(f"{way} {t}" for t in TILES for way in ("resident", "streamed")),
]
force = torch.ops.torch_trt_ops._force_conv_kernel

# Samples, inputs, outputs, rows, columns, taps and stride. No inputs means depthwise.
LAYERS = [
    (1, 64, 64, 720, 1280, 3, 1),
    (1, 64, 64, 270, 480, 3, 1),
    (64, 64, 64, 112, 112, 3, 1),
    (64, 128, 128, 28, 28, 3, 1),
    (64, 256, 256, 14, 14, 3, 1),
    (256, 256, 256, 14, 14, 3, 1),
    (1, 3, 64, 720, 1280, 3, 1),
    (1, 64, 48, 720, 1280, 3, 1),
    (1, 24, 24, 1080, 1920, 3, 1),
    (1, 160, 32, 256, 256, 3, 1),
    (1, 90, 90, 272, 480, 3, 1),
    (64, 512, 512, 7, 7, 3, 1),
    (64, 64, 64, 112, 112, 3, 2),
    (64, 64, 256, 56, 56, 1, 1),
    (64, 256, 1024, 14, 14, 1, 1),
    (64, 3, 64, 224, 224, 7, 2),
    (64, 0, 128, 56, 56, 3, 1),
]


def as_row(
    samples: int, inputs: int, outputs: int, rows: int, columns: int, taps: int, stride: int
) -> Row:
    kinds = {
        "depthwise": not inputs,
        "first": inputs < 8,
        "1x1": taps == 1,
        "stride 2": stride > 1,
        "wide": min(inputs, outputs) >= 128,
    }
    kind = next((name for name, holds in kinds.items() if holds), "narrow")
    name = f"{samples}x{inputs or outputs}x{rows}x{columns} to {outputs}, {taps}x{taps}/{stride}"
    weight = [outputs, inputs or 1, taps, taps]
    shape = [samples, inputs or outputs, rows, columns]
    return {
        "name": name + " depthwise" * (not inputs),
        "op": kind,
        "shape": shape,
        "weight": weight,
        "stride": stride,
    }


def layer_rows() -> Iterator[Row]:
    return (as_row(*layer) for layer in LAYERS)


def random_rows(seed: int) -> Iterator[Row]:
    draw = random.Random(seed)
    narrow, wide = [16, 24, 32, 40, 48, 64, 80, 90, 96], [128, 160, 192, 256, 320, 384, 512]
    while True:
        kinds = [
            (*draw.choices(narrow, k=2), 3, 1),
            (*draw.choices(wide, k=2), 3, 1),
            (*draw.choices([*narrow, *wide, 768, 1024, 2048], k=2), 1, 1),
            (*draw.choices(narrow + wide, k=2), 3, 2),
            (
                draw.choice([1, 3, 3, 4]),
                draw.choice(narrow),
                draw.choice([3, 3, 5, 7]),
                draw.choice([1, 2]),
            ),
            (
                0,
                draw.choice([32, 48, 96, 144, *wide, 960]),
                draw.choice([3, 3, 5, 7]),
                draw.choice([1, 1, 2]),
            ),
        ]
        inputs, outputs, taps, stride = draw.choice(kinds)
        samples = draw.choice([1, 1, 2, 4, 8, 16, 32, 64])
        pixels = 2 ** draw.uniform(18, 26) / max(inputs, outputs) / samples
        rows = round(math.sqrt(pixels) * draw.uniform(0.7, 1))
        if rows >= 7:
            yield as_row(samples, inputs, outputs, rows, round(pixels / rows), taps, stride)


def measure(row: Row, device: str, peers: list[str], clocks: list[str]) -> Result:
    """With the peer "kernels", also times each kernel that fits, to fit the planner to."""
    dtype = torch.float16 if device == "cuda" else torch.float32
    draw = partial(torch.randn, device=device, dtype=dtype)
    weight = draw(row["weight"]) / math.sqrt(math.prod(row["weight"][1:]))
    bias, slopes = draw(2, len(weight))
    window: dict[str, Any] = {
        "stride": [row["stride"]] * 2,
        "padding": [weight.size(2) // 2] * 2,
        "groups": row["shape"][1] // weight.size(1),
    }
    steps: dict[str, Any] = {"bias": bias, "activation": "prelu", "slopes": slopes}

    x = draw(row["shape"]).contiguous(memory_format=torch.channels_last)
    # Ours returns the peers' strides, which from one input channel may be planar.
    interleaved = not F.conv2d(x, weight, **window).is_contiguous()

    def ours(kernel: str, x: Tensor) -> Tensor:
        if kernel:
            force(kernel)
        return ops.fused_conv(x, weight, channels_last=interleaved, **window, **steps)

    contenders: dict[str, Any] = {
        "ours": partial(ours, ""),
        "eager": lambda x: F.prelu(F.conv2d(x, weight, bias, **window), slopes),
        "cuDNN and our pass": lambda x: ops.fused_norm_(F.conv2d(x, weight, **window), **steps),
    }
    expected = contenders["eager"](x)
    for kernel in KERNELS if "kernels" in peers else []:
        ours(kernel, x)
        if force("") == kernel:
            contenders[f"ours, {kernel}"] = partial(ours, kernel)
    for name, contender in reversed(contenders.items()):
        if not (contender(x) - expected).float().norm() < 2e-3 * expected.float().norm():
            raise AssertionError(f"{name} is wrong on {row['name']}")
        chosen = force("")

    copies = min(max(2, ROTATED_BYTES // (x.nbytes + expected.nbytes)), 8)
    inputs = [x, *(x.clone() for _ in range(copies - 1))]
    work: dict[str, Any] = {
        name: [partial(call, x) for x in inputs] for name, call in contenders.items()
    }
    result: Result = {"row": row, "eager": ["eager"], "kernel": chosen}
    if "gpu" in clocks:
        result["gpu"] = {
            name: time / copies for name, time in timing.graph_timer().replay_times(work).items()
        }
        force("")
    if "call" in clocks:
        result["call"] = timing.call_times(
            {name: timing.Loop(calls, wait_for_torch) for name, calls in work.items()}
        )
    return result
