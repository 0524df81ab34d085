"""Prints the build's facts, then checks and times each operator against stock PyTorch."""

import timeit
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_trt_ops as ops
from torch_trt_ops._loader import build_facts

Call = Callable[[], Tensor]
CALLS = 20


def comparisons(device: str) -> dict[str, tuple[Call, Call]]:
    """Our call and the stock one, for each operator."""
    batch = 64 if device == "cuda" else 4
    x = torch.randn(batch, 64, 56, 56, device=device, dtype=torch.float16)
    slopes, vectors = x[0, :, 0, 0].clone(), x[:, :, :16, :16].clone()
    ids = torch.randint(19, x.shape, device=device).flatten()
    # With small integers, every order of summation gives the same result.
    image = (
        (x * 2)
        .round()
        .to(x.dtype if device == "cuda" else torch.float32, memory_format=torch.channels_last)
    )
    weight = torch.randint(-1, 2, (64, 64, 3, 3), device=device, dtype=image.dtype)
    return {
        "increment": (lambda: ops.increment(x), lambda: x + 1),
        "prelu": (lambda: ops.prelu(x, slopes), lambda: F.prelu(x, slopes)),
        "fused_prelu": (
            lambda: ops.fused_prelu(x, slopes, residual=x),
            lambda: F.prelu(x + x, slopes),
        ),
        "fused_norm": (
            lambda: ops.fused_norm(x, activation="relu", residual=x),
            lambda: F.relu(x + x),
        ),
        "fused_conv": (
            lambda: ops.fused_conv(image, weight, activation="relu"),
            lambda: F.relu(F.conv2d(image, weight)),
        ),
        "bincount": (lambda: ops.bincount(ids, size=19), lambda: torch.bincount(ids, minlength=19)),
        "confusion_matrix": (
            lambda: ops.confusion_matrix(ids, ids, 19),
            lambda: torch.bincount(ids * 19 + ids, minlength=361).view(19, 19),
        ),
        "counting_sort": (
            lambda: ops.counting_sort(ids, 19)[1],
            lambda: ids.argsort(stable=True),
        ),
        "slice": (lambda: ops.slice(x, [8], [48], [3]), lambda: x[..., 8:48].contiguous()),
        "diag": (lambda: ops.diag(vectors, 0, -1), lambda: torch.diag_embed(vectors)),
        "diag_part": (lambda: ops.diag_part(x, 0, -2), lambda: torch.diagonal_copy(x, 0, -2, -1)),
    }


def microseconds(call: Call, device: str) -> float:
    def run() -> None:
        for _ in range(CALLS):
            call()
        torch.get_device_module(device).synchronize()

    return 1e6 * min(timeit.repeat(run, number=1, repeat=5)) / CALLS


def main() -> None:
    device = "cuda" if build_facts.CUDA_ARCHITECTURES and torch.cuda.is_available() else "cpu"
    print(f"torch_trt_ops {build_facts.VERSION}, built for torch {build_facts.TORCH}")
    print(f"CUDA architectures: {build_facts.CUDA_ARCHITECTURES or 'none (CPU-only build)'}")
    if build_facts.CUDA_ARCHITECTURES:
        print(f"CUDA compiler: {build_facts.CUDA_COMPILER}")
        print(f"Hopper convolution kernels: {'yes' if build_facts.HOPPER_KERNELS else 'no'}")
    print(f"Library: {ops.library_path()}")
    print(f"Device: {torch.cuda.get_device_name() if device == 'cuda' else 'CPU'}\n")
    print(f"{'operator':<18}{'result':<10}{'ours, us':>10}{'PyTorch, us':>13}")
    wrong = []
    for name, (ours, stock) in comparisons(device).items():
        matches = torch.equal(ours(), stock())
        wrong += [] if matches else [name]
        verdict = "matches" if matches else "WRONG"
        times = f"{microseconds(ours, device):>10.1f}{microseconds(stock, device):>13.1f}"
        print(f"{name:<18}{verdict:<10}{times}")
    if wrong:
        raise SystemExit(f"wrong results from: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
